//! Telling from a task's page allocations what its page fault or its system call has made resident.
//!
//! A fault's event has only an address. It is the same for a huge page, for a copy, and for a read of the zero page.

use bytemuck::{Pod, Zeroable};

use crate::hash::mix;

/// Tasks share these by a hash. Two get in each other's way only while both are in the middle of a fault.
pub const ALLOCATION_SLOTS: u32 = 1 << 13;

/// The kernel's `__GFP_` flags.
const MOVABLE: u32 = 1 << 3;
const ZERO: u32 = 1 << 8;
const NOWARN: u32 = 1 << 13;
const NOMEMALLOC: u32 = 1 << 19;

/// What a task has allocated since its last page fault or system call.
#[repr(C)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Allocations {
    task: u64,
    pub pages: u64,
    /// The size of the last one. A fault may try a huge page first, and then give it up.
    pub last_pages: u64,
    /// 1 if the last one is to be filled from another page.
    pub is_copy: u64,
}

impl Allocations {
    #[inline(always)]
    pub fn slot(task: u64) -> u32 {
        mix(0, task) as u32 % ALLOCATION_SLOTS
    }

    /// Whether an allocation may be of anonymous memory. Only its VMA can tell for sure.
    #[inline(always)]
    pub fn may_be_anonymous(order: u32, flags: u32) -> bool {
        // Readahead asks for no warning, and only huge pages keep out of the emergency reserves.
        flags & MOVABLE != 0 && if order == 0 { flags & NOWARN == 0 } else { flags & NOMEMALLOC != 0 }
    }

    #[inline(always)]
    pub fn add(&mut self, task: u64, order: u32, flags: u32) {
        let earlier = if self.task == task { self.pages } else { 0 };
        let (last_pages, is_copy) = (1 << (order % 32), order == 0 && flags & ZERO == 0);
        *self = Self { task, pages: earlier.wrapping_add(last_pages), last_pages, is_copy: is_copy.into() };
    }

    /// `None` if the task has allocated nothing since this was last called.
    #[inline(always)]
    pub fn take(&mut self, task: u64) -> Option<Self> {
        if self.task != task {
            return None;
        }
        let taken = *self;
        self.task = 0;
        Some(taken)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_task_takes_its_own_allocations_once() {
        let mut slot = Allocations::zeroed();
        slot.add(1, 0, MOVABLE | ZERO);
        slot.add(2, 9, MOVABLE | NOMEMALLOC);
        slot.add(2, 0, MOVABLE);
        assert_eq!(slot.take(1), None);
        assert_eq!(slot.take(2), Some(Allocations { task: 2, pages: 513, last_pages: 1, is_copy: 1 }));
        assert_eq!(slot.take(2), None);
    }
}
