//! What differs between processors in CoreCLR's frames.

use bytemuck::{Pod, Zeroable};

use crate::runtime::{Memory, SampledThread, try_member};
use crate::unwind::{Cursor, Machine};

/// One entry of a table of `RUNTIME_FUNCTION`: a method's body, or one of its exception handlers.
#[derive(Clone, Copy)]
pub struct Function {
    pub start: u64,
    pub length: u64,
    /// The address of its unwind information, which has the format of Windows on every system.
    pub unwind_info: u64,
}

/// Where a frame keeps its return address and its caller's frame pointer.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Shape {
    /// One of the constants below.
    pub base: u32,
    /// From the base up to the return address.
    pub size: u32,
    /// How far below the return address the frame pointer is saved. 0 if it is still in its register.
    pub fp_below: u32,
}

impl Shape {
    pub const STACK_POINTER: u32 = 0;
    pub const FRAME_POINTER: u32 = 1;
    /// Nothing is on the stack.
    pub const LINK_REGISTER: u32 = 2;

    #[inline(always)]
    pub const fn new(base: u32, size: u32, fp_below: u32) -> Self {
        Self { base, size, fp_below }
    }

    /// `None` if the stack cannot be read there.
    #[inline(always)]
    pub fn caller<M: Machine>(
        &self,
        thread: &(impl SampledThread + ?Sized),
        cursor: &Cursor,
    ) -> Option<Cursor> {
        if self.base == Self::LINK_REGISTER {
            let mut caller = cursor.above_record(thread.plain_address(cursor.extra), cursor.fp);
            caller.sp = cursor.sp;
            return Some(caller);
        }
        let base = if self.base == Self::FRAME_POINTER { cursor.fp } else { cursor.sp };
        if !cursor.is_near(base) {
            return None;
        }
        let at = base.wrapping_add(self.size.into());
        let ip = thread.plain_address(try_member(thread, at, 0)?);
        let fp = match self.fp_below {
            0 => cursor.fp,
            below => try_member(thread, at.wrapping_sub(below.into()), 0)?,
        };
        // On arm64 the frame record may lie anywhere in the frame.
        Some(if M::HAS_LINK_REGISTER {
            cursor.above_record(ip, fp)
        } else {
            Cursor::caller(ip, at.wrapping_add(8), fp)
        })
    }
}

/// A processor's way to find a frame's shape, with what it must remember on the way.
pub trait Processor: Pod {
    type Machine: Machine;

    /// The size of a `RUNTIME_FUNCTION`, which begins with the function's start.
    const ENTRY_BYTES: u32;

    /// The addresses in an entry are relative to `base`.
    fn function(memory: &(impl Memory + ?Sized), base: u64, entry: u64) -> Option<Function>;

    fn begin(&mut self, memory: &(impl Memory + ?Sized), function: &Function) -> Option<()>;

    /// Does a bounded part of the work, and returns whether that was the last. `shape` starts as zeros.
    fn advance(
        &mut self,
        memory: &(impl Memory + ?Sized),
        function: &Function,
        cursor: &Cursor,
        shape: &mut Shape,
    ) -> Option<bool>;

    /// For an interrupted stub. It has no unwind information, and it ends with a jump to the method that was called.
    fn stub_shape(
        memory: &(impl Memory + ?Sized),
        thread: &(impl SampledThread + ?Sized),
        cursor: &Cursor,
    ) -> Option<Shape>;
}

#[inline(always)]
pub fn follows_call<M: Machine>(memory: &(impl Memory + ?Sized), address: u64) -> bool {
    M::ends_with_call(memory.word(address.wrapping_sub(8), 0))
}
