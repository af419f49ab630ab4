//! One recording: its threads, and the account of every tick.
//!
//! ```text
//! ring, perf buffers -> drain  -> resolve -> tally ---> assemble -> Slice
//! count maps         -> counts ----^   `--> name -> lexicon --^
//! ```

mod assemble;
mod budget;
mod catalog;
mod cgroups;
mod dispatch;
mod drain;
mod held;
mod interpreted;
mod jit;
mod journal;
mod lexicon;
mod locate;
mod name;
mod resolve;
mod saved_mappings;
mod scope;
mod slice;
mod snapshot;
mod stats;
mod symbol_cache;
mod tally;
mod throttling;

use std::collections::BTreeSet;
use std::sync::mpsc::{Receiver, RecvTimeoutError, channel};
use std::sync::{Arc, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::Result;
use profiler_code::binary::DebugFinder;
use profiler_code::symbols::{KernelSymbols, add_names_within};
use profiler_profiles::Blocklist;
use profiler_support::sync::lock;
use profiler_support::worker;
pub use scope::Scope;
pub use slice::{Slice, Slicer};
pub use stats::{Blame, Stats, reason, share};

use self::budget::Budget;
use self::catalog::Catalog;
use self::cgroups::Cgroups;
use self::drain::{Drain, Queue};
use self::journal::Journal;
use self::lexicon::Lexicon;
use self::resolve::Resolver;
use self::scope::ActiveScope;
use self::slice::{Boundary, Ledger};
use self::tally::Tally;
use self::throttling::Throttling;
use crate::kernel::{self, Clocks, Loaded, TickTotals};
use crate::process::Hierarchy;

/// How long the end waits for threads that show no progress, as on a file system that hangs. Once one has died, the
/// others may be waiting for it.
fn stall_limit() -> Duration {
    Duration::from_secs(if worker::dead().is_empty() { 30 } else { 2 })
}

/// The names of the threads that a recording starts.
pub const OWN_THREADS: [&str; 5] =
    ["profiler-counts", "profiler-drain", "profiler-name", "profiler-open", "profiler-stacks"];

#[derive(Clone, Copy, Debug)]
pub struct Options {
    pub frequency: u32,
    /// Writes a journal. Such a recording must not be cut.
    pub keeps_each_tick: bool,
    /// Gives samples the label `tid`.
    pub keeps_thread_ids: bool,
    /// Shows an interpreter's own frames between the interpreted ones.
    pub keeps_dispatch: bool,
    /// In bytes.
    pub memory_limit: Option<u64>,
    /// How many copies of a profile its receiver makes, for which the limit must leave room.
    pub profile_copies: u64,
    /// Its own threads' ticks then get no frames, and those threads no priority over the rest.
    pub is_of_own_process: bool,
}

impl Options {
    pub fn at(frequency: u32) -> Self {
        Self {
            frequency,
            keeps_each_tick: false,
            keeps_thread_ids: false,
            keeps_dispatch: false,
            memory_limit: None,
            profile_copies: 0,
            is_of_own_process: false,
        }
    }
}

pub struct Recording {
    drain: Drain,
    queue: Queue,
    clocks: Arc<Clocks>,
    scope: ActiveScope,
    slicer: Arc<Slicer>,
    /// Disconnects when the resolving and naming threads have ended.
    workers: Receiver<()>,
    started: Instant,
}

/// Sampling is over, but the last stacks may still be getting their names.
pub struct Stopped {
    /// Keeps the resolver from finishing until it is waited for: a runtime may write its names as it ends.
    queue: Option<Queue>,
    slicer: Arc<Slicer>,
    workers: Receiver<()>,
    /// The work done when it was last seen to grow, and when that was.
    progress: (u64, Instant),
    end: Boundary,
    run_queue_wait_ns: Option<u64>,
}

impl Recording {
    /// Returns once every CPU is sampling.
    pub fn start(options: Options, scope: &Scope, finder: Arc<DebugFinder>) -> Result<Self> {
        let mut tally = Tally::default();
        tally.journal = options.keeps_each_tick.then(Journal::default);
        let Loaded {
            mut sampler,
            counts,
            tables,
            runtimes,
            symbol_printer,
            marks,
            verdicts,
            own_cgroup,
            clocks,
            map_bytes,
            ..
        } = kernel::load(&scope.plan(options))?;
        let ask = symbol_printer.map(|mut printer| Box::new(move |address| printer.print(address)) as _);
        let mut kernel_symbols = KernelSymbols::running(ask);
        kernel::loaded_programs().into_iter().for_each(|code| kernel_symbols.add_listed(code));
        let mut hierarchy = Hierarchy::find();
        hierarchy.anchor(&own_cgroup);
        let cgroups = Cgroups::new(verdicts, hierarchy.clone(), scope.cgroups.clone());
        let throttling = Throttling::new(hierarchy.clone());
        let scope = scope.activate(marks, hierarchy);

        let (tally, lexicon) = (Arc::new(Mutex::new(tally)), Arc::<Mutex<Lexicon>>::default());
        let (working, workers) = channel();
        let budget = Arc::new(Budget::new(options.memory_limit, map_bytes));
        let namer = name::start(finder, lexicon.clone(), budget.clone(), working.clone())?;
        let catalog = Catalog::new(tables, runtimes, namer, lexicon.clone());
        let max_queued_bytes = budget.part(16, drain::MAX_QUEUED_BYTES);
        let (queue, messages) = drain::queue(max_queued_bytes, catalog.saved_mappings.clone());
        let (shared, own_budget) = (tally.clone(), budget.clone());
        spawn("profiler-stacks", !options.is_of_own_process, move || {
            let _working = working;
            Resolver::new(catalog, cgroups, throttling, kernel_symbols, shared, own_budget, options)
                .run(messages);
        })?;

        let cpus = sampler.cpu_count();
        sampler.start()?;
        let started = Instant::now();
        let last = Boundary::now(TickTotals::default());
        let ledger = Mutex::new(Ledger { last, settled: 0, naming: (0, last.time_ns) });
        let drain = Drain::start(sampler, counts, clocks.clone(), queue.clone())?;
        let (orders, queued_bytes) = (drain.orders.clone(), queue.bytes.clone());
        let slicer = Arc::new(Slicer { orders, tally, budget, lexicon, queued_bytes, options, cpus, ledger });
        Ok(Self { drain, queue, clocks, scope, slicer, workers, started })
    }

    pub fn cpus(&self) -> usize {
        self.slicer.cpus
    }

    pub fn frequency(&self) -> u32 {
        self.slicer.options.frequency
    }

    pub fn elapsed(&self) -> Duration {
        self.started.elapsed()
    }

    pub fn ticks(&self) -> TickTotals {
        self.clocks.totals()
    }

    /// Its last cut must have returned before [`Stopped::finish`].
    pub fn slicer(&self) -> Arc<Slicer> {
        self.slicer.clone()
    }

    pub fn stop(self) -> Stopped {
        self.drain.stop();
        let end = Boundary::now(self.clocks.totals());
        let run_queue_wait_ns = self.scope.wait_ns(&self.clocks);
        let Self { queue, slicer, workers, .. } = self;
        Stopped { queue: Some(queue), slicer, workers, progress: (0, Instant::now()), end, run_queue_wait_ns }
    }
}

impl Stopped {
    /// Whether more waiting is of no use.
    pub fn wait(&mut self, patience: Duration) -> bool {
        self.queue = None;
        if self.workers.recv_timeout(patience) == Err(RecvTimeoutError::Disconnected) {
            return true;
        }
        let ticks = lock(&self.slicer.tally).ticks;
        let work_done = ticks + lock(&self.slicer.lexicon).sites_named;
        if work_done != self.progress.0 {
            self.progress = (work_done, Instant::now());
        }
        self.progress.1.elapsed() > stall_limit()
    }

    /// Takes what has come since the last cut, or the start. A tick that has not been resolved yet counts as
    /// lost. `fetched` are the builds whose debug files came while the recording ran.
    pub fn finish(self, blocklist: &Blocklist, finder: &DebugFinder, fetched: &BTreeSet<String>) -> Slice {
        let mut tally = std::mem::take(&mut *lock(&self.slicer.tally));
        tally.is_last = true;
        self.slicer.budget.end_sampling();
        let mut slice = self.slicer.close(tally, self.end, blocklist);
        if !fetched.is_empty() {
            add_names_within(&mut slice.profile, finder, fetched, self.slicer.memory_limit());
        }
        slice.stats.run_queue_wait_ns = self.run_queue_wait_ns;
        slice.stats.add_unnamed(&slice.profile, blocklist);
        slice
    }
}

/// An urgent thread must get to a short-lived process before it is gone, even on a busy machine.
fn spawn<T: Send + 'static>(
    name: &str,
    is_urgent: bool,
    work: impl FnOnce() -> T + Send + 'static,
) -> std::io::Result<thread::JoinHandle<T>> {
    const NICE: i32 = -15;
    thread::Builder::new().name(name.into()).spawn(move || {
        let _watch = worker::watch();
        if is_urgent {
            // Without CAP_SYS_NICE it runs like any other.
            rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICE).ok();
        }
        work()
    })
}
