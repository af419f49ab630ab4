//! Finding the running thread's state, and following its frames.

use bytemuck::{Pod, Zeroable};

use super::layout::{Layout, Offsets};
use super::objects::Block;
use crate::runtime::Memory;

/// The thread on the CPU.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Thread {
    /// Where its thread-local storage is.
    pub pointer: u64,
    /// Its id in its own PID namespace if `pointer` may be out of date, and otherwise 0.
    pub fallback_id: u64,
}

impl Thread {
    #[inline(always)]
    fn owns(&self, memory: &impl Memory, layout: &Layout, state: u64) -> bool {
        // The id is `pthread_self()`: on x86-64 the thread pointer, and on arm64 a structure that ends there.
        const LARGEST_STRUCTURE: u64 = 4096;
        let Offsets { thread_id, thread_native_id, .. } = layout.offsets;
        self.pointer != 0 && self.pointer.wrapping_sub(memory.word(state, thread_id)) < LARGEST_STRUCTURE
            || self.fallback_id != 0
                && thread_native_id != 0
                && memory.word(state, thread_native_id) == self.fallback_id
    }
}

/// Through the threads of every interpreter in a process.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct ThreadSearch {
    next_interpreter: u64,
    /// The state to look at next.
    pub thread: u64,
}

impl ThreadSearch {
    #[inline(always)]
    pub fn new(memory: &impl Memory, layout: &Layout, runtime: u64) -> Self {
        Self { next_interpreter: memory.word(runtime, layout.offsets.runtime_interpreters), thread: 0 }
    }

    /// Returns whether there is more.
    #[inline(always)]
    pub fn advance(&mut self, memory: &impl Memory, layout: &Layout) -> bool {
        let offsets = &layout.offsets;
        if self.thread != 0 {
            self.thread = memory.word(self.thread, offsets.thread_next);
        } else if self.next_interpreter != 0 {
            self.thread = memory.word(self.next_interpreter, offsets.interpreter_threads);
            self.next_interpreter = memory.word(self.next_interpreter, offsets.interpreter_next);
        } else {
            return false;
        }
        true
    }
}

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Walk {
    frame: u64,
    /// Before 3.12, the record of the native call that runs `frame`.
    call: u64,
    block: Block,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Step {
    /// The code object; 0 if there is only an anchor.
    pub code: u64,
    /// In bytes from its first instruction; negative before that has run.
    pub position: i32,
    pub anchor: u64,
}

impl Walk {
    /// Begins at a thread state, if it is the running thread's and has frames.
    #[inline(always)]
    pub fn begin(&mut self, memory: &impl Memory, layout: &Layout, thread: u64, running: &Thread) -> bool {
        let offsets = &layout.offsets;
        if thread == 0 || !running.owns(memory, layout, thread) {
            return false;
        }
        let call = if layout.minor < 13 { memory.word(thread, offsets.thread_call) } else { 0 };
        self.frame = match layout.minor {
            11 | 12 => memory.word(call, offsets.call_frame),
            _ => memory.word(thread, offsets.thread_frame),
        };
        self.call = call;
        self.frame != 0
    }

    #[inline(always)]
    pub fn is_over(&self) -> bool {
        self.frame == 0
    }

    /// `None` if the frame cannot be read.
    #[inline(always)]
    pub fn step(&mut self, memory: &impl Memory, layout: &Layout) -> Option<Step> {
        /// From 3.14 on, a reference keeps flags here.
        const TAG_BITS: u64 = 7;
        let (offsets, frame) = (&layout.offsets, self.frame);
        if !self.block.read(memory, frame, offsets.frame_position.max(offsets.frame_role)) {
            return None;
        }
        self.frame = self.block.at(offsets.frame_previous);
        let is_entry = self.block.at(offsets.frame_role) as u32 & 0xff >= layout.entry_role;
        if is_entry && layout.minor >= 12 {
            // A stand-in for the native call, which lies on the native stack.
            return Some(Step { anchor: frame, ..Step::default() });
        }
        let code = self.block.at(offsets.frame_code) & !TAG_BITS;
        let place = self.block.at(offsets.frame_position);
        let position = match layout.minor {
            10 => place.wrapping_mul(2),
            _ => place.wrapping_sub(code).wrapping_sub(offsets.code_end.into()),
        };
        let mut anchor = 0;
        if is_entry {
            anchor = self.call;
            self.call = memory.word(anchor, offsets.call_previous);
        }
        (code != 0).then_some(Step { code, position: position as i32, anchor })
    }

    /// At the end. 3.10 unlinks a call's record a moment before its frame, and then each frame has been given
    /// its caller's anchor, and the last one the record that every thread begins with.
    #[inline(always)]
    pub fn is_consistent(&self, layout: &Layout) -> bool {
        layout.minor != 10 || self.call != 0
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
        let owns = |pointer, fallback_id, thread_native_id| {
            let offsets = Offsets { thread_id: 8, thread_native_id, ..Offsets::zeroed() };
            let layout = Layout { offsets, ..Layout::zeroed() };
            Thread { pointer, fallback_id }.owns(&State([42, 0x9000, 42]), &layout, 0)
        };
        assert!(owns(0x9000, 0, 16) && owns(0x9740, 0, 16) && owns(0x5000, 42, 16) && owns(0, 42, 16));
        assert!(!owns(0x5000, 0, 16) && !owns(0x5000, 43, 16) && !owns(0x5000, 42, 0));
    }
}
