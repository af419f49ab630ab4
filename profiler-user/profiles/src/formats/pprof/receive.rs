//! Takes in a pprof message, and stops as soon as it is damaged or past a limit.

use std::io::Read;

use anyhow::{Result, ensure};

use super::wire::{MAX_HEADER_BYTES, Message};
use crate::profile::{MAX_ROWS, MAX_TEXT_BYTES};

/// Protobuf's own limit, so no other tool reads more.
pub const MAX_PPROF_BYTES: usize = 2 << 30;
/// Of one row or string.
const MAX_FIELD_BYTES: u64 = 128 << 20;
const CHUNK_BYTES: u64 = 256 << 10;
const STRING_FIELD: u64 = 6;

/// Only each field's header is looked at, since strings usually come after the rows that use them.
pub fn receive(mut source: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::with_capacity(CHUNK_BYTES as usize);
    let (mut next_field, mut rows, mut text_bytes) = (0, 0, 0);
    while source.by_ref().take(CHUNK_BYTES).read_to_end(&mut bytes)? > 0 {
        ensure!(
            bytes.len() <= MAX_PPROF_BYTES,
            "the profile is over the limit of {} GiB, uncompressed",
            MAX_PPROF_BYTES >> 30
        );
        while next_field + MAX_HEADER_BYTES <= bytes.len() {
            let mut rest = Message::starting_at(&bytes, next_field);
            let (field, length) = rest.header()?;
            ensure!(
                length <= MAX_FIELD_BYTES,
                "offset {next_field}: the pprof data is damaged, or a row is over the limit of {} MiB",
                MAX_FIELD_BYTES >> 20
            );
            next_field = rest.offset() + length as usize;
            if field == STRING_FIELD {
                text_bytes += length as usize + size_of::<String>();
            } else {
                rows += 1;
            }
            ensure!(rows <= MAX_ROWS, "the profile is over the limit of {MAX_ROWS} rows");
            ensure!(
                text_bytes <= MAX_TEXT_BYTES,
                "its text is over the limit of {} MiB",
                MAX_TEXT_BYTES >> 20
            );
        }
    }
    Ok(bytes)
}
