//! Go's encoding of a value that changes along a function's code.

use std::ops::Range;

/// Code beyond this many runs has no value.
const MAX_RUNS: usize = 1 << 20;

/// Instructions that share one value.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Run {
    pub addresses: Range<u64>,
    pub value: i32,
}

/// Decodes pairs of a change in value and a length, in units of that many bytes. The runs are adjacent, not
/// empty, and within `code`.
pub fn decode(mut bytes: &[u8], code: Range<u64>, unit: u64) -> impl Iterator<Item = Run> {
    let (mut start, mut value) = (code.start, -1_i32);
    let next = move || {
        let change = varint(&mut bytes).filter(|&change| change != 0 || start == code.start)?;
        let length = varint(&mut bytes).filter(|&length| length != 0)?;
        let end = start.checked_add(unit * u64::from(length)).filter(|&end| end <= code.end)?;
        value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
        Some(Run { addresses: std::mem::replace(&mut start, end)..end, value })
    };
    std::iter::from_fn(next).take(MAX_RUNS).fuse()
}

fn varint(bytes: &mut &[u8]) -> Option<u32> {
    let mut value = 0;
    for shift in (0..u32::BITS).step_by(7) {
        let byte = *bytes.split_off_first()?;
        value |= u32::from(byte & 0x7f) << shift;
        if byte < 0x80 {
            return Some(value);
        }
    }
    None
}
