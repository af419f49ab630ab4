//! Decompresses within bounds.

use std::io::{self, BufReader, Read, Take};

use flate2::bufread::MultiGzDecoder;

/// Up to this size anything goes. Beyond it, a stream that grows by more than `MAX_GZIP_RATIO` is a bomb.
const FREE_BYTES: u64 = 256 << 20;
pub const MAX_GZIP_RATIO: u64 = 250;

pub fn is_gzip(head: &[u8]) -> bool {
    head.starts_with(&[0x1f, 0x8b])
}

pub struct Gunzip<R> {
    /// The `Take` is there to count the compressed bytes, down from `u64::MAX`.
    decoder: MultiGzDecoder<Take<BufReader<R>>>,
    produced: u64,
    max_ratio: u64,
}

impl<R: Read> Gunzip<R> {
    pub fn new(source: R, max_ratio: u64) -> Self {
        let source = BufReader::with_capacity(32 << 10, source).take(u64::MAX);
        Self { decoder: MultiGzDecoder::new(source), produced: 0, max_ratio }
    }
}

impl<R: Read> Read for Gunzip<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let outcome = self.decoder.read(buffer);
        let offset = u64::MAX - self.decoder.get_ref().limit();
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
                "the gzip data grows past the limit of {} MiB and {MAX_GZIP_RATIO} times its size",
                FREE_BYTES >> 20
            )));
        }
        Ok(length)
    }
}
