//! The shape of a frame before one instruction, and how an instruction changes it.
//!
//! A depth is a distance in bytes below the canonical frame address.

use profiler_common::unwind::{Cfa, Register, Rule, Saved};

use super::decode::{Effect, Flow, Kept, StackSlot, Step};
use super::spare::{Holder, Spare, Transfer};

const RETURN_ADDRESS: i32 = 8;
/// Where `push %rbp; mov %rsp,%rbp` leaves both registers.
const FRAME_RECORD: i32 = 16;
const DEEPEST: i32 = 128 << 20;

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
enum Slot {
    Register,
    Depth(i32),
    Lost,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Frame {
    /// The depths that `rsp` and `rbp` point at. If neither is known, there is a spare.
    sp: Option<i32>,
    fp: Option<i32>,
    spare: Option<Spare>,
    slots: [Slot; 2],
}

impl Frame {
    /// At a function's first instruction and at its last.
    pub const EMPTY: Self = Self::with_words(0);

    pub const fn with_words(words: i32) -> Self {
        Self { sp: Some(RETURN_ADDRESS + 8 * words), fp: None, spare: None, slots: [Slot::Register; 2] }
    }

    pub fn is_empty(&self) -> bool {
        self.sp == Some(RETURN_ADDRESS)
    }

    /// Whether the ABI allows a call from here.
    pub fn is_aligned(&self) -> bool {
        self.sp.is_none_or(|sp| sp % 16 == 0)
    }

    pub fn holds_callers_fp(&self) -> bool {
        self.slots[Kept::Fp as usize] == Slot::Register
    }

    /// Whether `rbp` is a frame pointer.
    pub fn has_record(&self) -> bool {
        self.fp == Some(FRAME_RECORD) && self.slots[Kept::Fp as usize] == Slot::Depth(FRAME_RECORD)
    }

    /// Under a frame pointer the stack's depth may differ from path to path.
    pub fn agrees_with(&self, other: &Self) -> bool {
        match (self.sp, other.sp) {
            _ if self.has_record() && other.has_record() => true,
            (Some(ours), Some(theirs)) => ours == theirs,
            (Some(_), None) => self.may_have_fp_of(other),
            (None, Some(_)) => other.may_have_fp_of(self),
            (None, None) => match (self.fp.zip(other.fp), self.spare.zip(other.spare)) {
                (Some((ours, theirs)), _) => ours == theirs,
                (_, Some((ours, theirs))) => ours.holder != theirs.holder || ours == theirs,
                _ => true,
            },
        }
    }

    fn may_have_fp_of(&self, other: &Self) -> bool {
        let saved = |frame: &Self| frame.slots[Kept::Fp as usize];
        other.fp.is_none() || self.fp == other.fp || self.fp.is_none() && saved(self) == saved(other)
    }

    /// `sp` is the register that holds the stack pointer's value.
    pub fn rule(&self, sp: Register) -> Option<Rule> {
        let cfa = match (self.sp, self.fp) {
            (Some(depth), _) if !self.has_record() => Cfa::Offset(sp, depth.into()),
            (_, Some(depth)) => Cfa::Offset(Register::FP, depth.into()),
            _ => self.spare?.cfa(),
        };
        let [fp, bx] = self.slots.map(|slot| match slot {
            Slot::Register => Saved::Unchanged,
            Slot::Depth(depth) => Saved::AtCfa(-i64::from(depth)),
            Slot::Lost => Saved::Lost,
        });
        Some(Rule::frame(cfa, fp, bx)).filter(|&rule| rule != Rule::UNSUPPORTED)
    }

    /// The frame after an instruction, given the one before it.
    #[inline]
    pub fn after(mut self, step: &Step) -> Option<Self> {
        match (step.transfer, self.spare, self.sp) {
            (Transfer::Restore(holder, offset), Some(spare), None) if holder == spare.holder => {
                self.move_sp(spare.depth.checked_sub(offset));
                return Self { spare: None, ..self }.checked();
            }
            (Transfer::Copy(register), _, Some(depth)) => {
                self.spare = Some(Spare { holder: Holder::Register(register), depth });
            }
            (Transfer::Spill(register, offset), Some(spare), None)
                if spare.holder == Holder::Register(register) =>
            {
                self.spare = Some(Spare { holder: Holder::Stack(offset), ..spare });
            }
            // It was an argument. One that the function needs outlasts its calls.
            (_, _, Some(_)) if step.flow == Flow::Call => self.spare = None,
            _ => self.carry_spare(step, 1),
        }
        self.apply(step.effect)
    }

    #[inline]
    fn apply(mut self, effect: Effect) -> Option<Self> {
        match effect {
            Effect::None => {}
            Effect::Grow(bytes) => self.grow(bytes),
            Effect::Push(register) => {
                self.grow(8);
                self.save(register, self.sp);
            }
            Effect::Pop(register) => {
                if register == Kept::Fp && self.has_record() {
                    self.move_sp(Some(FRAME_RECORD));
                }
                self.restore(register, self.sp);
                self.grow(-8);
            }
            Effect::Store(register, slot) => self.save(register, self.depth_of(slot)),
            // V8 does this before it moves the return address for a tail call.
            Effect::Load(Kept::Fp, StackSlot::Fp(0)) if self.has_record() => return None,
            Effect::Load(register, slot) => self.restore(register, self.depth_of(slot)),
            Effect::Overwrite(register) => self.overwrite(register),
            Effect::FpFromSp(offset) => {
                self.overwrite(Kept::Fp);
                self.fp = self.depth_of(StackSlot::Sp(offset));
            }
            Effect::SpFromFp(offset) => self.move_sp(self.depth_of(StackSlot::Fp(offset))),
            Effect::Leave => return self.apply(Effect::SpFromFp(0))?.apply(Effect::Pop(Kept::Fp)),
            Effect::OverwriteSp => self.sp = None,
        }
        self.checked()
    }

    /// The frame before an instruction, given the one after it.
    #[inline]
    pub fn before(self, step: &Step) -> Option<Self> {
        // Code that gives its caller another frame pointer follows conventions of its own.
        self.undone(step).filter(|frame| frame.slots[Kept::Fp as usize] != Slot::Lost)
    }

    /// Like [`Self::before`], under any convention.
    #[inline]
    pub fn undone(mut self, step: &Step) -> Option<Self> {
        match (step.transfer, self.spare) {
            (Transfer::Restore(holder, offset), _) => {
                self.spare = self.sp.and_then(|sp| Some(Spare { holder, depth: sp.checked_add(offset)? }));
            }
            (Transfer::Copy(register), Some(spare)) if spare.holder == Holder::Register(register) => {
                self.move_sp(self.sp.or(Some(spare.depth)));
                self.spare = None;
            }
            (Transfer::Spill(register, offset), Some(spare)) if spare.holder == Holder::Stack(offset) => {
                self.spare = Some(Spare { holder: Holder::Register(register), ..spare });
            }
            _ => self.carry_spare(step, -1),
        }
        self.revert(step.effect)
    }

    /// Takes the spare over an instruction that does not transfer it, forward for 1 and backward for -1.
    fn carry_spare(&mut self, step: &Step, direction: i32) {
        let Some(spare) = self.spare else { return };
        self.spare = match (spare.holder, step.effect) {
            (Holder::Register(register), _) => Some(spare).filter(|_| !step.writes(register)),
            (_, Effect::Grow(bytes)) => spare.shifted(bytes.saturating_mul(direction)),
            (_, Effect::Push(_)) => spare.shifted(8 * direction),
            (_, Effect::Pop(_)) => spare.shifted(-8 * direction),
            (_, Effect::SpFromFp(_) | Effect::Leave | Effect::OverwriteSp) => None,
            _ => Some(spare),
        };
    }

    /// Run backward, a restore is a save.
    #[inline]
    fn revert(mut self, effect: Effect) -> Option<Self> {
        match effect {
            Effect::None => {}
            Effect::Grow(bytes) => self.grow(bytes.saturating_neg()),
            Effect::Push(register) => {
                self.release(register, self.sp);
                self.grow(-8);
            }
            Effect::Pop(register) => {
                self.grow(8);
                self.save(register, self.sp);
                self.overwrite(register);
            }
            Effect::Store(register, slot) => self.release(register, self.depth_of(slot)),
            Effect::Load(register, slot) => {
                self.save(register, self.depth_of(slot));
                self.overwrite(register);
            }
            Effect::Overwrite(register) => self.overwrite(register),
            Effect::FpFromSp(offset) => {
                self.move_sp(self.sp.or(self.depth_of(StackSlot::Fp(offset.saturating_neg()))));
                self.overwrite(Kept::Fp);
            }
            Effect::SpFromFp(offset) => {
                self.fp = self.fp.or(self.depth_of(StackSlot::Sp(offset.saturating_neg())));
                self.sp = None;
            }
            Effect::Leave => return self.revert(Effect::Pop(Kept::Fp))?.revert(Effect::SpFromFp(0)),
            Effect::OverwriteSp => self.sp = None,
        }
        self.checked()
    }

    /// Code that takes its return address off the stack is beyond what a frame describes.
    fn checked(mut self) -> Option<Self> {
        let in_frame = |depth: &i32| (RETURN_ADDRESS..DEEPEST).contains(depth);
        self.sp = self.sp.filter(in_frame);
        self.fp = self.fp.filter(in_frame);
        self.spare = self.spare.filter(|spare| in_frame(&spare.depth));
        (self.sp.is_some() || self.fp.is_some() || self.spare.is_some()).then_some(self)
    }

    fn depth_of(&self, slot: StackSlot) -> Option<i32> {
        match slot {
            StackSlot::Sp(offset) => self.sp?.checked_sub(offset),
            StackSlot::Fp(offset) => self.fp?.checked_sub(offset),
        }
    }

    fn grow(&mut self, bytes: i32) {
        self.move_sp(self.sp.map(|sp| sp.saturating_add(bytes)));
    }

    /// A slot that the stack gives up is no longer needed. One in the red zone was never held.
    fn move_sp(&mut self, to: Option<i32>) {
        let given_up = to.unwrap_or(i32::MAX)..self.sp.unwrap_or(i32::MAX);
        for slot in &mut self.slots {
            if matches!(*slot, Slot::Depth(depth) if given_up.contains(&(depth - 1))) {
                *slot = Slot::Register;
            }
        }
        self.sp = to;
    }

    fn save(&mut self, register: Kept, depth: Option<i32>) {
        let slot = &mut self.slots[register as usize];
        if let (Slot::Register, Some(depth @ FRAME_RECORD..)) = (*slot, depth) {
            *slot = Slot::Depth(depth);
        }
    }

    fn restore(&mut self, register: Kept, depth: Option<i32>) {
        self.overwrite(register);
        self.release(register, depth);
    }

    fn release(&mut self, register: Kept, depth: Option<i32>) {
        let slot = &mut self.slots[register as usize];
        if depth.map(Slot::Depth) == Some(*slot) {
            *slot = Slot::Register;
        }
    }

    fn overwrite(&mut self, register: Kept) {
        let slot = &mut self.slots[register as usize];
        if *slot == Slot::Register {
            *slot = Slot::Lost;
        }
        if register == Kept::Fp {
            self.fp = None;
        }
    }
}
