//! CoreCLR's frames on x86-64. A small method has no frame pointer, so its unwind codes must be followed.

use bytemuck::{Pod, Zeroable};

use super::processor::{Function, Processor, Shape, follows_call};
use crate::runtime::{Memory, SampledThread, try_member};
use crate::unwind::{Cursor, x86_64};

/// A prologue saves at most six registers, and one for on-stack replacement describes two frames.
const MAX_CODES: usize = 32;
const RBP: u32 = 5;

/// The operations of unwind codes.
const PUSH: u32 = 0;
const ALLOCATE_LARGE: u32 = 1;
const ALLOCATE_SMALL: u32 = 2;
const SET_FP: u32 = 3;
const SAVE: u32 = 4;
const SAVE_FAR: u32 = 5;
const SET_FP_FAR: u32 = 11;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct X86_64 {
    /// They undo the prologue, from its end.
    codes: [u16; MAX_CODES],
    count: u32,
    next: u32,
    prologue_bytes: u32,
    /// After on-stack replacement, the size of the frame that the method has taken over.
    inherited: u32,
    /// How much of an epilogue has been read, and how much that pops.
    epilogue_bytes: u32,
    popped: u32,
}

impl X86_64 {
    #[inline(always)]
    fn code(&self, ahead: u32) -> u32 {
        self.codes[self.next.wrapping_add(ahead) as usize % MAX_CODES].into()
    }

    #[inline(always)]
    fn undo_code(&mut self, offset: u64, shape: &mut Shape) {
        let code = self.code(0);
        let (done_at, operation, operand) = (code & 0xff, code >> 8 & 15, code >> 12);
        let (slots, bytes) = match operation {
            PUSH => (1, 8),
            ALLOCATE_SMALL => (1, 8 * operand + 8),
            ALLOCATE_LARGE if operand == 0 => (2, 8 * self.code(1)),
            ALLOCATE_LARGE => (3, self.code(2) << 16 | self.code(1)),
            SAVE => (2, 0),
            SAVE_FAR | SET_FP_FAR => (3, 0),
            _ => (1, 0),
        };
        self.next = self.next.wrapping_add(slots);
        if u64::from(done_at) > offset {
            return;
        }
        if done_at == 0 {
            self.inherited = self.inherited.wrapping_add(bytes);
        }
        // The code says so only if the stack pointer moves after the prologue.
        if operation == SET_FP || operation == SET_FP_FAR {
            shape.base = Shape::FRAME_POINTER;
        }
        grow(shape, bytes, operation == PUSH && operand == RBP);
    }

    /// Reads one instruction, and returns whether the shape is now known. Only an epilogue pops.
    #[inline(always)]
    fn follow_epilogue(
        &mut self,
        memory: &(impl Memory + ?Sized),
        function: &Function,
        ip: u64,
        shape: &mut Shape,
    ) -> Option<bool> {
        let bytes: u64 = try_member(memory, ip, self.epilogue_bytes)?;
        let length = match (bytes as u8, (bytes >> 8) as u8) {
            (0x58..=0x5f, _) => 1,
            (0x41, 0x58..=0x5f) => 2,
            _ => 0,
        };
        if self.popped == 0 && (length != 0 || leaves(function, ip, bytes)) {
            *shape = Shape::new(Shape::STACK_POINTER, 0, 0);
        }
        if length != 0 {
            self.epilogue_bytes = self.epilogue_bytes.wrapping_add(length);
            self.popped = self.popped.wrapping_add(8);
            grow(shape, 8, u32::from(bytes as u8) == 0x58 + RBP);
        }
        Some(length == 0)
    }
}

/// Adds the next bytes up the stack to a frame.
#[inline(always)]
fn grow(shape: &mut Shape, bytes: u32, is_saved_fp: bool) {
    shape.size = shape.size.wrapping_add(bytes);
    if is_saved_fp {
        shape.fp_below = bytes;
    } else if shape.fp_below != 0 {
        shape.fp_below = shape.fp_below.wrapping_add(bytes);
    }
}

/// Whether an instruction is a return or a tail call.
#[inline(always)]
fn leaves(function: &Function, ip: u64, bytes: u64) -> bool {
    match (bytes as u8, (bytes >> 8) as u8) {
        (0xc3, _) | (0xff, 0x25) => true,
        (0xe9, _) => {
            let target = ip.wrapping_add(5).wrapping_add_signed(((bytes >> 8) as i32).into());
            !(1..function.length).contains(&target.wrapping_sub(function.start))
        }
        // A needless REX.W tells an indirect tail call from the jump of a `switch`.
        (0x48..=0x4f, 0xff) => bytes >> 19 & 7 == 4,
        _ => false,
    }
}

impl Processor for X86_64 {
    type Machine = x86_64::Registers;

    const ENTRY_BYTES: u32 = 12;

    #[inline(always)]
    fn function(memory: &(impl Memory + ?Sized), base: u64, entry: u64) -> Option<Function> {
        let [start, end, unwind_info] = try_member::<[u32; 3]>(memory, entry, 0)?;
        Some(Function {
            start: base.wrapping_add(start.into()),
            length: end.wrapping_sub(start).into(),
            unwind_info: base.wrapping_add(unwind_info.into()),
        })
    }

    #[inline(always)]
    fn begin(&mut self, memory: &(impl Memory + ?Sized), function: &Function) -> Option<()> {
        let [_, prologue_bytes, count, _] = try_member::<[u8; 4]>(memory, function.unwind_info, 0)?;
        (self.count, self.prologue_bytes) = (count.into(), prologue_bytes.into());
        (self.next, self.inherited, self.epilogue_bytes, self.popped) = (0, 0, 0, 0);
        let length = memory.bounded(2 * u64::from(count), 2 * MAX_CODES);
        let codes = bytemuck::bytes_of_mut(&mut self.codes).get_mut(..length)?;
        memory.read(function.unwind_info.wrapping_add(4), codes).then_some(())
    }

    #[inline(always)]
    fn advance(
        &mut self,
        memory: &(impl Memory + ?Sized),
        function: &Function,
        cursor: &Cursor,
        shape: &mut Shape,
    ) -> Option<bool> {
        let offset = cursor.ip.wrapping_sub(function.start);
        if self.next < self.count {
            self.undo_code(offset, shape);
            return Some(false);
        }
        if shape.base == Shape::FRAME_POINTER {
            let size = self.inherited.wrapping_add(8);
            *shape = Shape::new(Shape::FRAME_POINTER, size, size);
        }
        if cursor.is_after_call() || offset < self.prologue_bytes.into() {
            return Some(true);
        }
        self.follow_epilogue(memory, function, cursor.ip, shape)
    }

    #[inline(always)]
    fn stub_shape(
        memory: &(impl Memory + ?Sized),
        thread: &(impl SampledThread + ?Sized),
        cursor: &Cursor,
    ) -> Option<Shape> {
        // Some stubs push one or two words.
        for size in [0, 8, 16] {
            if follows_call::<Self::Machine>(memory, thread.word(cursor.sp, size)) {
                return Some(Shape::new(Shape::STACK_POINTER, size, 0));
            }
        }
        None
    }
}
