//! Sending windows to collectors. Each collector has a thread, and they share one queue.

mod batch;
mod collector;
mod consumer;
mod counts;
mod labels;
mod otlp;
mod pacer;
mod queue;
mod series;
mod split;
#[cfg(test)]
mod tests;
mod views;
mod warnings;
mod wire;

use std::sync::{Arc, Mutex};
use std::thread::JoinHandle;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
pub use collector::{Collector, Protocol};
pub use counts::CollectorCounts;
pub use otlp::OtlpEnvironment;
use profiler_support::sync::lock;
use profiler_support::worker;
pub use queue::{SpoolFolder, SpoolSettings};
use tokio::sync::watch;
pub use wire::{Address, Credentials, TlsFiles, parse_header};

use self::consumer::Consumer;
use self::pacer::Pacer;
use self::queue::Queue;
use crate::encoded::EncodedWindow;

/// A spooled window's file name has room for this many.
const MAX_COLLECTORS: usize = 8;

pub struct Exporter {
    queue: Arc<Queue>,
    deadline: watch::Sender<Option<Instant>>,
    threads: Mutex<Vec<JoinHandle<()>>>,
}

impl Exporter {
    /// Begins with the windows that the spool holds.
    pub fn start(collectors: Vec<Collector>, spool: Option<&SpoolSettings>) -> Result<Self> {
        ensure!(collectors.len() <= MAX_COLLECTORS, "at most {MAX_COLLECTORS} collectors can be given");
        let queue = Arc::new(Queue::open(&collectors, spool)?);
        let exporter = Self { queue, deadline: watch::Sender::default(), threads: Mutex::default() };
        for (index, collector) in collectors.into_iter().enumerate() {
            let pacer = Pacer::new(exporter.deadline.subscribe());
            lock(&exporter.threads)
                .push(Consumer::new(index, collector, exporter.queue.clone(), pacer).spawn()?);
        }
        Ok(exporter)
    }

    /// Returns once the window is on disk, or else queued in memory. One without samples is left out.
    pub fn submit(&self, window: impl Into<EncodedWindow>) {
        let window = window.into();
        if window.has_samples {
            self.queue.add(window.pprof);
            self.deadline.send_modify(|_| ());
        }
    }

    /// In the order in which the collectors were given.
    pub fn counts(&self) -> Vec<CollectorCounts> {
        self.queue.counts()
    }

    /// Sends what is queued at once, for at most `limit`, and warns of all that did not arrive.
    pub fn finish(&self, limit: Duration) {
        self.stop(limit);
        self.queue.close();
        self.counts().iter().filter_map(CollectorCounts::shortfall).for_each(|line| log::warn!("{line}"));
    }

    /// Returns at once. It can bring the end of sending forward, but not put it off.
    pub fn stop_after(&self, limit: Duration) {
        let end = Instant::now() + limit;
        self.deadline.send_modify(|deadline| *deadline = Some(deadline.unwrap_or(end).min(end)));
    }

    fn stop(&self, limit: Duration) {
        self.stop_after(limit);
        let threads = std::mem::take(&mut *lock(&self.threads));
        threads.into_iter().for_each(worker::join);
    }
}

impl Drop for Exporter {
    fn drop(&mut self) {
        self.stop(Duration::ZERO);
    }
}
