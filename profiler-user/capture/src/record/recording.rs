//! Starting and stopping the threads between a live source and the pipeline.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::sync::mpsc::{Receiver, RecvTimeoutError};
use std::time::{Duration, Instant};

use anyhow::Result;
use profiler_code::binary::{DebugFinder, broker, copies};
use profiler_code::symbols::add_names;
use profiler_profiles::Blocklist;
use profiler_support::sync::lock;

use super::drain::{CutPoint, Drain};
use super::queue::Queue;
use super::read_ahead::SavedMappings;
use super::slice::{Slice, Slicer};
use super::threads::{spawn, stall_limit};
use crate::pipeline::{Budget, Config, Counters, Host, Output, PerfEvent, Pipeline, Sampler, TickTotals};

/// These two hold unless the memory limit allows less.
const MAX_QUEUED_BYTES: usize = 64 << 20;
/// Copies of remote binaries that no disk has room for may take this much memory.
const MAX_COPY_BYTES: usize = 1 << 30;

/// How long the threads in scope were ready to run without a CPU. `None` if all are in scope.
type RunQueueWait = Box<dyn Fn(&TickTotals) -> Option<u64> + Send + Sync>;

pub struct LiveSource {
    pub sampler: Box<dyn Sampler>,
    pub counters: Arc<dyn Counters>,
    pub host: Box<dyn Host + Send>,
    /// The same that the host has.
    pub saved_mappings: SavedMappings,
    pub run_queue_wait_ns: RunQueueWait,
    /// What it takes of the kernel's memory, which counts towards our limit.
    pub kernel_bytes: u64,
}

pub struct Recording {
    drain: Drain,
    queue: Queue,
    counters: Arc<dyn Counters>,
    run_queue_wait_ns: RunQueueWait,
    slicer: Arc<Slicer>,
    /// It disconnects when the pipeline has ended.
    pipeline: Receiver<()>,
    started: Instant,
}

/// Sampling is over, but the last stacks may still be getting their names.
pub struct Stopped {
    /// Keeps the pipeline from finishing until it is waited for: a runtime may write its names as it ends.
    queue: Option<Queue>,
    slicer: Arc<Slicer>,
    pipeline: Receiver<()>,
    /// The work done when it was last seen to grow, and when that was.
    progress: (u64, Instant),
    end: CutPoint,
    run_queue_wait_ns: Option<u64>,
}

impl Recording {
    pub(super) fn of_source(source: LiveSource, config: Config, finder: Arc<DebugFinder>) -> Result<Self> {
        let LiveSource { mut sampler, counters, mut host, saved_mappings, run_queue_wait_ns, .. } = source;
        let (options, budget) =
            (config.options, Budget::new(config.options.memory_limit, source.kernel_bytes));
        broker::limit_waiting();
        copies::allow_in_memory(budget.part(8, MAX_COPY_BYTES) as u64);
        let (queue, messages) = Queue::new(budget.part(16, MAX_QUEUED_BYTES));
        let (output, namer, pipeline) = Output::new(config, budget, finder)?;
        let own_output = output.clone();
        spawn("profiler-stacks", !options.is_of_own_process, move || {
            let mut pipeline = Pipeline::new(own_output, namer);
            messages.for_each(|message| pipeline.take(&mut *host, message));
            pipeline.finish(&mut *host);
        })?;

        let cpus = sampler.start()?;
        let (started, start) = (Instant::now(), CutPoint::now(TickTotals::default()));
        let drain = Drain::start(sampler, counters.clone(), saved_mappings, queue.clone())?;
        let slicer = Arc::new(Slicer::new(drain.commands.clone(), output, queue.bytes.clone(), cpus, start));
        Ok(Self { drain, queue, counters, run_queue_wait_ns, slicer, pipeline, started })
    }

    pub fn cpus(&self) -> usize {
        self.slicer.cpus
    }

    pub fn frequency(&self) -> u32 {
        self.slicer.output.config.options.frequency
    }

    /// `None` for the CPU clock.
    pub fn event(&self) -> Option<PerfEvent> {
        self.slicer.output.config.options.event
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn ticks(&self) -> TickTotals {
        self.counters.totals()
    }

    /// Its last cut must have returned before [`Stopped::finish`].
    pub fn slicer(&self) -> Arc<Slicer> {
        self.slicer.clone()
    }

    pub fn stop(self) -> Stopped {
        self.drain.stop();
        let end = CutPoint::now(self.counters.totals());
        let run_queue_wait_ns = (self.run_queue_wait_ns)(&end.totals);
        let Self { queue, slicer, pipeline, .. } = self;
        Stopped {
            queue: Some(queue),
            slicer,
            pipeline,
            progress: (0, Instant::now()),
            end,
            run_queue_wait_ns,
        }
    }
}

impl Stopped {
    /// Whether more waiting is of no use.
    pub fn wait(&mut self, timeout: Duration) -> bool {
        self.queue = None;
        if self.pipeline.recv_timeout(timeout) == Err(RecvTimeoutError::Disconnected) {
            return true;
        }
        let samples = lock(&self.slicer.output.stacks).samples;
        let work_done = samples + lock(&self.slicer.output.names).requests_answered;
        if work_done != self.progress.0 {
            self.progress = (work_done, Instant::now());
        }
        self.progress.1.elapsed() > stall_limit()
    }

    /// How many samples have yet to be unwound and counted.
    pub fn samples_left(&self) -> u64 {
        let counted = self.slicer.counted_with(&lock(&self.slicer.output.stacks));
        self.end.totals.taken.saturating_sub(counted)
    }

    /// How many batches of addresses, each from one binary, have yet to be named.
    pub fn lookups_left(&self) -> u64 {
        lock(&self.slicer.output.names).requests_left()
    }

    /// Takes what has come since the last cut, or the start. A sample that the pipeline has not counted yet is
    /// lost. `fetched` are the builds whose debug files came while the recording ran.
    pub fn finish(self, blocklist: &Blocklist, finder: &DebugFinder, fetched: &BTreeSet<String>) -> Slice {
        let stacks = lock(&self.slicer.output.stacks).take();
        copies::forget_all();
        self.slicer.output.budget.end_sampling();
        let mut slice = self.slicer.close(stacks, self.end, true, blocklist);
        if !fetched.is_empty() {
            add_names(&mut slice.profile, finder, fetched, self.slicer.memory_limit());
        }
        slice.stats.run_queue_wait_ns = self.run_queue_wait_ns;
        slice.stats.add_unnamed(&slice.profile, blocklist);
        slice
    }
}
