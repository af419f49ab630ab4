//! The thread that cuts a recording wherever a window or a capture begins or ends, and hands on the sums.

use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::sync::mpsc::{Receiver, RecvTimeoutError, Sender};
use std::time::{Duration, Instant};

use profiler_profiles::Profile;

use super::spill::Spill;
use super::status::Status;
use super::sum::Sum;
use crate::cli::output::Checkpoint;
use crate::cli::page::Service;
use crate::cli::shape::{Shaped, Shaper};

pub enum Order {
    Capture(Duration, Sender<Arc<Profile>>),
    Stop,
}

/// What is needed to keep the sum of all windows for an output.
pub struct WholePlan {
    /// `None` if a store keeps the windows anyway.
    pub checkpoint: Option<Arc<Checkpoint>>,
    /// For the stacks that wait on disk until the end.
    pub scratch_folders: Vec<PathBuf>,
    /// How many copies of the sum are made while it is written.
    pub profile_copies: u64,
}

/// A client that gets each slice for a while. The server sums them, and limits how many clients there are.
struct Capture {
    until: Instant,
    reply: Sender<Arc<Profile>>,
}

pub struct Cutter {
    status: Arc<Status>,
    service: Service,
    shaper: Arc<Shaper>,
    window: Sum,
    captures: Vec<Capture>,
    whole: Sum,
    whole_plan: Option<WholePlan>,
    has_ended_window: bool,
}

/// A sum that takes at most one part in so many of the memory limit.
fn sum_within(parts: u64, status: &Status, shaper: &Arc<Shaper>, spill: Option<Spill>) -> Sum {
    Sum::new(status.slicer.memory_limit().map_or(u64::MAX, |limit| limit / parts), spill, shaper.clone())
}

impl Cutter {
    pub fn new(
        status: Arc<Status>,
        service: Service,
        shaper: Arc<Shaper>,
        whole_plan: Option<WholePlan>,
    ) -> Self {
        let spill = whole_plan.as_ref().map(|plan| Spill::new(plan.scratch_folders.clone()));
        let (window, whole) =
            (sum_within(4, &status, &shaper, None), sum_within(16, &status, &shaper, spill));
        Self {
            status,
            service,
            shaper,
            window,
            captures: Vec::new(),
            whole,
            whole_plan,
            has_ended_window: false,
        }
    }

    pub fn run(&mut self, orders: &Receiver<Order>) {
        let interval = self.status.interval;
        let status = self.status.clone();
        let is_stopping = || status.is_stopping.load(Ordering::Relaxed);
        let mut window_end = Instant::now() + interval;
        loop {
            let checkpoint_due = self.checkpoint().map(Checkpoint::due);
            let ends = self.captures.iter().map(|capture| capture.until).chain(checkpoint_due);
            let next_cut = ends.fold(window_end, Instant::min);
            let asked = match orders.recv_timeout(next_cut.saturating_duration_since(Instant::now())) {
                Ok(Order::Capture(duration, reply)) => Some((duration, reply)),
                Err(RecvTimeoutError::Timeout) => None,
                Ok(Order::Stop) | Err(RecvTimeoutError::Disconnected) => return,
            };
            let now = Instant::now();
            let Some(slice) = self.status.slicer.cut(&self.shaper.blocklist, is_stopping) else { return };
            self.add(self.shaper.shape(slice.profile, slice.stats));
            self.captures.retain(|capture| capture.until > now);
            self.captures.extend(asked.map(|(time, reply)| Capture { until: now + time, reply }));
            if window_end <= now {
                self.end_window();
                self.warn_of_unmatched();
                // After a stall, the windows that were missed are not made up for.
                window_end = Some(window_end + interval)
                    .filter(|&end| end > now + interval / 2)
                    .unwrap_or(now + interval);
            }
            if let Some(checkpoint) = self.checkpoint().filter(|checkpoint| checkpoint.due() <= now) {
                checkpoint.save(&|append| self.whole.copy(is_stopping, append));
            }
        }
    }

    fn checkpoint(&self) -> Option<&Checkpoint> {
        self.whole_plan.as_ref()?.checkpoint.as_deref()
    }

    /// Once, after the first window, since a service may never print its summary.
    fn warn_of_unmatched(&mut self) {
        if !std::mem::replace(&mut self.has_ended_window, true) {
            let patterns = self.whole.unmatched().iter();
            patterns.for_each(|pattern| log::warn!("blocklist pattern '{pattern}' matched nothing so far"));
        }
    }

    fn add(&mut self, slice: Shaped) {
        self.status.add(&slice.stats);
        if !self.captures.is_empty() {
            let profile = Arc::new(slice.profile.clone());
            self.captures.retain(|capture| capture.reply.send(profile.clone()).is_ok());
        }
        self.whole.add(if self.whole_plan.is_some() { slice.clone() } else { slice.without_samples() });
        self.window.add(slice);
    }

    fn end_window(&mut self) {
        self.status.add_truncated(self.window.truncated_ticks);
        let next = sum_within(4, &self.status, &self.shaper, None);
        let window = Arc::new(std::mem::replace(&mut self.window, next).finish().profile);
        // In this order, a window in the store is never missing from the spool after a kill.
        self.status.exporter.iter().for_each(|exporter| exporter.submit(&window));
        self.service.add(&window);
        self.status.end_window();
    }

    pub fn finish(mut self, last: Shaped, sending_limit: Duration) -> Shaped {
        self.add(last);
        self.captures.clear();
        self.end_window();
        self.status.exporter.iter().for_each(|exporter| exporter.finish(sending_limit));
        self.service.finish();
        if let Some(plan) = &self.whole_plan {
            self.whole.unspill(self.status.slicer.room() / (1 + plan.profile_copies));
        }
        self.whole.finish()
    }
}
