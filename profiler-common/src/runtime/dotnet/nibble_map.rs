//! A code heap's map of where its methods start.
//!
//! Each nibble stands for 32 bytes, the highest nibble of a 32-bit unit first. It is 0 if no method starts there, and
//! otherwise says at which multiple of four bytes one does. From .NET 10 on, a unit that lies wholly inside a method
//! holds that method's offset instead.

const NIBBLE_BYTES: u64 = 32;
pub const UNIT_BYTES: u64 = 8 * NIBBLE_BYTES;

/// The last start at or before an offset that the offset's own unit tells of.
#[inline(always)]
pub fn start_in_unit(unit: u32, offset: u64) -> Option<u64> {
    const FIRST_POINTER: u32 = 9;
    if unit & 15 >= FIRST_POINTER {
        return Some(u64::from(unit & !15) + 4 * u64::from((unit & 15) - FIRST_POINTER));
    }
    let mut index = offset / NIBBLE_BYTES;
    let mut nibbles = u64::from(unit) >> (28 - 4 * (index % 8));
    if nibbles & 15 > offset % NIBBLE_BYTES / 4 + 1 {
        nibbles &= !15;
    }
    if nibbles == 0 {
        return None;
    }
    // BPF has no instruction that counts trailing zeros.
    for skipped in [4, 2, 1] {
        if nibbles & ((1 << (4 * skipped)) - 1) == 0 {
            (nibbles, index) = (nibbles >> (4 * skipped), index.wrapping_sub(skipped));
        }
    }
    Some(index.wrapping_mul(NIBBLE_BYTES).wrapping_add(4 * (nibbles & 15)).wrapping_sub(4))
}
