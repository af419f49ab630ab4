//! Following a thread's frames.

use bytemuck::{Pod, Zeroable, bytes_of_mut};

use super::layout::Layout;
use super::threads::is_state_of;
use crate::runtime::{COUNTED_ANCHOR, Memory, Thread, anchor};

const WINDOW_WORDS: usize = 64;
const WINDOW_BYTES: usize = 8 * WINDOW_WORDS;
const SMALLEST_PAGE: u64 = 4096;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Walk {
    frame: u64,
    /// The frame at which the walk is over, if that is not 0.
    base_frame: u64,
    /// In 3.10 and 3.11, the record of the native call that runs `frame`.
    call: u64,
    window: Window,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Step {
    /// The code object; 0 if there is only an anchor.
    pub code: u64,
    /// In bytes from its first instruction; negative before that has run.
    pub position: i32,
    pub anchor: u32,
}

impl Walk {
    /// Begins at a thread state, if it is that thread's and has frames.
    #[inline(always)]
    pub fn begin(&mut self, memory: &impl Memory, layout: &Layout, state: u64, thread: &Thread) -> bool {
        let offsets = &layout.offsets;
        if state == 0 || !is_state_of(memory, layout, state, thread) {
            return false;
        }
        let member = |offset| if offset == 0 { 0 } else { memory.word(state, offset) };
        (self.call, self.base_frame) = (member(offsets.thread_call), member(offsets.thread_base_frame));
        self.frame = match layout.minor {
            11 | 12 => memory.word(self.call, offsets.call_frame),
            _ => memory.word(state, offsets.thread_frame),
        };
        (self.window.frame, self.window.end) = (0, 0);
        !self.is_over()
    }

    #[inline(always)]
    pub fn is_over(&self) -> bool {
        self.frame == 0 || self.frame == self.base_frame
    }

    /// `None` if the frame cannot be read.
    #[inline(always)]
    pub fn step(&mut self, memory: &impl Memory, layout: &Layout) -> Option<Step> {
        /// From 3.14 on, a reference keeps flags here.
        const TAG_BITS: u64 = 7;
        let (offsets, frame) = (&layout.offsets, self.frame);
        if !self.window.move_to(memory, frame, offsets.frame_position.max(offsets.frame_role)) {
            return None;
        }
        self.frame = self.window.at(offsets.frame_previous);
        let is_entry = self.window.at(offsets.frame_role) as u32 & 0xff >= layout.entry_role;
        if is_entry && layout.minor >= 12 {
            // A stand-in for the native call, which lies on the native stack.
            return Some(Step { anchor: anchor(frame), ..Step::default() });
        }
        let code = self.window.at(offsets.frame_code) & !TAG_BITS;
        let place = self.window.at(offsets.frame_position);
        let position = match layout.minor {
            ..10 => place,
            10 => place.wrapping_mul(2),
            _ => place.wrapping_sub(self.first_instruction(memory, layout, code)),
        };
        let mut step = Step { code, position: position as i32, anchor: 0 };
        if layout.minor < 10 {
            step.anchor = COUNTED_ANCHOR;
        } else if is_entry {
            step.anchor = anchor(self.call);
            self.call = memory.word(self.call, offsets.call_previous);
        }
        (code != 0).then_some(step)
    }

    /// Where the instructions that the window's frame runs begin.
    #[inline(always)]
    fn first_instruction(&self, memory: &impl Memory, layout: &Layout, code: u64) -> u64 {
        let offsets = &layout.offsets;
        let copy = if offsets.code_copies == 0 { 0 } else { self.window.at(offsets.frame_copy_index) as u32 };
        if copy == 0 {
            return code.wrapping_add(offsets.code_end.into());
        }
        // The array of copies begins with its length.
        memory.word(memory.word(code, offsets.code_copies), copy.wrapping_add(1).wrapping_mul(8))
    }

    /// Whether the steps so far can be trusted. 3.10 unlinks a call's record a moment before its frame, and then each
    /// frame has been given its caller's anchor, and the last one the record that every thread begins with.
    #[inline(always)]
    pub fn is_consistent(&self, layout: &Layout) -> bool {
        layout.minor != 10 || !self.is_over() || self.call != 0
    }
}

/// The memory that was read last. From 3.11 on a caller's frame mostly lies just below its callee's, so one read
/// serves several.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Window {
    frame: u64,
    start: u64,
    end: u64,
    words: [u64; WINDOW_WORDS],
}

impl Window {
    /// Makes sure that it holds a frame's members, up to the one at offset `last`.
    #[inline(always)]
    fn move_to(&mut self, memory: &impl Memory, frame: u64, last: u32) -> bool {
        let callee = core::mem::replace(&mut self.frame, frame);
        let end = frame.wrapping_add(u64::from(last & 0xf8) + 8);
        if self.start <= frame && end <= self.end {
            return true;
        }
        let mut start = frame;
        if callee.wrapping_sub(frame) < WINDOW_BYTES as u64 / 2 {
            // The page below may not be there.
            start = end.wrapping_sub(WINDOW_BYTES as u64).max(frame - frame % SMALLEST_PAGE);
        }
        (self.start, self.end) = (start, end);
        let length = memory.bounded(end.wrapping_sub(start), WINDOW_BYTES);
        memory.read(start, &mut bytes_of_mut(&mut self.words)[..length])
    }

    /// Has the frame's member at `offset` in its low bits.
    #[inline(always)]
    fn at(&self, offset: u32) -> u64 {
        let place = self.frame.wrapping_sub(self.start).wrapping_add(offset.into());
        self.words[place as usize / 8 % WINDOW_WORDS] >> (offset % 8 * 8)
    }
}
