//! What a register holds while code works out the address of a thread-local variable.

use profiler_common::address::ElfAddress;
use profiler_common::runtime::tls::{ThreadLocal, model};

use super::slots::Slots;
use crate::binary::Layout;

/// A scan follows no conditional branch, so it is right only near a function's start.
pub const MAX_INSTRUCTIONS: usize = 100;

/// A sum of up to three things: the thread pointer, what a slot leads to, and a constant.
#[derive(Clone, Copy, Default)]
pub struct Value {
    has_thread_pointer: bool,
    /// Its address and its model.
    slot: Option<(u64, u32)>,
    constant: u64,
}

impl Value {
    pub const THREAD_POINTER: Self = Self { has_thread_pointer: true, slot: None, constant: 0 };

    pub fn constant(constant: u64) -> Self {
        Self { constant, ..Self::default() }
    }

    pub fn as_constant(self) -> Option<u64> {
        (!self.has_thread_pointer && self.slot.is_none()).then_some(self.constant)
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            has_thread_pointer: self.has_thread_pointer || other.has_thread_pointer,
            slot: self.slot.or(other.slot),
            constant: self.constant.wrapping_add(other.constant),
        }
    }

    /// The variable that it is the address of, if any.
    pub fn as_variable(self) -> Option<ThreadLocal> {
        let (slot, model) = self.slot.unwrap_or((0, model::LOCAL_EXEC));
        self.has_thread_pointer.then(|| ThreadLocal {
            slot,
            offset: self.constant,
            model,
            ..Default::default()
        })
    }
}

/// The binary whose code is scanned.
pub struct Scan<'a> {
    pub layout: &'a Layout,
    pub bytes: &'a [u8],
    pub slots: &'a Slots,
}

impl Scan<'_> {
    pub fn code_at(&self, address: u64) -> Option<&[u8]> {
        Some(self.layout.starting_at(ElfAddress(address))?.bytes(self.bytes))
    }

    /// What the slot at `address` gives, if it is of that model: by a load for initial-exec, and otherwise by a call.
    pub fn through_slot(&self, address: Option<Value>, model: u32) -> Option<Value> {
        let address =
            address?.as_constant().filter(|&address| self.slots.model_at(address) == Some(model))?;
        // `__tls_get_addr` returns a whole address, and the others a distance from the thread pointer.
        Some(Value { has_thread_pointer: model == model::DYNAMIC, slot: Some((address, model)), constant: 0 })
    }
}
