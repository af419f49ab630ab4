//! Cutting a recording into slices of time while it runs.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use profiler_profiles::timeline::{Events, Timeline};
use profiler_profiles::{Blocklist, Profile, TRUNCATED};
use profiler_support::memory::release_freed_memory;
use profiler_support::sync::lock;

use super::drain::{Command, CutPoint};
use super::memory_stats::MemoryStats;
use super::stats::Stats;
use super::threads::stall_limit;
use super::wait_stats::WaitStats;
use crate::pipeline::{Aggregator, Cut, Description, Names, Output, assemble};

/// A slice waits this long for its last names, and then goes without them.
const NAMING_LIMIT: Duration = Duration::from_secs(5);

/// Between two looks at whether the recording is stopping.
const POLL_INTERVAL: Duration = Duration::from_millis(200);

/// After this long without progress, as on a file system that hangs, only a new start can help.
const STUCK_AFTER: Duration = Duration::from_secs(300);

/// The samples between two cuts. The blocklist has yet to be applied to the profile.
pub struct Slice {
    pub profile: Profile,
    pub stats: Stats,
    /// With ticks, the profile's samples are linked to them, and the two make a `Timeline`.
    pub events: Events,
}

pub struct Slicer {
    commands: Sender<Command>,
    queued_bytes: Arc<AtomicUsize>,
    pub(super) output: Output,
    pub(super) cpus: usize,
    /// Where the last slice ended, and how many of the samples that the source took are in the slices so far.
    last_cut: Mutex<(CutPoint, u64)>,
}

impl Slicer {
    pub(super) fn new(
        commands: Sender<Command>,
        output: Output,
        queued_bytes: Arc<AtomicUsize>,
        cpus: usize,
        start: CutPoint,
    ) -> Self {
        Self { commands, queued_bytes, output, cpus, last_cut: Mutex::new((start, 0)) }
    }

    /// The size of the samples that the pipeline has yet to take.
    pub fn queued_bytes(&self) -> usize {
        self.queued_bytes.load(Ordering::Relaxed)
    }

    /// The samples since the last cut. `None` if the recording has stopped or is stuck.
    pub fn cut(&self, blocklist: &Blocklist, is_stopping: impl Fn() -> bool) -> Option<Slice> {
        // Requests for names would pile up, each holding a file open.
        if lock(&self.output.names).stalled_for().is_some_and(|stalled| stalled > STUCK_AFTER) {
            return None;
        }
        let (end, cut) = self.ask_pipeline(false, is_stopping)?;
        let mut slice = self.close(cut.stacks, end, false, blocklist);
        slice.stats.add_unnamed(&slice.profile, blocklist);
        lock(&self.output.names).forget_unused(end.time_ns);
        Some(slice)
    }

    /// Also waits a while for the names.
    pub(super) fn ask_pipeline(
        &self,
        is_for_snapshot: bool,
        is_stopping: impl Fn() -> bool,
    ) -> Option<(CutPoint, Cut)> {
        let (reply, answer) = channel();
        self.commands.send(Command::Cut { is_for_snapshot, reply }).ok()?;
        let asked = Instant::now();
        // The stacks that the pipeline gives away must be taken, or their samples would be lost.
        let is_unwanted = || is_stopping() && (is_for_snapshot || asked.elapsed() > stall_limit());
        let (end, cut) = loop {
            match answer.recv_timeout(POLL_INTERVAL) {
                Err(RecvTimeoutError::Timeout) if !is_unwanted() && asked.elapsed() < STUCK_AFTER => {}
                other => break other.ok()?,
            }
        };
        cut.named.recv_timeout(NAMING_LIMIT).ok();
        Some((end, cut))
    }

    pub fn memory_limit(&self) -> Option<u64> {
        self.output.config.options.memory_limit
    }

    /// How much more memory the limit allows now.
    pub fn room(&self) -> u64 {
        release_freed_memory();
        self.output.budget.room()
    }

    pub(super) fn start(&self) -> CutPoint {
        lock(&self.last_cut).0
    }

    /// How many of the source's samples are in the slices so far, or in `stacks`.
    pub(super) fn counted_with(&self, stacks: &Aggregator) -> u64 {
        lock(&self.last_cut).1 + stacks.samples + stacks.out_of_scope + stacks.unresolved
    }

    /// What the source has counted from the last cut up to `end`.
    pub(super) fn stats_until(&self, end: CutPoint) -> Stats {
        let start = self.start();
        let duration = Duration::from_nanos(end.time_ns.saturating_sub(start.time_ns));
        let options = &self.output.config.options;
        let mut stats = Stats::new(options.frequency, self.cpus, duration, end.totals.since(&start.totals));
        stats.sampler = self.output.config.sampler;
        let lost_ns = stats.kernel.waits.lost_ns;
        stats.waits = options.records_waits.then(|| WaitStats { lost_ns, ..WaitStats::default() });
        stats.memory = options.records_memory.then(MemoryStats::default);
        stats.event = options.event;
        stats
    }

    pub(super) fn close(
        &self,
        stacks: Aggregator,
        end: CutPoint,
        is_last: bool,
        blocklist: &Blocklist,
    ) -> Slice {
        let (mut stats, names) = (self.stats_until(end), lock(&self.output.names));
        stats.add_stacks(&stacks, &names, blocklist, &self.output.config.options);
        let (start, accounted) = (self.start(), self.counted_with(&stacks));
        *lock(&self.last_cut) = (end, accounted);
        if is_last {
            stats.lost_unresolved += end.totals.taken.saturating_sub(accounted);
        }
        let Timeline { profile, events } = self.assemble(stacks, &names, &stats, start);
        Slice { profile, stats, events }
    }

    pub(super) fn assemble(
        &self,
        stacks: Aggregator,
        names: &Names,
        stats: &Stats,
        start: CutPoint,
    ) -> Timeline {
        let events = self.output.config.options.event_types();
        let metadata = stats.metadata(start.unix_ns);
        let description = Description { events, metadata, names_services: true, empty_stack: TRUNCATED };
        assemble(stacks, names, &self.output.config, description)
    }
}
