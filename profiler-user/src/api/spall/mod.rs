//! Spans that a program writes about itself, as a [Spall](https://gravitymoth.com/spall/) timeline.
//!
//! ```
//! use profiler::spall::Context;
//!
//! # let folder = tempfile::tempdir()?;
//! # let path = folder.path().join("own.spall");
//! let context = Context::create(&path)?;
//! let buffer = context.buffer();
//! buffer.name_thread("main");
//! {
//!     let _request = buffer.span("request");
//!     let _query = buffer.span_with("query", "table=users");
//! }
//! buffer.flush()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod buffer;
mod clock;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;
use std::sync::{Arc, Mutex, MutexGuard};

pub use buffer::{Buffer, Span};
pub use clock::Clock;
use profiler_profiles::formats::spall::stream_header;
use profiler_support::sync::lock;

/// One Spall file. Clones share it, so that each thread can have a [`Buffer`] of its own.
#[derive(Clone)]
pub struct Context {
    sink: Arc<Mutex<Sink>>,
    clock: Clock,
    timestamp_scale: f64,
}

struct Sink {
    out: Box<dyn Write + Send>,
    /// The first. Half a buffer may have been written, so nothing is after it.
    failure: Option<io::Error>,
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

    /// The present time in ticks, for [`Buffer::begin_at`] and [`Buffer::end_at`].
    #[inline]
    pub fn now(&self) -> u64 {
        self.clock.now()
    }

    /// A buffer of 64 KiB for the calling thread. A thread must have only one at a time.
    pub fn buffer(&self) -> Buffer {
        let tid = rustix::thread::gettid().as_raw_nonzero().get() as u32;
        self.buffer_for(std::process::id(), tid, 64 << 10)
    }

    /// A buffer for the lane with these ids, which need not be real ones. Its size is kept between 1 KiB and
    /// 1 MiB, since the viewer needs a whole buffer at once.
    pub fn buffer_for(&self, pid: u32, tid: u32, bytes: usize) -> Buffer {
        Buffer::new(self.clone(), pid, tid, bytes.clamp(1 << 10, 1 << 20))
    }

    /// Does `work` unless an earlier one has failed.
    fn attempt(&self, work: impl FnOnce(&mut dyn Write) -> io::Result<()>) -> MutexGuard<'_, Sink> {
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
