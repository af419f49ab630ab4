//! The table in which the kernel counts the samples of stacks whose frames it has sent already.
//!
//! It is an array with two halves. The programs count in one, while user space empties the other.

use bytemuck::{Pod, Zeroable};

use crate::record::{Count, StackKey};

/// Each half holds at most this many keys.
pub const MAX_COUNT_KEYS: u32 = 1 << 16;

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CountSlot {
    /// A program claims a free slot by writing the key's `frames`, which is 0 until then.
    pub key: StackKey,
    pub count: Count,
}

/// The slots that a key can be in. They fill one cache line. If others have taken both, its samples go through the ring.
pub type CountBucket = [CountSlot; 2];

/// The word by which one CPU and user space agree on the half in use.
pub mod count_state {
    /// User space flips this bit.
    pub const HALF: u64 = 1;
    /// A program adds this for as long as it uses that half.
    pub const USER: u64 = 2;
}

/// `buckets` is how many each half has, which is a power of two.
#[inline(always)]
pub fn bucket_index(key: StackKey, half: u64, buckets: u32) -> u32 {
    let within_half = (key.task ^ key.frames) as u32 & buckets.wrapping_sub(1);
    within_half | (half as u32).wrapping_mul(buckets)
}
