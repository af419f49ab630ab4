//! Sends a batch until each of its requests has a final answer.

use std::ops::ControlFlow::{self, Break, Continue};
use std::sync::Arc;
use std::time::{Duration, Instant};

use profiler_support::clock::unix_ns;

use super::breaker::{CircuitBreaker, Decision};
use crate::export::batch::{Batch, Batches};
use crate::export::collector::Collector;
use crate::export::counts::Outcome;
use crate::export::pacer::Pacer;
use crate::export::queue::Queue;
use crate::export::warnings::Warnings;
use crate::export::wire::Verdict;

/// At the end of a run, when the spool will keep the window.
const HURRIED_TRIES: u32 = 3;

/// What one collector's thread keeps from one request to the next.
pub struct Consumer {
    /// The collector's position among those that share the queue.
    pub(super) index: usize,
    pub(super) collector: Collector,
    pub(super) queue: Arc<Queue>,
    pub(super) pacer: Pacer,
    pub(super) breaker: CircuitBreaker,
    is_down: bool,
    warnings: Warnings,
}

/// A window on its way.
pub struct Delivery {
    pub number: u64,
    pub start_ns: i64,
    pub batches: Batches,
    pub outcome: Outcome,
}

/// How an attempt to send a window has ended.
pub enum Attempt {
    Settled(Outcome),
    /// It stays in the queue while later windows are tried.
    SetAside,
}

/// What the tries of one batch have shown.
#[derive(Default)]
struct Tries {
    is_retry: bool,
    /// Those in a row that failed although an empty request then passed.
    suspect: u32,
    /// The wait that the server has asked for in the last one.
    asked: Duration,
}

impl Consumer {
    pub fn new(index: usize, collector: Collector, queue: Arc<Queue>, pacer: Pacer) -> Self {
        let (breaker, warnings) = (CircuitBreaker::default(), Warnings::default());
        Self { index, collector, queue, pacer, breaker, is_down: false, warnings }
    }

    /// `Break` ends the window's attempt, and `None` gives up for this run.
    pub(super) async fn send_batch(
        &mut self,
        batch: &mut Batch,
        delivery: &mut Delivery,
    ) -> Option<ControlFlow<Attempt>> {
        let mut tries = Tries { is_retry: self.breaker.was_set_aside(delivery.number), ..Tries::default() };
        let mut hurried = 0;
        loop {
            self.pacer.wait().await?;
            if !self.queue.holds(delivery.number) {
                return Some(Break(Attempt::Settled(Outcome::Full)));
            } else if self.has_expired(delivery.start_ns) {
                return Some(Break(Attempt::Settled(Outcome::Expired)));
            }
            let mut decision = None;
            if !self.breaker.wants_probe() || self.probe(&mut tries).await {
                decision = self.try_batch(batch, delivery, &mut tries).await;
            }
            let Some(first) = batch.requests.first() else { return Some(Continue(())) };
            self.queue.advance(self.index, delivery.number, first.first_row as u32);
            self.pacer.back_off(std::mem::take(&mut tries.asked));
            if decision == Some(Decision::SetAside) {
                self.pacer.wait().await?;
                return Some(Break(Attempt::SetAside));
            }
            hurried += u32::from(self.pacer.deadline.borrow().is_some());
            // Nothing is lost by leaving it to the next run.
            if hurried >= HURRIED_TRIES && self.queue.is_durable() {
                return None;
            }
        }
    }

    /// Leaves in the batch what must be sent again. There is a decision if that failed and an empty request passed.
    async fn try_batch(
        &mut self,
        batch: &mut Batch,
        delivery: &mut Delivery,
        tries: &mut Tries,
    ) -> Option<Decision> {
        if std::mem::replace(&mut tries.is_retry, true) {
            self.queue.update_counts(self.index, |counts| counts.retries += batch.requests.len() as u64);
        }
        let sent = Instant::now();
        let verdicts = self.collector.transport.send(batch.requests.iter().map(|it| &*it.message)).await;
        if verdicts.iter().all(|verdict| matches!(verdict, Verdict::Accepted { .. })) {
            delivery.batches.was_accepted_after(sent.elapsed());
        }
        let needs_probe = verdicts.iter().any(|it| matches!(it, Verdict::Blocked(_) | Verdict::Doubtful(_)));
        let mut decision = None;
        if needs_probe && self.probe(tries).await {
            tries.suspect += 1;
            decision = Some(self.breaker.decide(delivery.number, tries.suspect));
        } else {
            tries.suspect = 0;
        }
        for (request, verdict) in std::mem::take(&mut batch.requests).into_iter().zip(verdicts) {
            match verdict {
                Verdict::Accepted { warning } => self.accepted(delivery.number, warning),
                Verdict::Refused(words) => self.refused(delivery, &words),
                Verdict::Doubtful(words) if decision.is_some() => self.refused(delivery, &words),
                Verdict::Blocked(words) if decision == Some(Decision::GiveUp) => {
                    self.refused(delivery, &words)
                }
                failure => {
                    self.failed(failure, tries);
                    batch.requests.push(request);
                }
            }
        }
        decision
    }

    /// Sends an empty request, and returns whether it passed.
    async fn probe(&mut self, tries: &mut Tries) -> bool {
        match self.collector.transport.send([&[][..]].into_iter()).await.remove(0) {
            // Pyroscope refuses a request without profiles, but only once the URL and the credentials are right.
            Verdict::Accepted { .. } | Verdict::Refused(_) => {
                self.breaker.probe_passed();
                true
            }
            failure => {
                self.breaker.probe_failed();
                self.failed(failure, tries);
                false
            }
        }
    }

    fn accepted(&mut self, window: u64, warning: Option<String>) {
        self.breaker.accepted(window);
        self.queue.update_counts(self.index, |counts| counts.last_success_ns = Some(unix_ns()));
        if std::mem::take(&mut self.is_down) {
            log::warn!("{} at {} works again", self.collector.name, self.collector.url);
        }
        if let Some(words) = warning {
            self.warn(format!("says: {words}"));
        }
    }

    fn refused(&mut self, delivery: &mut Delivery, words: &str) {
        self.warn(format!("refused a window: {words}"));
        delivery.outcome = Outcome::Refused;
    }

    fn failed(&mut self, failure: Verdict, tries: &mut Tries) {
        let line = match failure {
            Verdict::Retry { words, after } => {
                tries.asked = tries.asked.max(after.unwrap_or_default());
                format!("failed, and will be tried again: {words}")
            }
            Verdict::Blocked(words) | Verdict::Doubtful(words) => {
                format!("did not take a request, so its windows are held: {words}")
            }
            Verdict::Accepted { .. } | Verdict::Refused(_) => return,
        };
        self.is_down |= self.warn(line);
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
