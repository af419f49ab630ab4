//! Decompresses within bounds.

use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::MultiGzDecoder;

/// Up to this size anything goes. Beyond it, a stream that grows by more than `MAX_RATIO` is a bomb.
const FREE_BYTES: u64 = 256 << 20;
pub const MAX_RATIO: u64 = 250;

pub fn is_gzip(head: &[u8]) -> bool {
    head.starts_with(&[0x1f, 0x8b])
}

pub struct Gunzip<R> {
    decoder: MultiGzDecoder<Counted<R>>,
    produced: u64,
    max_ratio: u64,
}

impl<R: Read> Gunzip<R> {
    pub fn new(source: R, max_ratio: u64) -> Self {
        let source = Counted { source: BufReader::with_capacity(32 << 10, source), offset: 0 };
        Self { decoder: MultiGzDecoder::new(source), produced: 0, max_ratio }
    }
}

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let outcome = self.decoder.read(buffer);
        let offset = self.decoder.get_ref().offset;
        let length = outcome.map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => {
                io::Error::other(format!("the gzip data is cut short at offset {offset}"))
            }
            io::ErrorKind::InvalidInput | io::ErrorKind::InvalidData => {
                io::Error::other(format!("the gzip data is damaged at or before offset {offset}"))
            }
            _ => cause,
        })?;
        self.produced += length as u64;
        if self.produced > FREE_BYTES.max(offset.saturating_mul(self.max_ratio)) {
            return Err(io::Error::other(format!(
                "the gzip data grows past the limit of {} MiB and {MAX_RATIO} times its size",
                FREE_BYTES >> 20
            )));
        }
        Ok(length)
    }
}

struct Counted<R> {
    source: BufReader<R>,
    offset: u64,
}

impl<R: Read> Read for Counted<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.source.read(buffer).inspect(|&length| self.offset += length as u64)
    }
}

impl<R: Read> BufRead for Counted<R> {
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        self.source.fill_buf()
    }

    fn consume(&mut self, length: usize) {
        self.offset += length as u64;
        self.source.consume(length);
    }
}
