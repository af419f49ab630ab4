//! The words around a frame pointer. Every tier keeps one.

use bytemuck::{Pod, Zeroable};

use super::heap::is_object;
use super::layout::Layout;
use crate::runtime::{Memory, SampledThread};
use crate::unwind::{Cursor, Machine, arm64, x86_64};

/// In words below the frame pointer. A JavaScript frame has its context where others have a marker.
pub const MARKER: u64 = 1;
pub const CLOSURE: u64 = 2;
pub const BYTECODE: u64 = 4;
pub const BYTECODE_OFFSET: u64 = 5;
const SLOTS: u64 = 6;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Frame {
    /// The slots, the caller's frame pointer and the return address.
    words: [u64; SLOTS as usize + 2],
    /// How many slots lie above the stack pointer. The others are left over from earlier calls.
    pushed: u64,
}

impl Frame {
    /// Returns false if the frame pointer leads nowhere.
    #[inline(always)]
    pub fn read(&mut self, thread: &(impl SampledThread + ?Sized), cursor: &Cursor) -> bool {
        self.pushed = cursor.fp.wrapping_sub(cursor.sp) / 8;
        cursor.is_near(cursor.fp)
            && thread.read(cursor.fp.wrapping_sub(8 * SLOTS), bytemuck::bytes_of_mut(&mut self.words))
    }

    /// 0 if the frame does not reach that far.
    #[inline(always)]
    pub fn slot(&self, slot: u64) -> u64 {
        if slot <= self.pushed { self.words[SLOTS.wrapping_sub(slot) as usize % self.words.len()] } else { 0 }
    }

    /// Whether it is too small to have made a call, as in a prologue or an epilogue.
    #[inline(always)]
    pub fn is_half_built(&self) -> bool {
        self.pushed < CLOSURE
    }

    #[inline(always)]
    pub fn caller(&self, thread: &(impl SampledThread + ?Sized), cursor: &Cursor) -> Cursor {
        let [.., fp, return_address] = self.words;
        cursor.above_record(thread.plain_address(return_address), fp)
    }

    /// The caller, if the code at the cursor has no frame, so that this one is the caller's. Its `ip` is 0 if there is no
    /// return address where a call leaves it.
    #[inline(always)]
    pub fn frameless_caller(
        &self,
        layout: &Layout,
        memory: &(impl Memory + ?Sized),
        thread: &(impl SampledThread + ?Sized),
        cursor: &Cursor,
    ) -> Cursor {
        if layout.is_arm64 != 0 {
            let link = thread.plain_address(thread.register(arm64::LINK as u8));
            let is_new = cursor.is_sampled() && link != self.caller(thread, cursor).ip;
            return Cursor::caller(if is_new { link } else { 0 }, cursor.sp, cursor.fp);
        }
        let mut sp = cursor.sp;
        // A prologue saves the frame pointer one instruction before it sets it.
        if thread.word(sp, 0) == cursor.fp {
            sp = sp.wrapping_add(8);
        }
        let ip = thread.word(sp, 0);
        let is_tagged = is_object(ip) && is_object(memory.word(ip.wrapping_sub(1), 0));
        let is_return_address =
            !is_tagged && x86_64::Registers::ends_with_call(memory.word(ip.wrapping_sub(8), 0));
        Cursor::caller(if is_return_address { ip } else { 0 }, sp.wrapping_add(8), cursor.fp)
    }
}
