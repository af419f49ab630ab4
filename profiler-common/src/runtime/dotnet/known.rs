//! The kernel's cache of what the step has found at return addresses. Code that is never freed never changes either.

use bytemuck::{Pod, Zeroable};

use super::processor::{Processor, Shape};
use super::{Frame, Outcome};
use crate::hash::mix;
use crate::record::ImageKey;
use crate::unwind::Cursor;

/// A collision costs time, and is never wrong.
pub const KNOWN_FRAME_SLOTS: usize = 1 << 12;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct KnownFrame {
    /// Several writers share a slot without a lock.
    checksum: u64,
    /// From the method's start to the return address.
    offset: u32,
    shape: Shape,
}

impl KnownFrame {
    #[inline(always)]
    pub fn key(image: ImageKey, cursor: &Cursor) -> u64 {
        mix(image.0, cursor.ip)
    }

    /// `None` for a frame that must be looked at every time.
    #[inline(always)]
    pub fn of<P>(key: u64, frame: &Frame<P>, cursor: &Cursor) -> Option<Self> {
        if frame.outcome != Outcome::Method || frame.code.check != 0 || !cursor.is_after_call() {
            return None;
        }
        let offset = cursor.ip.wrapping_sub(frame.code.start) as u32;
        let known = Self { checksum: 0, offset, shape: frame.shape };
        Some(Self { checksum: known.checksum_for(key), ..known })
    }

    /// Begins the frame if this is about it, and returns whether it is.
    #[inline(always)]
    pub fn recall<P: Processor>(&self, key: u64, frame: &mut Frame<P>, cursor: &Cursor) -> bool {
        let is_it = cursor.is_after_call() && self.checksum == self.checksum_for(key);
        if is_it {
            frame.begin_with(cursor.ip.wrapping_sub(self.offset.into()), self.shape);
        }
        is_it
    }

    #[inline(always)]
    fn checksum_for(&self, key: u64) -> u64 {
        let pair = |high: u32, low: u32| u64::from(high) << 32 | u64::from(low);
        mix(mix(key, pair(self.offset, self.shape.base)), pair(self.shape.size, self.shape.fp_below))
    }
}
