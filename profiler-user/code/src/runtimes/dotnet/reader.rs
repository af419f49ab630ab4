//! Bytes from a process or a file, and the three encodings of small numbers that .NET has.

use profiler_common::runtime::Memory;

/// No signature, list of lines or other single piece is larger.
const MAX_PIECE_BYTES: u32 = 1 << 20;
/// A longer name is cut.
pub const MAX_TEXT_BYTES: u32 = 512;
const PAGE_BYTES: u64 = 4096;

/// A file's content, by its offsets.
pub struct Content(pub Vec<u8>);

impl Memory for Content {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        let bytes = self.0.get(at as usize..).and_then(|rest| rest.get(..into.len()));
        bytes.map(|bytes| into.copy_from_slice(bytes)).is_some()
    }
}

pub fn read_bytes(memory: &dyn Memory, at: u64, length: u32) -> Option<Vec<u8>> {
    if length > MAX_PIECE_BYTES {
        return None;
    }
    let mut bytes = vec![0; length as usize];
    memory.read(at, &mut bytes).then_some(bytes)
}

/// For something of an unknown length: the next page need not be there, if it ends before that.
pub fn read_at_most(memory: &dyn Memory, at: u64, length: u32) -> Option<Vec<u8>> {
    let to_next_page = (PAGE_BYTES - at % PAGE_BYTES) as u32;
    read_bytes(memory, at, length).or_else(|| read_bytes(memory, at, length.min(to_next_page)))
}

/// Up to the first zero byte.
pub fn text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes.split(|&byte| byte == 0).next().unwrap_or_default()).into_owned()
}

/// Reads the compressed integers of ECMA-335.
pub struct Blob<'a>(pub &'a [u8]);

impl Blob<'_> {
    pub fn byte(&mut self) -> Option<u8> {
        self.0.split_off_first().copied()
    }

    pub fn unsigned(&mut self) -> Option<u32> {
        self.with_width().map(|(value, _)| value)
    }

    /// The sign is in the lowest bit.
    pub fn signed(&mut self) -> Option<i32> {
        let (value, bits) = self.with_width()?;
        Some((value >> 1) as i32 - ((value as i32 & 1) << (bits - 1)))
    }

    fn with_width(&mut self) -> Option<(u32, u32)> {
        let (bytes, bits) = match self.0.first()?.leading_ones() {
            0 => (1, 7),
            1 => (2, 14),
            2 => (4, 29),
            _ => return None,
        };
        let value = self.0.split_off(..bytes)?.iter().fold(0, |value, &byte| value << 8 | u32::from(byte));
        Some((value & ((1 << bits) - 1), bits))
    }
}

/// Reads the runtime's debug information. Each nibble has three bits of a number, and a fourth if more follow.
pub struct Nibbles<'a> {
    bytes: &'a [u8],
    next: usize,
}

impl<'a> Nibbles<'a> {
    pub fn new(bytes: &'a [u8]) -> Self {
        Self { bytes, next: 0 }
    }

    pub fn number(&mut self) -> Option<u32> {
        let mut value = 0;
        loop {
            let nibble = self.bytes.get(self.next / 2)? >> (4 * (self.next % 2));
            self.next += 1;
            value = value << 3 | u32::from(nibble & 7);
            if nibble & 8 == 0 {
                return Some(value);
            }
        }
    }

    pub fn bytes_read(&self) -> usize {
        self.next.div_ceil(2)
    }
}

/// A number in a ReadyToRun image, and the address after it. Its lowest bits that are set count its further bytes.
pub fn native_number(memory: &dyn Memory, at: u64) -> Option<(u32, u64)> {
    let bytes = read_at_most(memory, at, 5)?;
    let length = bytes.first()?.trailing_ones() as usize + 1;
    let value = bytes.get(..length)?.iter().rfold(0, |value, &byte| value << 8 | u64::from(byte));
    Some(((value >> if length == 5 { 8 } else { length }) as u32, at.wrapping_add(length as u64)))
}
