//! Running the events: when their buffers are read, how the period varies, and which CPUs are online.

use std::collections::BTreeSet;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use anyhow::{Context, Result};
use profiler_common::record::{Count, StackKey};
use profiler_common::scope::marks;
use profiler_support::clock::{self, SECOND_NS};
use profiler_support::sync::lock;

use super::access::Access;
use super::events::Events;
use super::filter::ScopeFilter;
use super::reader::Reader;
use super::tasks::LiveTasks;
use crate::kernel::jitter::JitteredPeriod;
use crate::kernel::perf_fd::{CPU_CHECK_INTERVAL, PerfFd, Woken, online_cpus, wait_for_any};
use crate::kernel::{LoadOptions, PidFilter, sideband};
use crate::pipeline::{Batch, Counters, Sampler, TickTotals};
use crate::process::{Hierarchy, procfs};

/// Each sample would wake the reader, so it rests this long after a read, unless the buffers are too small for that.
const REST_NS: u64 = 5_000_000;
/// Between two looks for CPUs that have come or gone.
const CHECK_INTERVAL_NS: u64 = SECOND_NS / 4;

pub struct PerfSampler {
    events: Events,
    reader: Reader,
    /// The copies of an event that children have inherited keep their period, so only a whole CPU's varies.
    period: JitteredPeriod,
    counters: Arc<PerfCounters>,
    rest_ns: u64,
    read_ns: u64,
    checked_ns: u64,
    /// The CPUs that have had a record since the last check.
    active_cpus: BTreeSet<u32>,
    /// Those that may have lost samples which the kernel has not reported yet.
    full_cpus: BTreeSet<u32>,
    has_warned_of_new_cpu: bool,
    last_batch: Batch,
}

/// Every sample goes through a buffer, so there are no counts to drain.
#[derive(Default)]
struct PerfCounters(Mutex<TickTotals>);

impl Counters for PerfCounters {
    fn totals(&self) -> TickTotals {
        *lock(&self.0)
    }

    fn drain(&self) -> Vec<(StackKey, Count)> {
        Vec::new()
    }
}

impl PerfSampler {
    /// Nothing is sampled until it is started.
    pub fn open(wanted: &LoadOptions, access: Access, hierarchy: Hierarchy) -> Result<Self> {
        let (frequency, now_ns) = (wanted.options.frequency, clock::monotonic_ns());
        let period = JitteredPeriod::new(SECOND_NS / u64::from(frequency), fastrand::u64(..), now_ns);
        let events = Events::open(access, period.period_ns(), frequency, wanted.options.memory_limit)?;
        Ok(Self {
            reader: Reader::new(access, ScopeFilter::new(wanted)?, LiveTasks::new(hierarchy)),
            period,
            counters: Arc::default(),
            rest_ns: REST_NS.min(events.fill_time_ns(frequency) / 8),
            read_ns: 0,
            checked_ns: now_ns,
            active_cpus: BTreeSet::new(),
            full_cpus: BTreeSet::new(),
            has_warned_of_new_cpu: false,
            last_batch: Batch::default(),
            events,
        })
    }

    /// `mark` marks the processes that are in scope now. With `has_command`, the calling thread must start it.
    pub fn choose(&mut self, mark: impl Fn(&PidFilter), has_command: bool, has_children: bool) -> Result<()> {
        let filter = &mut self.reader.filter;
        if self.events.access == Access::AllProcesses {
            mark(&filter.marks);
            return Ok(());
        }
        filter.takes_all = has_children;
        self.events.watch_processes(|| {
            mark(&filter.marks);
            let mut pids = procfs::all_pids();
            pids.retain(|&pid| filter.marks.of(pid) & marks::PROFILED != 0);
            pids
        })?;
        if has_command { self.events.watch_command() } else { Ok(()) }
    }

    pub fn counters(&self) -> Arc<dyn Counters> {
        self.counters.clone()
    }

    pub fn locked_bytes(&self) -> u64 {
        self.events.locked_bytes()
    }

    /// How much of each stack is copied.
    pub fn stack_bytes(&self) -> usize {
        self.events.stack_bytes()
    }

    fn read_cpu(&mut self, cpu: u32) {
        /// No record is larger, since its size has 16 bits.
        const LARGEST_SAMPLE: usize = 1 << 16;
        let (period, reader) = (self.events.period, &mut self.reader);
        let Some(events) = self.events.cpus.get_mut(&cpu) else { return };
        let mut has_records = false;
        let room = events.samples.read(|record| {
            has_records = true;
            reader.add_sample(cpu, period, record);
        });
        if has_records {
            self.active_cpus.insert(cpu);
        }
        // Samples may be lost while we read, too.
        if room < 2 * LARGEST_SAMPLE {
            self.full_cpus.insert(cpu);
        } else if has_records {
            self.full_cpus.remove(&cpu);
        }
        if events.side_band.read(|record| reader.add_side_band(record)) < sideband::LARGEST_RECORD {
            reader.add_gap();
        }
    }

    fn read_all_cpus(&mut self) {
        let cpus: Vec<_> = self.events.cpus.keys().copied().collect();
        cpus.into_iter().for_each(|cpu| self.read_cpu(cpu));
    }

    fn vary_period(&mut self, now_ns: u64) {
        if self.events.access != Access::AllProcesses || !self.period.advance(now_ns) {
            return;
        }
        let period_ns = self.period.period_ns();
        self.events.period = period_ns;
        for (&cpu, events) in &self.events.cpus {
            self.reader.clock(cpu).lateness_allowed_until_ns = clock::monotonic_ns() + 3 * period_ns / 2;
            if let Err(error) = events.sampling.iter().try_for_each(|event| event.set_period(period_ns)) {
                log::debug!("CPU {cpu}'s period: {error}");
            }
        }
    }

    /// The events of a whole CPU die when it goes offline. Those of a thread go on when it is back.
    fn follow_cpus(&mut self) {
        let online = online_cpus().unwrap_or_default();
        if self.events.access != Access::AllProcesses {
            if let Some(cpu) = online.iter().find(|cpu| !self.events.cpus.contains_key(cpu))
                && !std::mem::replace(&mut self.has_warned_of_new_cpu, true)
            {
                log::warn!("CPU {cpu} has come online, and is not sampled until the profiler is restarted");
            }
            return;
        }
        let active = std::mem::take(&mut self.active_cpus);
        let silent = self.events.cpus.iter().filter(|(cpu, _)| !active.contains(cpu));
        let dead = silent.filter(|(_, events)| !events.sampling.iter().all(PerfFd::is_alive));
        for cpu in dead.map(|(&cpu, _)| cpu).collect::<Vec<_>>() {
            log::debug!("CPU {cpu} went offline");
            self.read_cpu(cpu);
            self.reader.clock(cpu).note_idle();
            self.events.cpus.remove(&cpu);
        }
        for cpu in online {
            if !self.events.cpus.contains_key(&cpu) {
                let started = self.events.add_cpu(cpu).and_then(|()| self.events.start_cpu(cpu));
                log::debug!("CPU {cpu} came online: {started:?}");
                // Nobody heard what happened on it until now.
                self.reader.add_gap();
            }
        }
    }
}

impl Sampler for PerfSampler {
    fn start(&mut self) -> Result<usize> {
        let mut cpus = self.events.cpus.keys();
        cpus.try_for_each(|&cpu| self.events.start_cpu(cpu)).context("cannot start the perf events")?;
        Ok(self.events.cpus.len())
    }

    fn wait(&mut self, interrupt: BorrowedFd, timeout: Duration, can_read: bool) -> bool {
        let now_ns = clock::monotonic_ns();
        self.vary_period(now_ns);
        if now_ns > self.checked_ns + CHECK_INTERVAL_NS {
            self.checked_ns = now_ns;
            self.follow_cpus();
            if std::mem::take(&mut self.reader.has_missed_forks) {
                self.reader.filter.find_missed_children();
            }
        }
        // While the pipeline is behind, nothing but the time says when to look again.
        let rest_ns = if can_read { (self.read_ns + self.rest_ns).saturating_sub(now_ns) } else { REST_NS };
        if rest_ns > 0 && wait_for_any(interrupt, [], Duration::from_nanos(rest_ns)) == Woken::Interrupt {
            return true;
        }
        let buffers = self.events.cpus.values().flat_map(|cpu| [cpu.samples.as_fd(), cpu.side_band.as_fd()]);
        can_read && wait_for_any(interrupt, buffers, timeout.min(CPU_CHECK_INTERVAL)) == Woken::Interrupt
    }

    fn read(&mut self) -> Batch {
        // Before reading: a record from before this time is then visible, whichever CPU wrote it.
        self.read_ns = clock::monotonic_ns();
        self.read_all_cpus();
        let batch = self.reader.batch_until(self.read_ns);
        *lock(&self.counters.0) = self.reader.totals();
        batch
    }

    /// It reads the rest too, since the totals must be final when it returns.
    fn stop(&mut self) {
        let events = || self.events.cpus.values().flat_map(|cpu| cpu.all_sampling());
        for error in events().filter_map(|event| event.set_enabled(false).err()).take(1) {
            log::warn!("cannot stop the perf events: {error}");
        }
        // The clock of a whole CPU counts its idle time too.
        let is_by_thread = self.events.access != Access::AllProcesses;
        let counted: u64 = events().filter(|_| is_by_thread).filter_map(PerfFd::count).sum();
        self.read_all_cpus();
        for cpu in std::mem::take(&mut self.full_cpus) {
            if let Err(error) = self.events.flush_loss(cpu) {
                log::warn!("CPU {cpu} may have lost more samples than are counted: {error}");
            }
            self.read_cpu(cpu);
        }
        self.last_batch = self.reader.batch_until(clock::monotonic_ns());
        let unsampled_ns = counted.saturating_sub(self.reader.sampled_weight);
        *lock(&self.counters.0) = TickTotals { unsampled_ns, ..self.reader.totals() };
    }

    fn read_rest(&mut self) -> Batch {
        std::mem::take(&mut self.last_batch)
    }
}
