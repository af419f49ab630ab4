//! The 64-bit hash behind stack ids and file keys.

/// 2^64 divided by the golden ratio. The high bits of a product with it depend on all bits of the other factor.
pub const GOLDEN_RATIO: u64 = 0x9e37_79b9_7f4a_7c15;

/// Adds one word to a hash. For a given hash every word gives another result, and the other way round. The two are
/// combined by XOR first, so `hash` must be a constant or a hash, and never more data.
#[inline(always)]
pub const fn mix(hash: u64, word: u64) -> u64 {
    let once = (hash ^ word).wrapping_mul(GOLDEN_RATIO);
    let twice = (once ^ once >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93);
    twice ^ twice >> 29
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use super::*;

    #[test]
    fn stacks_of_the_same_two_frames_in_any_order_differ() {
        let stack_id =
            |path: u32| (0..18).fold(1, |hash, bit| mix(hash, 0x1000 + u64::from(path >> bit & 1) * 64));
        assert_eq!((0..1 << 18).map(stack_id).collect::<HashSet<_>>().len(), 1 << 18);
    }
}
