//! Go's encoding of a value that changes along a function's code.

use std::ops::Range;

use gimli::{EndianSlice, LittleEndian, Reader};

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
pub fn decode(bytes: &[u8], code: Range<u64>, unit: u64) -> impl Iterator<Item = Run> {
    let mut bytes = EndianSlice::new(bytes, LittleEndian);
    let (mut start, mut value) = (code.start, -1_i32);
    let next = move || {
        let change = bytes.read_uleb128_u32().ok().filter(|&change| change != 0 || start == code.start)?;
        let length = bytes.read_uleb128_u32().ok().filter(|&length| length != 0)?;
        let end = start.checked_add(unit * u64::from(length)).filter(|&end| end <= code.end)?;
        value = value.wrapping_add((change >> 1) as i32 ^ -((change & 1) as i32));
        Some(Run { addresses: std::mem::replace(&mut start, end)..end, value })
    };
    std::iter::from_fn(next).take(MAX_RUNS).fuse()
}
