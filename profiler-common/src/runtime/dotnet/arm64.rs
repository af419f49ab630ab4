//! CoreCLR's frames on arm64. Every method has a frame record, except in its first and last instructions.

use bytemuck::{Pod, Zeroable};

use super::processor::{Function, Processor, Shape, follows_call};
use crate::runtime::{Memory, SampledThread, try_member};
use crate::unwind::{Cursor, arm64};

/// The frame pointer is set after the registers are saved, which takes no more instructions than this.
const MAX_PROLOGUE_INSTRUCTIONS: u32 = 16;

const WHOLE: Shape = Shape::new(Shape::FRAME_POINTER, 8, 8);
const FRAMELESS: Shape = Shape::new(Shape::LINK_REGISTER, 0, 0);

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Arm64 {
    /// How many instructions have been read from the sampled one on.
    ahead: u32,
}

/// `add x29, sp, #N`, of which `mov x29, sp` is one.
#[inline(always)]
fn sets_fp(instruction: u32) -> bool {
    instruction & 0xffc0_03ff == 0x9100_03fd
}

/// `ldp x29, x30` from the stack, with or without a change of the stack pointer.
#[inline(always)]
fn restores_record(instruction: u32) -> bool {
    instruction & 0xfe40_7fff == 0xa840_7bfd
}

/// `add sp, sp, #N`.
#[inline(always)]
fn frees_stack(instruction: u32) -> bool {
    instruction & 0xff80_03ff == 0x9100_03ff
}

/// `ldp` or `ldr` from the stack.
#[inline(always)]
fn loads_from_stack(instruction: u32) -> bool {
    instruction & 0x0a40_03e0 == 0x0840_03e0
}

impl Processor for Arm64 {
    type Machine = arm64::Registers;

    const ENTRY_BYTES: u32 = 8;

    #[inline(always)]
    fn function(memory: &(impl Memory + ?Sized), base: u64, entry: u64) -> Option<Function> {
        let [start, unwind_info] = try_member::<[u32; 2]>(memory, entry, 0)?;
        let unwind_info = base.wrapping_add(unwind_info.into());
        let instructions = try_member::<u32>(memory, unwind_info, 0)? & 0x3_ffff;
        Some(Function {
            start: base.wrapping_add(start.into()),
            length: 4 * u64::from(instructions),
            unwind_info,
        })
    }

    #[inline(always)]
    fn begin(&mut self, _: &(impl Memory + ?Sized), _: &Function) -> Option<()> {
        self.ahead = 0;
        Some(())
    }

    #[inline(always)]
    fn advance(
        &mut self,
        memory: &(impl Memory + ?Sized),
        function: &Function,
        cursor: &Cursor,
        shape: &mut Shape,
    ) -> Option<bool> {
        *shape = WHOLE;
        if cursor.is_after_call() {
            return Some(true);
        }
        let offset = cursor.ip.wrapping_sub(function.start);
        if self.ahead == 0 && offset >= 8 {
            // After the record, an epilogue restores at most one more pair of registers, or frees the frame.
            let [earlier, last] = try_member::<[u32; 2]>(memory, cursor.ip.wrapping_sub(8), 0)?;
            if restores_record(last)
                || restores_record(earlier) && (frees_stack(last) || loads_from_stack(last))
            {
                *shape = FRAMELESS;
                return Some(true);
            }
        }
        // The frame is still being built if the frame pointer has yet to be set.
        let next = offset.wrapping_add(4 * u64::from(self.ahead));
        if next >= function.length.min(4 * u64::from(MAX_PROLOGUE_INSTRUCTIONS)) {
            return Some(true);
        }
        self.ahead = self.ahead.wrapping_add(1);
        let is_in_prologue = sets_fp(try_member(memory, function.start, next as u32)?);
        if is_in_prologue {
            *shape = FRAMELESS;
        }
        Some(is_in_prologue)
    }

    #[inline(always)]
    fn stub_shape(
        memory: &(impl Memory + ?Sized),
        thread: &(impl SampledThread + ?Sized),
        cursor: &Cursor,
    ) -> Option<Shape> {
        follows_call::<Self::Machine>(memory, thread.plain_address(cursor.extra)).then_some(FRAMELESS)
    }
}
