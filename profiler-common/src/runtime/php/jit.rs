//! The frames of opcache's JIT compiler.
//!
//! The hybrid VM jumps to compiled code as it does to its own handlers, so that code runs in the native frame of
//! `execute_ex`. It keeps PHP's frames as the interpreter does, so they are listed as usual.

use bytemuck::{Pod, Zeroable};

use super::ID;
use crate::runtime::{CodeId, Memory, Unwound};
use crate::unwind::Cursor;

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Jit {
    /// The end of an instruction in `execute_ex` that jumps to a handler. It is 0 if there is none.
    pub after_jump: u64,
    pub is_arm64: u32,
    /// On arm64, how far the frame pointer of `execute_ex` lies above its stack pointer.
    pub frame_pointer_height: u32,
}

impl Jit {
    /// Stands for all compiled code, and is hidden. A function's token is odd.
    pub const CODE: CodeId = CodeId::new(ID, 2);

    /// Gives the frame `execute_ex` as its caller, at the same place on the stack.
    #[inline(always)]
    pub fn unwind(&self, memory: &impl Memory, cursor: &Cursor) -> Option<Unwound> {
        if self.after_jump == 0 {
            return None;
        }
        let sp = if self.is_arm64 != 0 {
            // There compiled code takes stack space of its own, but leaves the frame pointer alone.
            cursor.fp.wrapping_sub(self.frame_pointer_height.into())
        } else {
            cursor.sp.wrapping_add(pushed_bytes(memory, cursor))
        };
        Some(Unwound {
            code: Self::CODE,
            position: 0,
            caller: Ok(Cursor::caller(self.after_jump, sp, cursor.fp)),
        })
    }
}

/// The stub that leaves a trace saves every register before its call, and frees that space just after it.
#[inline(always)]
fn pushed_bytes(memory: &impl Memory, cursor: &Cursor) -> u64 {
    /// `add rsp, imm32`
    const ADD_TO_SP: u64 = 0xc4_8148;
    if !cursor.is_after_call() {
        return 0;
    }
    let code = memory.word(cursor.ip, 0);
    if code & 0xff_ffff == ADD_TO_SP { code >> 24 & 0xffff_ffff } else { 0 }
}
