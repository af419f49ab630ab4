//! Unwinding on arm64, where a call leaves its return address in the link register, x30.

use bytemuck::{Pod, Zeroable};

use super::rule::{ARM64_FRAME, KIND_MASK};
use super::step::{AFTER_CALL, AFTER_RECORD, CLONE_ARGUMENTS_REACH, GUESSED, SAMPLED};
use super::{Column, Cursor, Machine, Rule, Stop, Walker};

pub const FP: usize = 29;
pub const LINK: usize = 30;

/// The start of `struct pt_regs`, and then what the kernel does not keep there.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Registers {
    pub general: [u64; 31],
    pub sp: u64,
    pub ip: u64,
    pub state: u64,
    /// x0, as it was when the system call began.
    pub first_argument: u64,
    /// Negative outside one.
    pub system_call: i32,
    pub unused: u32,
    /// The bits of a code address that are not its signature.
    pub address_mask: u64,
}

impl Registers {
    pub const COMPAT_STATE: u64 = 1 << 4;

    #[inline(always)]
    fn is_newborn(&self) -> bool {
        const CLONE: i32 = 220;
        const CLONE3: i32 = 435;
        let has_own_stack = match self.system_call {
            CLONE => self.general[1] != 0,
            CLONE3 => self.first_argument.wrapping_sub(self.sp) > CLONE_ARGUMENTS_REACH,
            _ => false,
        };
        has_own_stack && self.general[0] == 0
    }
}

/// The parts of a rule. Each distance is in bytes from the base, which is the frame pointer or the stack pointer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Frame {
    pub is_from_fp: bool,
    /// To the caller's stack pointer.
    pub size: i64,
    /// To where the caller's x29 is saved; `None` while it is still in its register.
    pub fp: Option<i64>,
    /// Likewise for the return address.
    pub link: Option<i64>,
}

// From the low end: kind (3 bits), base (1), fp slot (11), link slot (11), words (24).
const FROM_FP: u64 = 1 << 3;
const FP_SHIFT: u32 = 4;
const LINK_SHIFT: u32 = 15;
const WORDS_SHIFT: u32 = 26;
/// GCC saves registers at the low end of a frame and LLVM at the high end, so a slot counts from either.
const FROM_TOP: u64 = 1 << 10;
/// Slot 0 is for none, and slot 1 is the word below the base, where Go keeps x29.
const SLOT_OF_BASE: i64 = 2;

impl Frame {
    /// Unsupported beyond 128 MiB, or with a register saved over 8 KiB from both ends.
    pub fn rule(self) -> Rule {
        let words = |bytes: i64, limit: u64| {
            u64::try_from(bytes / 8).ok().filter(|&words| bytes % 8 == 0 && words < limit)
        };
        let slot = |saved: Option<i64>| {
            let Some(distance) = saved else { return Some(0) };
            let from_base =
                words(distance.checked_add(8 * SLOT_OF_BASE)?, FROM_TOP).filter(|&slot| slot != 0);
            from_base.or_else(|| Some(FROM_TOP | words(self.size.checked_sub(distance)?, FROM_TOP)?))
        };
        let parts = || {
            let size = words(self.size, 1 << (Rule::BITS - WORDS_SHIFT))?;
            Some(slot(self.fp)? << FP_SHIFT | slot(self.link)? << LINK_SHIFT | size << WORDS_SHIFT)
        };
        let base = if self.is_from_fp { FROM_FP } else { 0 };
        parts().map_or(Rule::UNSUPPORTED, |parts| Rule(ARM64_FRAME | base | parts))
    }

    #[inline(always)]
    pub fn of(rule: Rule) -> Option<Self> {
        let size = 8 * (rule.0 >> WORDS_SHIFT) as i64;
        let saved = |shift: u32| match (rule.0 >> shift) % (2 * FROM_TOP) {
            0 => None,
            slot if slot & FROM_TOP != 0 => Some(size - 8 * (slot - FROM_TOP) as i64),
            slot => Some(8 * (slot as i64 - SLOT_OF_BASE)),
        };
        let is_from_fp = rule.0 & FROM_FP != 0;
        (rule.0 & KIND_MASK == ARM64_FRAME).then(|| Self {
            is_from_fp,
            size,
            fp: saved(FP_SHIFT),
            link: saved(LINK_SHIFT),
        })
    }

    #[inline(always)]
    fn base(&self, cursor: &Cursor) -> Option<u64> {
        if self.is_from_fp {
            return Some(cursor.fp);
        }
        if cursor.state & AFTER_RECORD == 0 {
            return Some(cursor.sp);
        }
        // The stack pointer is unknown, but the frame pointer is at this frame's record if it has one.
        let record = self.fp.filter(|&fp| self.link == Some(fp + 8))?;
        Some(cursor.fp.wrapping_sub(record as u64)).filter(|&base| cursor.is_near(base))
    }
}

impl Machine for Registers {
    const SP: Column = Column(31);
    const FP: Column = Column(FP as u8);
    const EXTRA: Column = Column(LINK as u8);
    const REGISTERS: u8 = 31;
    const HAS_LINK_REGISTER: bool = true;

    #[inline(always)]
    fn ends_with_call(code: u64) -> bool {
        let last = (code >> 32) as u32;
        // `bl`, and `blr` with or without the check of a signature.
        (last >> 26 == 0x25) | (last & 0xfeff_f000 == 0xd63f_0000)
    }

    #[inline(always)]
    fn place_in_signal_frame(register: Column) -> u64 {
        /// After a `siginfo_t` and the start of a `ucontext_t` come x0 to x30, sp and pc.
        const START: u64 = 312;
        START + 8 * u64::from(register.0)
    }

    #[inline(always)]
    fn sampled_frame(&self) -> Cursor {
        // The number comes from x8, which `exec` clears when it sets up the new program.
        let after_syscall = self.system_call >= 0 && self.general[8] as i32 == self.system_call;
        let is_32_bit = self.state & Self::COMPAT_STATE != 0;
        let state = Cursor::sampled_state(after_syscall, is_32_bit, self.is_newborn());
        Cursor { ip: self.ip, sp: self.sp, fp: self.general[FP], extra: self.general[LINK], state }
    }

    #[inline(always)]
    fn is_in_exec(&self) -> bool {
        const EXECVE: i32 = 221;
        const EXECVEAT: i32 = 281;
        matches!(self.system_call, EXECVE | EXECVEAT)
    }

    #[inline(always)]
    fn register(&self, number: u8) -> u64 {
        self.general.get(usize::from(number)).copied().unwrap_or(0)
    }

    #[inline(always)]
    fn plain_address(&self, return_address: u64) -> u64 {
        return_address & self.address_mask
    }

    #[inline(always)]
    fn follow_rule(
        walker: &mut impl Walker<Machine = Self>,
        cursor: &mut Cursor,
        rule: Rule,
    ) -> Result<(), Stop> {
        let frame = Frame::of(rule).ok_or(Stop::UnsupportedRule)?;
        let base = frame.base(cursor).ok_or(Stop::NoRule)?;
        let link = match frame.link {
            Some(distance) => walker.word(base.wrapping_add_signed(distance))?,
            // A call has overwritten it.
            None if cursor.state & (AFTER_CALL | SAMPLED) == AFTER_CALL => return Err(Stop::UnsupportedRule),
            None => cursor.extra,
        };
        let ip = walker.registers().plain_address(link);
        if ip == 0 {
            return Err(cursor.stop_at_zero());
        }
        // A lost frame pointer matters only if a caller's rule needs it, and reading at 0 then fails.
        let fp = match frame.fp {
            Some(distance) => walker.word(base.wrapping_add_signed(distance)).unwrap_or(0),
            None => cursor.fp,
        };
        let sp = base.wrapping_add_signed(frame.size);
        // A function may save x29 without pointing it there, and then the record was that of a frame further up.
        let is_sp_unsure = cursor.state & GUESSED != 0 && !frame.is_from_fp;
        let kept = if is_sp_unsure { GUESSED | AFTER_RECORD } else { GUESSED };
        *cursor = Cursor { ip, sp, fp, extra: 0, state: AFTER_CALL | cursor.state & kept };
        Ok(())
    }

    #[inline(always)]
    fn leave_signal_frame(walker: &mut impl Walker<Machine = Self>, cursor: &mut Cursor) -> Result<(), Stop> {
        if cursor.state & AFTER_RECORD != 0 {
            return Err(Stop::NoRule);
        }
        let place = |number: usize| cursor.sp.wrapping_add(Self::place_in_signal_frame(Column(number as u8)));
        *cursor = Cursor::interrupted(walker, [32, 31, FP, LINK].map(place))?;
        Ok(())
    }
}

#[cfg(test)]
mod tests;
