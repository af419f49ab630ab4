//! What the server can tell about a running recording.

use std::sync::atomic::AtomicBool;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use profiler_capture::record::{Slicer, Stats, reason};
use profiler_common::unwind::Stop;
use profiler_profiles::Profile;
use profiler_service::export::Exporter;
use profiler_service::web::{Metrics, Recorder};
use profiler_support::clock::SECOND_NS;
use profiler_support::sync::lock;

use super::cutter::Order;
use crate::cli::collectors;

/// A window may be this much later than due before the recording counts as stuck.
const OVERDUE: Duration = Duration::from_secs(60);

pub struct Status {
    pub slicer: Arc<Slicer>,
    pub orders: Sender<Order>,
    pub interval: Duration,
    pub exporter: Option<Arc<Exporter>>,
    pub is_stopping: AtomicBool,
    progress: Mutex<Progress>,
}

struct Progress {
    /// Up to the last cut.
    stats: Stats,
    windows: u64,
    last_window: Instant,
}

impl Status {
    pub fn new(
        slicer: Arc<Slicer>,
        orders: Sender<Order>,
        interval: Duration,
        exporter: Option<Arc<Exporter>>,
    ) -> Self {
        let progress =
            Mutex::new(Progress { stats: Stats::default(), windows: 0, last_window: Instant::now() });
        Self { slicer, orders, interval, exporter, is_stopping: false.into(), progress }
    }

    /// Gives the hints that are new, since a service may never print its summary.
    pub fn add(&self, slice: &Stats) {
        let mut progress = lock(&self.progress);
        let hints: Vec<_> = slice.hints.difference(&progress.stats.hints).copied().collect();
        let is_first_loss = progress.stats.lost() == 0 && slice.lost() > 0;
        progress.stats.add(slice);
        drop(progress);
        hints.into_iter().for_each(|hint| log::warn!("generated code has no names: {hint}"));
        if is_first_loss {
            log::warn!("{} samples were lost; /metrics and each window count further losses", slice.lost());
        }
    }

    /// For ticks that were whole in their slices, but whose stacks did not fit in their window.
    pub fn add_truncated(&self, ticks: u64) {
        if ticks > 0 {
            *lock(&self.progress).stats.stops.entry(Stop::ProfileFull).or_default() += ticks;
        }
    }

    pub fn end_window(&self) {
        let mut progress = lock(&self.progress);
        (progress.windows, progress.last_window) = (progress.windows + 1, Instant::now());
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
        let Progress { stats, windows, .. } = &*lock(&self.progress);
        let seconds = |nanoseconds: u64| nanoseconds as f64 / SECOND_NS as f64;
        let outcomes = [
            ("recorded", stats.recorded),
            ("idle", stats.kernel.idle),
            ("out_of_scope", stats.kernel.out_of_scope),
            ("blocked", stats.blocked),
            ("lost", stats.lost()),
        ];
        for (outcome, ticks) in outcomes {
            out.counter(
                "profiler_ticks_total",
                "Ticks, by what became of them.",
                &[("outcome", outcome)],
                ticks,
            );
        }
        for (why, ticks) in
            [("ring_full", stats.kernel.lost_ring_full), ("unresolved", stats.lost_unresolved)]
        {
            out.counter("profiler_lost_ticks_total", "Lost ticks, by reason.", &[("reason", why)], ticks);
        }
        for (stop, ticks) in stats.truncations() {
            let labels = [("reason", reason(stop).0)];
            out.counter(
                "profiler_truncated_ticks_total",
                "Recorded ticks whose stack is cut.",
                &labels,
                ticks,
            );
        }
        for (name, help, count) in [
            ("profiler_unnamed_ticks_total", "Recorded ticks whose leaf has no name.", stats.unnamed),
            ("profiler_late_ticks_total", "Ticks that came over 1.5 periods late.", stats.kernel.late_ticks),
            ("profiler_stack_copies_total", "Ticks that were finished in user space.", stats.copies),
            (
                "profiler_lost_mapping_records_total",
                "Process records that were dropped.",
                stats.lost_mapping_records,
            ),
            ("profiler_windows_total", "Windows made.", *windows),
        ] {
            out.counter(name, help, &[], count);
        }
        let stalled = seconds(stats.kernel.stalled_ns);
        out.counter("profiler_stalled_seconds_total", "Time that no tick stands for.", &[], stalled);
        let gap = seconds(stats.kernel.max_gap_ns);
        out.gauge("profiler_max_tick_gap_seconds", "The longest gap between two ticks so far.", &[], gap);
        let queued = self.slicer.queued_bytes();
        out.gauge("profiler_sample_queue_bytes", "Samples that wait to be unwound and counted.", &[], queued);
        self.exporter.iter().for_each(|exporter| collectors::write_metrics(exporter, out));
    }

    fn capture(&self, duration: Duration) -> Receiver<Arc<Profile>> {
        let (reply, slices) = channel();
        self.orders.send(Order::Capture(duration, reply)).ok();
        slices
    }
}
