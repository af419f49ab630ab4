//! What the server can learn of a running recording, and ask of it.

use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use profiler_profiles::Profile;
use profiler_support::sync::lock;

use super::source::SliceSource;
use crate::export::Exporter;
use crate::store::Counts;
use crate::web::{Metrics, Recorder};

/// A window may be this much later than due before the recording counts as stuck.
const OVERDUE: Duration = Duration::from_secs(60);

/// A message to the scheduler's thread.
pub enum Request {
    Capture(Capture),
    Stop,
}

/// A client that gets each slice for a while. The server sums them.
pub struct Capture {
    pub duration: Duration,
    pub reply: Sender<Arc<Profile>>,
}

pub struct Status {
    source: Arc<dyn SliceSource>,
    requests: Sender<Request>,
    interval: Duration,
    exporter: Option<Arc<Exporter>>,
    progress: Mutex<Progress>,
}

#[derive(Clone, Copy)]
struct Progress {
    windows: u64,
    last_window: Instant,
    store: Option<Counts>,
}

impl Status {
    pub fn new(
        source: Arc<dyn SliceSource>,
        requests: Sender<Request>,
        interval: Duration,
        exporter: Option<Arc<Exporter>>,
    ) -> Self {
        let progress = Mutex::new(Progress { windows: 0, last_window: Instant::now(), store: None });
        Self { source, requests, interval, exporter, progress }
    }

    /// Returns how many windows have ended.
    pub fn end_window(&self) -> u64 {
        let mut progress = lock(&self.progress);
        progress.windows += 1;
        progress.last_window = Instant::now();
        progress.windows
    }

    pub fn set_store_counts(&self, counts: Counts) {
        lock(&self.progress).store = Some(counts);
    }
}

impl Recorder for Status {
    fn health(&self) -> Result<(), String> {
        let silence = lock(&self.progress).last_window.elapsed();
        if silence > self.interval + OVERDUE {
            return Err(format!("no window for {} s", silence.as_secs()));
        }
        Ok(())
    }

    fn metrics(&self, out: &mut Metrics) {
        let Progress { windows, store, .. } = *lock(&self.progress);
        self.source.metrics(out);
        out.counter("profiler_windows_total", "Windows made.", &[], windows);
        for counts in self.exporter.iter().flat_map(|exporter| exporter.counts()) {
            counts.write_metrics(out);
        }
        if let Some(counts) = store {
            counts.write_metrics(out);
        }
    }

    fn capture(&self, duration: Duration) -> Receiver<Arc<Profile>> {
        let (reply, slices) = channel();
        self.requests.send(Request::Capture(Capture { duration, reply })).ok();
        slices
    }
}
