//! The frames of generated code that one stack has had so far.

use bytemuck::{Pod, Zeroable};

use super::{CodeId, RuntimeFrame};
use crate::hash::GOLDEN_RATIO;
use crate::unwind::{Cursor, Stop};

const SLOTS: usize = 8;

/// Where every frame with one return address keeps its caller's frame pointer and return address.
#[derive(Clone, Copy)]
pub enum FrameRecord {
    AtFramePointer,
    /// At the top of a frame that has the same size each time.
    AtTop,
}

impl FrameRecord {
    /// 0 if the size is not needed.
    #[inline(always)]
    pub fn frame_bytes(self, frame: &Cursor, caller: &Cursor) -> u32 {
        match self {
            Self::AtFramePointer => 0,
            Self::AtTop => caller.sp.wrapping_sub(frame.sp) as u32,
        }
    }
}

/// A deep stack is mostly a few calls that repeat. A frame keeps its code alive, so within one stack a return address
/// is enough to know that code by.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct RepeatedFrames([RepeatedFrame; SLOTS]);

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct RepeatedFrame {
    return_address: u64,
    pub code: CodeId,
    pub position: i32,
    /// 0 for [`FrameRecord::AtFramePointer`].
    bytes: u32,
}

impl RepeatedFrames {
    #[inline(always)]
    pub fn clear(&mut self) {
        self.0.iter_mut().for_each(|frame| frame.return_address = 0);
    }

    #[inline(always)]
    pub fn get(&self, cursor: &Cursor) -> Option<RepeatedFrame> {
        let frame = self.0[slot(cursor)];
        (frame.return_address == cursor.ip && cursor.is_waiting_on_stack()).then_some(frame)
    }

    /// Takes what a runtime has made of the cursor's frame, and its [`FrameRecord::frame_bytes`].
    #[inline(always)]
    pub fn insert(
        &mut self,
        cursor: &Cursor,
        &RuntimeFrame { code, position, .. }: &RuntimeFrame,
        bytes: u32,
    ) {
        if cursor.is_waiting_on_stack() {
            self.0[slot(cursor)] = RepeatedFrame { return_address: cursor.ip, code, position, bytes };
        }
    }
}

#[inline(always)]
fn slot(cursor: &Cursor) -> usize {
    (cursor.ip.wrapping_mul(GOLDEN_RATIO) >> 32) as usize % SLOTS
}

impl RepeatedFrame {
    /// `read` gives the frame pointer and the plain return address that are saved at an address.
    #[inline(always)]
    pub fn caller(
        &self,
        cursor: &Cursor,
        read: impl FnOnce(u64) -> Result<[u64; 2], Stop>,
    ) -> Result<Cursor, Stop> {
        let top = cursor.sp.wrapping_add(self.bytes.into());
        let record = if self.bytes == 0 { cursor.fp } else { top.wrapping_sub(16) };
        if !cursor.is_near(record) {
            return Err(Stop::NoRule);
        }
        let [fp, ip] = read(record)?;
        Ok(if self.bytes == 0 { cursor.above_record(ip, fp) } else { Cursor::caller(ip, top, fp) })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_second_frame_at_a_return_address_is_left_as_the_first_was() {
        let (unwound, caller) = (RuntimeFrame::unwound(CodeId(7), 3, 0), Cursor::caller(0x9000, 0x130, 0));
        let (first, second) = (Cursor::caller(0x5000, 0x100, 0x110), Cursor::caller(0x5000, 0x200, 0x240));
        for (record, top) in [(FrameRecord::AtTop, 0x230), (FrameRecord::AtFramePointer, 0x250)] {
            let mut frames = RepeatedFrames::zeroed();
            frames.insert(&first, &unwound, record.frame_bytes(&first, &caller));
            let frame = frames.get(&second).unwrap();
            let caller = frame.caller(&second, |at| Ok([at, 0x6000])).unwrap();
            assert_eq!((frame.code, frame.position), (CodeId(7), 3));
            assert_eq!((caller.ip, caller.sp, caller.fp), (0x6000, top, top - 16));
            assert!(frames.get(&Cursor::off_stack(0x5000, 0x200, 0, 0)).is_none());
            assert!(frames.get(&Cursor::caller(0x5001, 0x200, 0)).is_none());
            frames.clear();
            assert!(frames.get(&second).is_none());
        }
    }
}
