//! Finding a thread's state.

use core::ops::RangeInclusive;

use bytemuck::{Pod, Zeroable};

use super::layout::{Layout, Offsets};
use crate::runtime::{Memory, Thread};

/// A state's id is `pthread_self()`: on x86-64 the thread pointer, and on arm64 a structure that ends there.
const LARGEST_PTHREAD: u64 = 4096;

/// The ids that a state of this thread can have.
pub fn ids_of(thread: &Thread) -> RangeInclusive<u64> {
    thread.pointer.saturating_sub(LARGEST_PTHREAD - 1)..=thread.pointer
}

#[inline(always)]
pub(super) fn is_state_of(memory: &impl Memory, layout: &Layout, state: u64, thread: &Thread) -> bool {
    let Offsets { thread_id, thread_native_id, .. } = layout.offsets;
    if thread.pointer != 0 && thread.pointer.wrapping_sub(memory.word(state, thread_id)) < LARGEST_PTHREAD {
        return true;
    }
    thread.id != 0 && thread_native_id != 0 && memory.word(state, thread_native_id) == thread.id
}

/// Goes through the thread states of every interpreter in a process.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct ThreadSearch {
    next_interpreter: u64,
    /// The state to look at next. It is 0 between two interpreters.
    pub state: u64,
}

impl ThreadSearch {
    #[inline(always)]
    pub fn new(memory: &impl Memory, layout: &Layout, runtime: u64) -> Self {
        Self { next_interpreter: memory.word(runtime, layout.offsets.runtime_interpreters), state: 0 }
    }

    /// Returns whether there is more.
    #[inline(always)]
    pub fn advance(&mut self, memory: &impl Memory, layout: &Layout) -> bool {
        let offsets = &layout.offsets;
        if self.state != 0 {
            self.state = memory.word(self.state, offsets.thread_next);
        } else if self.next_interpreter != 0 {
            self.state = memory.word(self.next_interpreter, offsets.interpreter_threads);
            self.next_interpreter = memory.word(self.next_interpreter, offsets.interpreter_next);
        } else {
            return false;
        }
        true
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// A thread state at address 0.
    struct State([u64; 3]);

    impl Memory for State {
        fn read(&self, address: u64, into: &mut [u8]) -> bool {
            into.copy_from_slice(&self.0[address as usize / 8].to_ne_bytes());
            true
        }
    }

    #[test]
    fn a_thread_is_known_by_its_pointer_or_else_by_its_id() {
        let owns = |pointer, id, thread_native_id| {
            let offsets = Offsets { thread_id: 8, thread_native_id, ..Offsets::zeroed() };
            let layout = Layout { offsets, ..Layout::zeroed() };
            is_state_of(&State([42, 0x9000, 42]), &layout, 0, &Thread { pointer, id })
        };
        assert!(owns(0x9000, 0, 16) && owns(0x9740, 0, 16) && owns(0x5000, 42, 16) && owns(0, 42, 16));
        assert!(!owns(0x5000, 0, 16) && !owns(0x5000, 43, 16) && !owns(0x5000, 42, 0));
    }
}
