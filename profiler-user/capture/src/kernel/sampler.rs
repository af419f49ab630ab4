//! The clock events of all online CPUs, and reading what they produce in the order of time.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, anyhow};
use aya::maps::{MapData, RingBuf};
use aya::programs::ProgramFd;
use aya_log::EbpfLogger;
use profiler_code::runtimes::python::Notice;
use profiler_common::unwind::Site;
use profiler_support::clock;
use profiler_support::sync::lock;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::cgroups::parse_notice;
use super::jitter::JitteredPeriod;
use super::perf::CpuEvent;
use super::programs::SharedPrograms;
use super::{Clocks, Event, Tick, sideband};

/// A CPU that has not ticked for this long, and for three periods, may have been offline.
const SILENCE_NS: u64 = 50_000_000;
const MAX_BATCH_BYTES: usize = 16 << 20;

/// All that happened up to `until_ns` and is in no earlier batch. Both lists are sorted by time.
pub struct Batch {
    pub ticks: Vec<Tick>,
    pub events: Vec<(u64, Event)>,
    /// For these ticks and later ones.
    pub codes: Vec<Notice>,
    pub until_ns: u64,
    /// About how much memory it takes.
    pub bytes: usize,
}

impl Batch {
    /// Whether it has generated code or a new cgroup, whose files must be read soon after a tick.
    pub fn is_lively(&self) -> bool {
        let is_generated = |site: &Site| site.binary().is_none();
        self.ticks.iter().any(|tick| tick.user.iter().any(is_generated))
            || self.events.iter().any(|(_, event)| matches!(event, Event::Cgroup { .. }))
    }
}

pub struct Sampler {
    cpus: BTreeMap<u32, Cpu>,
    ring: RingBuf<MapData>,
    logger: Option<EbpfLogger<&'static dyn log::Log>>,
    program: ProgramFd,
    clocks: Arc<Clocks>,
    period: JitteredPeriod,
    cpus_checked_ns: u64,
    /// Read already, but too new for the last batch.
    ticks: Vec<Tick>,
    events: Vec<(u64, Event)>,
    programs: SharedPrograms,
}

struct Cpu {
    event: CpuEvent,
    ticks: u64,
    seen_alive_ns: u64,
}

impl Sampler {
    pub(super) fn new(
        programs: SharedPrograms,
        program: ProgramFd,
        ring: RingBuf<MapData>,
        logger: Option<EbpfLogger<&'static dyn log::Log>>,
        clocks: Arc<Clocks>,
        period_ns: u64,
    ) -> Result<Self> {
        let mut sampler = Self {
            cpus: BTreeMap::new(),
            ring,
            logger,
            program,
            clocks,
            period: JitteredPeriod::new(period_ns, fastrand::u64(..), clock::monotonic_ns()),
            cpus_checked_ns: 0,
            ticks: Vec::new(),
            events: Vec::new(),
            programs,
        };
        for cpu in online_cpus()? {
            match sampler.open(cpu) {
                // It has just gone offline.
                Err(error) if error.raw_os_error() == Some(libc::ENODEV) => {}
                other => other.with_context(|| format!("cannot open the clock event of CPU {cpu}"))?,
            }
        }
        Ok(sampler)
    }

    fn open(&mut self, cpu: u32) -> std::io::Result<()> {
        let event = CpuEvent::open(cpu, self.period.period_ns(), self.program.as_fd())?;
        self.clocks.restart(cpu);
        self.cpus.insert(
            cpu,
            Cpu { event, ticks: self.clocks.ticks_on(cpu), seen_alive_ns: clock::monotonic_ns() },
        );
        Ok(())
    }

    pub fn cpu_count(&self) -> usize {
        self.cpus.len()
    }

    pub fn start(&mut self) -> Result<()> {
        self.cpus
            .values()
            .try_for_each(|cpu| cpu.event.set_enabled(true))
            .context("cannot start the clock events")
    }

    pub fn stop(&mut self) {
        for (number, cpu) in &self.cpus {
            if let Err(error) = cpu.event.set_enabled(false) {
                log::warn!("cannot stop the clock event of CPU {number}: {error}");
            }
        }
    }

    /// Returns when there is something urgent to read, or after `patience`. True if `interrupt` is readable.
    pub fn wait(&self, interrupt: BorrowedFd, patience: Duration, can_read: bool) -> bool {
        let is_urgent = can_read && self.ticks.iter().any(|tick| tick.copy.is_some());
        let sources = [self.ring.as_fd()].into_iter().chain(self.cpus.values().map(|cpu| cpu.event.as_fd()));
        let mut sources: Vec<_> = ([interrupt].into_iter().chain(sources.filter(|_| can_read)))
            .map(|source| PollFd::from_borrowed_fd(source, PollFlags::IN))
            .collect();
        let timeout = Timespec::try_from(if is_urgent { Duration::ZERO } else { patience }).ok();
        poll(&mut sources, timeout.as_ref()).is_ok() && !sources[0].revents().is_empty()
    }

    pub fn read(&mut self) -> Batch {
        self.read_up_to(MAX_BATCH_BYTES)
    }

    /// After `stop`.
    pub fn read_rest(&mut self) -> Batch {
        let rest = self.read_up_to(usize::MAX);
        lock(&self.programs).close();
        rest
    }

    fn read_up_to(&mut self, max_bytes: usize) -> Batch {
        // Before reading: a record from before this time is then visible, whichever CPU wrote it.
        let mut until_ns = clock::monotonic_ns();
        let (mut bytes, mut codes) = (0, Vec::new());
        while let Some(record) = self.ring.next() {
            bytes += record.len();
            if let Some((time_ns, id, path)) = parse_notice(&record) {
                self.events.push((time_ns, Event::Cgroup { id, path }));
            } else if let Some(notice) = Notice::parse(&record) {
                codes.push(notice);
            } else {
                self.ticks.extend(Tick::parse(&record));
            }
            if bytes >= max_bytes {
                until_ns = until_ns.min(self.ticks.last().map_or(0, |tick| tick.header.time_ns));
                break;
            }
        }
        let cpus: Vec<_> = self.cpus.keys().copied().collect();
        cpus.into_iter().for_each(|cpu| self.read_events(cpu));
        if let Some(logger) = &mut self.logger {
            logger.flush();
        }
        self.ticks.sort_by_key(|tick| tick.header.time_ns);
        self.events.sort_by_key(|&(time_ns, _)| time_ns);
        let ticks =
            self.ticks.drain(..self.ticks.partition_point(|tick| tick.header.time_ns <= until_ns)).collect();
        let events: Vec<_> =
            self.events.drain(..self.events.partition_point(|event| event.0 <= until_ns)).collect();
        Batch { bytes: bytes + 256 * events.len(), ticks, events, codes, until_ns }
    }

    fn read_events(&mut self, cpu: u32) {
        let mut records = Vec::new();
        let was_full = self.cpus[&cpu].event.read_records(&mut records);
        sideband::parse(bytemuck::cast_slice(&records), &mut self.events);
        // The kernel reports a loss only once there is room again, which is too late to stop trusting.
        if was_full && let Some(&(last_ns, _)) = self.events.last() {
            self.events.push((last_ns, Event::Gap { lost_records: 0 }));
        }
    }

    pub fn vary_period(&mut self) {
        if !self.period.advance(clock::monotonic_ns()) {
            return;
        }
        let period_ns = self.period.period_ns();
        for (&number, cpu) in &self.cpus {
            self.clocks.excuse(number, clock::monotonic_ns() + period_ns + period_ns / 2);
            cpu.event
                .set_period(period_ns)
                .unwrap_or_else(|error| log::debug!("CPU {number}'s period: {error}"));
        }
    }

    /// Drops the events of CPUs that went offline, and starts one on each CPU that came online.
    pub fn follow_cpus(&mut self) {
        let now_ns = clock::monotonic_ns();
        if now_ns - self.cpus_checked_ns < SILENCE_NS {
            return;
        }
        self.cpus_checked_ns = now_ns;
        let mut dead = Vec::new();
        for (&number, cpu) in &mut self.cpus {
            let ticks = self.clocks.ticks_on(number);
            let is_silent =
                now_ns.saturating_sub(cpu.seen_alive_ns) > SILENCE_NS.max(3 * self.period.period_ns());
            if ticks != cpu.ticks || is_silent && cpu.event.is_alive() {
                (cpu.ticks, cpu.seen_alive_ns) = (ticks, now_ns);
            } else if is_silent {
                dead.push(number);
            }
        }
        for cpu in dead {
            log::debug!("CPU {cpu} went offline");
            self.read_events(cpu);
            self.cpus.remove(&cpu);
        }
        if self.cpus.len() >= self.clocks.possible_cpus() {
            return;
        }
        for cpu in online_cpus().into_iter().flatten() {
            if !self.cpus.contains_key(&cpu) {
                let started = self.open(cpu).and_then(|()| self.cpus[&cpu].event.set_enabled(true));
                log::debug!("CPU {cpu} came online: {started:?}");
                // Nobody heard what happened on it until now.
                self.events
                    .extend(started.ok().map(|()| (clock::monotonic_ns(), Event::Gap { lost_records: 0 })));
            }
        }
    }
}

fn online_cpus() -> Result<Vec<u32>> {
    aya::util::online_cpus().map_err(|(path, error)| anyhow!("cannot read {path}: {error}"))
}
