//! UTF-16, as PowerShell saves it, turned into UTF-8 on the way.

use std::io::{self, Cursor, Read};

const CHUNK_BYTES: u64 = 64 << 10;

type Unit = fn([u8; 2]) -> u16;

/// How to read a file's units, if it is UTF-16 with or without a byte order mark.
pub fn byte_order(head: &[u8]) -> Option<Unit> {
    match head {
        [0xff, 0xfe, ..] | [1..=0xff, 0, 1..=0xff, 0, 1..=0xff, 0, ..] => Some(u16::from_le_bytes),
        [0xfe, 0xff, ..] | [0, 1..=0xff, 0, 1..=0xff, 0, 1..=0xff, ..] => Some(u16::from_be_bytes),
        _ => None,
    }
}

pub struct Utf16<R> {
    source: R,
    unit: Unit,
    undecoded: Vec<u8>,
    decoded: Cursor<String>,
}

impl<R: Read> Utf16<R> {
    pub fn new(source: R, unit: Unit) -> Self {
        Self { source, unit, undecoded: Vec::new(), decoded: Cursor::default() }
    }
}

impl<R: Read> Read for Utf16<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.decoded.position() == self.decoded.get_ref().len() as u64 {
            let wanted = CHUNK_BYTES - self.undecoded.len() as u64;
            self.source.by_ref().take(wanted).read_to_end(&mut self.undecoded)?;
            let units = self.undecoded.as_chunks().0.iter().copied().map(self.unit);
            // It stops at half a character, whose other half may come with the next chunk.
            let text: String = char::decode_utf16(units).map_while(Result::ok).collect();
            if text.is_empty() && !self.undecoded.is_empty() {
                return Err(io::Error::other("the UTF-16 text is damaged or cut short"));
            }
            self.undecoded.drain(..2 * text.encode_utf16().count());
            self.decoded = Cursor::new(text);
        }
        self.decoded.read(buffer)
    }
}
