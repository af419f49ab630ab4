//! The file that all threads write to.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

use profiler_profiles::formats::spall::stream_header;
use profiler_support::sync::lock;

use super::clock::Clock;

/// One Spall file. Clones share it, so that each thread can have a [`Buffer`](super::Buffer) of its own.
#[derive(Clone)]
pub struct Context {
    sink: Arc<Mutex<Sink>>,
    clock: Clock,
    timestamp_scale: f64,
}

pub(super) struct Sink {
    out: Box<dyn Write + Send>,
    /// The first write that failed. It may have written half a buffer, so nothing is written after it.
    pub failure: Option<io::Error>,
}

impl Context {
    /// Creates a file with spans on [`Clock::Monotonic`], the clock of the profiler's samples.
    pub fn create(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::new(File::create(path)?, Clock::Monotonic, None)
    }

    /// Writes to `out`. `timestamp_scale` is the nanoseconds in one tick of the timestamps, and must be above
    /// zero. With `None` it is calibrated for `clock`, which takes 20 ms for [`Clock::Cycles`].
    pub fn new(
        mut out: impl Write + Send + 'static,
        clock: Clock,
        timestamp_scale: Option<f64>,
    ) -> io::Result<Self> {
        let timestamp_scale = timestamp_scale.unwrap_or_else(|| clock.calibrate());
        if !(timestamp_scale.is_finite() && timestamp_scale > 0.0) {
            let message = format!("a timestamp scale must be above zero, not {timestamp_scale}");
            return Err(io::Error::new(io::ErrorKind::InvalidInput, message));
        }
        // A process's first reading of the monotonic clock opens a file, which must not fall inside a span.
        clock.now();
        out.write_all(&stream_header(timestamp_scale))?;
        let sink = Arc::new(Mutex::new(Sink { out: Box::new(out), failure: None }));
        Ok(Self { sink, clock, timestamp_scale })
    }

    /// The nanoseconds in one tick.
    pub fn timestamp_scale(&self) -> f64 {
        self.timestamp_scale
    }

    /// The present time in ticks, for [`Buffer::begin_at`](super::Buffer::begin_at) and [`Buffer::end_at`](super::Buffer::end_at).
    #[inline]
    pub fn now(&self) -> u64 {
        self.clock.now()
    }

    /// Does `work` unless an earlier one has failed.
    pub(super) fn attempt(
        &self,
        work: impl FnOnce(&mut dyn Write) -> io::Result<()>,
    ) -> MutexGuard<'_, Sink> {
        let mut sink = lock(&self.sink);
        if sink.failure.is_none() {
            sink.failure = work(&mut sink.out).err();
        }
        sink
    }
}

impl std::fmt::Debug for Context {
    fn fmt(&self, out: &mut std::fmt::Formatter) -> std::fmt::Result {
        let mut fields = out.debug_struct("Context");
        fields
            .field("clock", &self.clock)
            .field("timestamp_scale", &self.timestamp_scale)
            .finish_non_exhaustive()
    }
}
