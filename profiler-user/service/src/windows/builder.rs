//! Adds each slice to the current window and to the total, and passes it to the clients that are capturing.

use std::fs::File;
use std::io;
use std::sync::Arc;
use std::sync::mpsc::Sender;
use std::time::{Duration, Instant};

use anyhow::Result;
use profiler_profiles::Profile;

use super::checkpoint::Append;
use super::sinks::{SinkPlan, Sinks};
use super::source::{SliceSource, SumKind};
use super::spill::Spill;
use super::status::{Capture, Request, Status};
use super::sum::Sum;

/// A window may take a quarter of the memory limit, and the total a sixteenth.
const WINDOW_MEMORY_DIVISOR: u64 = 4;
const TOTAL_MEMORY_DIVISOR: u64 = 16;

pub struct WindowPlan {
    pub interval: Duration,
    pub sinks: SinkPlan,
    /// The keys of the labels that the user has added.
    pub user_labels: Vec<String>,
    /// `None` unless an output needs the samples of all windows.
    pub total: Option<TotalPlan>,
}

pub struct TotalPlan {
    /// An empty file on a disk, for the stacks that do not fit in memory until the end.
    pub spill_file: Option<File>,
    /// How many copies of the total are made while it is written.
    pub profile_copies: u64,
}

pub struct WindowBuilder {
    source: Arc<dyn SliceSource>,
    status: Arc<Status>,
    sinks: Sinks,
    interval: Duration,
    window_end: Instant,
    window: Sum,
    total: Sum,
    /// As in [`TotalPlan`]. Without it, the total keeps only the slices' notes.
    total_copies: Option<u64>,
    /// With the time at which each ends. The server limits how many there are.
    captures: Vec<(Instant, Sender<Arc<Profile>>)>,
}

impl WindowBuilder {
    /// Starts the server, which asks for captures through `requests`.
    pub fn start(plan: WindowPlan, source: Arc<dyn SliceSource>, requests: Sender<Request>) -> Result<Self> {
        let WindowPlan { interval, sinks, user_labels, total } = plan;
        let status = Arc::new(Status::new(source.clone(), requests, interval, sinks.exporter.clone()));
        let sum = |kind, divisor, spill| {
            let max_bytes = source.memory_limit().map_or(u64::MAX, |limit| limit / divisor);
            let source = source.clone();
            let count_truncated = move |samples: &Profile| source.count_truncated(kind, samples);
            Sum::new(max_bytes, spill, user_labels.clone(), Box::new(count_truncated))
        };
        let total_copies = total.as_ref().map(|total| total.profile_copies);
        let spill = total.and_then(|total| total.spill_file).map(Spill::new);
        Ok(Self {
            sinks: Sinks::start(sinks, status.clone(), source.memory_limit())?,
            window: sum(SumKind::Window, WINDOW_MEMORY_DIVISOR, None),
            total: sum(SumKind::Total, TOTAL_MEMORY_DIVISOR, spill),
            window_end: Instant::now() + interval,
            captures: Vec::new(),
            source,
            status,
            interval,
            total_copies,
        })
    }

    /// When the window or a capture ends.
    pub fn next_cut(&self) -> Instant {
        self.captures.iter().map(|(end, _)| *end).fold(self.window_end, Instant::min)
    }

    /// Takes the slice that was cut at `now`, and ends what is due. A new `capture` begins with the next slice.
    pub fn add_cut(&mut self, slice: Profile, now: Instant, capture: Option<Capture>) {
        let ends_window = self.window_end <= now;
        self.add(slice, ends_window);
        self.captures.retain(|(end, _)| *end > now);
        if let Some(Capture { duration, reply }) = capture {
            self.captures.push((now + duration, reply));
        }
        if !ends_window {
            return;
        }
        if self.status.end_window() == 1 {
            self.source.first_window_ended();
        }
        self.window_end += self.interval;
        // After a stall, the windows that were missed are not made up for.
        if self.window_end <= now + self.interval / 2 {
            self.window_end = now + self.interval;
        }
    }

    fn add(&mut self, slice: Profile, ends_window: bool) {
        if !self.captures.is_empty() {
            let shared = Arc::new(slice.clone());
            self.captures.retain(|(_, reply)| reply.send(shared.clone()).is_ok());
        }
        // Most windows are one slice, which then needs no copy.
        if ends_window && self.window.is_empty() {
            self.sinks.add(&slice);
        } else {
            self.window.add(slice.clone());
            if ends_window {
                self.sinks.add(&self.window.take());
            }
        }
        self.total.add(if self.total_copies.is_some() { slice } else { without_samples(&slice) });
    }

    pub fn copy_total(&self, is_stopping: &dyn Fn() -> bool, append: Append) -> io::Result<()> {
        self.total.copy(is_stopping, append)
    }

    /// Returns the total.
    pub fn finish(mut self, last: Profile) -> Profile {
        self.total.is_ending = true;
        self.add(last, true);
        self.captures.clear();
        self.status.end_window();
        self.sinks.finish();
        if let Some(copies) = self.total_copies {
            self.total.unspill(self.source.free_memory() / (1 + copies));
        }
        self.total.take()
    }
}

fn without_samples(slice: &Profile) -> Profile {
    let mut empty = Profile { metadata: slice.metadata.clone(), ..Profile::default() };
    // Cgroups come and go, and the summary names only one that was throttled.
    empty.metadata.notes.cgroups.retain(|load| load.throttled_ns > 0);
    empty
}
