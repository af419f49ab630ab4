//! What differs between processors in HotSpot's frames. Most of it is about a frame that was interrupted half built.

use super::vm::Vm;
use crate::runtime::{Memory, SampledThread};
use crate::unwind::{Cursor, Machine};

/// A frame with less than its whole size.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct PartialFrame {
    /// From the stack pointer to the caller's.
    pub bytes: u64,
    /// Whether the caller's frame pointer and the return address are at its top.
    pub has_record: bool,
}

/// Where a prologue starts, and where it has surely ended.
#[derive(Clone, Copy)]
pub struct Prologue {
    pub start: u64,
    pub end: u64,
}

/// The interpreter, while its frame pointer is not at a whole frame of the method that it runs.
pub struct BetweenFrames {
    /// The method that it is entering, or 0.
    pub method: u64,
    pub caller: Cursor,
}

pub trait Processor {
    type Machine: Machine;

    /// The DWARF number of the register that holds the interpreter's bytecode pointer.
    const BYTECODE_REGISTER: u8;
    /// The first four bytes of a stub that saves the frame pointer.
    const ENTER: u32;

    /// For an interrupted frame of a fixed size. `None` if it is whole.
    fn partial_frame(code: &(impl Memory + ?Sized), prologue: Prologue, ip: u64) -> Option<PartialFrame>;

    /// What a compiled frame has pushed before the call that returns to `ip`.
    #[inline(always)]
    fn pushed_for_call(_code: &(impl Memory + ?Sized), _ip: u64) -> u64 {
        0
    }

    /// For a sampled frame in the interpreter.
    fn between_frames(
        vm: &Vm,
        code: &(impl Memory + ?Sized),
        thread: &(impl SampledThread + ?Sized),
        cursor: &Cursor,
    ) -> Option<BetweenFrames>;

    /// For a stub with no frame of a fixed size. `None` if only its frame pointer could lead to its caller.
    fn stub_frame(
        vm: &Vm,
        thread: &(impl SampledThread + ?Sized),
        cursor: &Cursor,
        saves_fp: bool,
    ) -> Option<PartialFrame>;
}

/// An interpreted frame has these so far below its frame pointer.
pub const CALLER_SP_SLOT: u64 = 8;
pub const METHOD_SLOT: u64 = 24;

/// Whether a register could hold the stack pointer of the interpreter's caller.
#[inline(always)]
pub fn is_caller_sp(cursor: &Cursor, value: u64) -> bool {
    /// A method has at most 65,535 locals.
    const MAX_DISTANCE: u64 = 1 << 20;
    value.wrapping_sub(cursor.sp) < MAX_DISTANCE && value.is_multiple_of(8)
}
