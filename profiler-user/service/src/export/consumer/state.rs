//! What one collector's thread keeps from one request to the next.

use std::sync::Arc;
use std::time::Duration;

use profiler_support::clock::unix_ns;
use tokio::sync::watch;

use super::breaker::CircuitBreaker;
use crate::export::collector::Collector;
use crate::export::pacer::{Pacer, Shutdown};
use crate::export::queue::Queue;
use crate::export::warnings::Warnings;

pub struct Consumer {
    /// The collector's position among those that share the queue.
    pub(super) index: usize,
    pub(super) collector: Collector,
    pub(super) queue: Arc<Queue>,
    pub(super) pacer: Pacer,
    pub(super) breaker: CircuitBreaker,
    pub(super) is_down: bool,
    warnings: Warnings,
}

impl Consumer {
    pub fn new(
        index: usize,
        collector: Collector,
        queue: Arc<Queue>,
        shutdown: watch::Receiver<Shutdown>,
    ) -> Self {
        Self {
            index,
            collector,
            queue,
            pacer: Pacer::new(shutdown),
            breaker: CircuitBreaker::default(),
            is_down: false,
            warnings: Warnings::default(),
        }
    }

    pub(super) fn has_expired(&mut self, start_ns: i64) -> bool {
        let age = Duration::from_nanos(unix_ns().saturating_sub(start_ns).max(0) as u64);
        let has_expired = self.collector.protocol.max_age().is_some_and(|max_age| age > max_age);
        if has_expired {
            self.warn("does not get the windows that are older than --pyroscope-max-age".into());
        }
        has_expired
    }

    pub(super) fn warn(&mut self, words: String) -> bool {
        self.warnings.warn(format!("{} at {} {words}", self.collector.name, self.collector.url))
    }
}
