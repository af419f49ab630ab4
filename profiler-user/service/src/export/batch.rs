//! The requests of a window that go out together.
//!
//! Pyroscope takes one service in a request, and may answer only after half a second. One request at a time
//! would then never keep up with a host that runs dozens. Elsewhere it is better, since the spool notes only
//! the first request that lacks an answer, and the next run would repeat those that overtook it.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::Duration;

use super::collector::Protocol;
use super::split::WindowParts;

const MAX_REQUESTS: usize = 16;
/// With one more part of `Push`, this is still below Pyroscope's burst. OTLP's parts are larger, so go alone.
const FULL_BYTES: usize = 512 << 10;
/// Requests go one at a time until the answers for a window have taken this share of its length.
const SLOW_SHARE: u32 = 8;
const NEVER_SLOW: Duration = Duration::from_millis(400);

pub struct Request {
    pub first_row: usize,
    pub message: Vec<u8>,
}

#[derive(Default)]
pub struct Batch {
    /// Those that lack a final answer.
    pub requests: Vec<Request>,
    pub end_row: usize,
    /// Of all its parts, before compression.
    pub bytes: usize,
}

pub struct Batches {
    pub parts: WindowParts,
    /// Tells this window from all others.
    seed: u64,
    /// What is left of the time for single requests.
    sequential_time: Duration,
}

impl Batches {
    pub fn new(parts: WindowParts, seed: u64, length: Duration) -> Self {
        Self { parts, seed, sequential_time: (length / SLOW_SHARE).max(NEVER_SLOW) }
    }

    pub fn was_accepted_after(&mut self, time: Duration) {
        self.sequential_time = self.sequential_time.saturating_sub(time);
    }

    pub fn next(&mut self, protocol: &Protocol) -> Option<Batch> {
        let width = if self.sequential_time.is_zero() { MAX_REQUESTS } else { 1 };
        let mut batch = Batch::default();
        while batch.requests.len() < width
            && batch.bytes < FULL_BYTES
            && let Some(part) = self.parts.next()
        {
            let (first_row, mut id) = (part.rows.start, DefaultHasher::new());
            (self.seed, &part.rows).hash(&mut id);
            (batch.end_row, batch.bytes) = (part.rows.end, batch.bytes + part.bytes);
            batch.requests.push(Request { first_row, message: protocol.encode(part, id.finish()) });
        }
        Some(batch).filter(|batch| !batch.requests.is_empty())
    }
}
