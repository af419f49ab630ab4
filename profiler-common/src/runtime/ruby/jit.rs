//! Getting through the native frame of code that YJIT has generated.
//!
//! That code keeps Ruby's own control frames, and it jumps from method to method. So however many methods it runs, it
//! has one native frame, and the interpreter's binary has called it.

use bytemuck::{Pod, Zeroable};

use crate::runtime::{Memory, SampledThread};
use crate::unwind::{Cursor, Machine};

/// On x86-64 the frame has three saved registers, and up to ten more while a stub calls the compiler.
const MAX_FRAME_WORDS: u64 = 16;

/// The addresses at which a process has the code of the interpreter's binary.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Caller {
    pub start: u64,
    pub bytes: u64,
}

impl Caller {
    /// The caller of the cursor's frame. `None` for any other generated code, such as a closure of libffi's.
    #[inline(always)]
    pub fn find<M: Machine>(
        &self,
        memory: &impl Memory,
        thread: &(impl SampledThread + ?Sized),
        cursor: &Cursor,
    ) -> Option<Cursor> {
        if M::HAS_LINK_REGISTER {
            self.by_frame_record(thread, cursor)
        } else {
            self.by_search::<M>(memory, thread, cursor)
        }
    }

    #[inline(always)]
    fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.bytes
    }

    /// On arm64 the code keeps the frame pointer.
    #[inline(always)]
    fn by_frame_record(&self, thread: &(impl SampledThread + ?Sized), cursor: &Cursor) -> Option<Cursor> {
        let ip = thread.plain_address(thread.word(cursor.fp, 8));
        (cursor.is_near(cursor.fp) && self.holds(ip))
            .then(|| cursor.above_record(ip, thread.word(cursor.fp, 0)))
    }

    /// Only pushed registers lie below the return address, so no stale one can be found first.
    #[inline(always)]
    fn by_search<M: Machine>(
        &self,
        memory: &impl Memory,
        thread: &(impl SampledThread + ?Sized),
        cursor: &Cursor,
    ) -> Option<Cursor> {
        for index in 0..MAX_FRAME_WORDS {
            let at = cursor.sp.wrapping_add(8 * index);
            let ip = thread.word(at, 0);
            if self.holds(ip) && self.follows_call::<M>(memory, ip) {
                // With `--yjit-perf`, it has a frame pointer of its own.
                let fp = if cursor.fp == at.wrapping_sub(8) { thread.word(cursor.fp, 0) } else { cursor.fp };
                return Some(Cursor::caller(ip, at.wrapping_add(8), fp));
            }
        }
        None
    }

    /// A saved register may hold the address of a function. The code cannot be read once the process has ended.
    #[inline(always)]
    fn follows_call<M: Machine>(&self, memory: &impl Memory, address: u64) -> bool {
        let code = memory.word(address.wrapping_sub(8), 0);
        code == 0 || M::ends_with_call(code)
    }
}
