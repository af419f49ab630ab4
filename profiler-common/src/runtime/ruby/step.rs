//! One control frame, as far as naming needs it.

use bytemuck::{Pod, Zeroable};

use super::{ID, UNREADABLE};
use crate::hash::mix;
use crate::runtime::{CodeId, RuntimeFrame};

/// All zeros for a frame that stands for no call.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Step {
    /// Its instruction sequence; 0 for a C method.
    pub iseq: u64,
    /// The entry of the method that it is, or that it is a block of, or that method's special variables. It is 0
    /// outside any method.
    pub method: u64,
    /// The low half of the address of its next instruction.
    pub pc: u32,
    pub anchor: u32,
    /// Whether it runs a string that was given to `eval`.
    pub is_eval: u64,
}

impl Step {
    #[inline(always)]
    pub fn is_call(&self) -> bool {
        self.iseq != 0 || self.method != 0
    }

    /// A C method has no label, and from 3.4 on that of an `eval` is `<compiled>`.
    #[inline(always)]
    pub fn has_name_of_method(&self) -> bool {
        self.method != 0 && (self.iseq == 0 || self.is_eval != 0)
    }

    /// Within one stack, frames with the same key run the same function.
    #[inline(always)]
    pub fn key(&self) -> u64 {
        mix(mix(1, self.iseq), self.method) | 1
    }

    #[inline(always)]
    pub fn frame(&self, code: CodeId) -> RuntimeFrame {
        let position = if code == UNREADABLE { 0 } else { self.pc as i32 };
        RuntimeFrame { code: CodeId::new(ID, code.0), position, anchor: self.anchor }
    }
}
