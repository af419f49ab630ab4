//! The clock events of all online CPUs, and reading what they produce in the order of time.

use std::collections::BTreeMap;
use std::os::fd::{AsFd, BorrowedFd};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use aya::maps::{MapData, RingBuf};
use aya::programs::ProgramFd;
use aya_log::EbpfLogger;
use profiler_support::clock::{self, SECOND_NS};
use profiler_support::sync::lock;

use super::cpus::CpuStates;
use super::jitter::JitteredPeriod;
use super::memory::BpfMemory;
use super::perf::{CpuEvent, Trigger};
use super::perf_fd::{CPU_CHECK_INTERVAL, Woken, online_cpus, wait_for_any};
use super::programs::SharedPrograms;
use super::waits::BpfWaits;
use super::{ring, sideband};
use crate::pipeline::{Batch, Options, Record, Sample, Sampler};

/// A CPU that has not ticked for this long, and for three periods, may have been offline.
const SILENCE_NS: u64 = 50_000_000;
/// While some waits go without a stack, the pipeline is woken this often to look for long ones.
const WATCH_INTERVAL: Duration = Duration::from_millis(25);
const MAX_BATCH_BYTES: usize = 16 << 20;

pub struct BpfSampler {
    cpus: BTreeMap<u32, Cpu>,
    ring: RingBuf<MapData>,
    logger: Option<EbpfLogger<&'static dyn log::Log>>,
    program: ProgramFd,
    hooks: Hooks,
    options: Options,
    /// Some thread is being watched until then.
    watched_until_ns: u64,
    states: Arc<CpuStates>,
    period: JitteredPeriod,
    cpus_checked_ns: u64,
    /// Read already, but too new for the last batch.
    records: Vec<(u64, Record)>,
    programs: SharedPrograms,
}

/// The sources beside the clock.
pub struct Hooks {
    pub waits: Option<Arc<BpfWaits>>,
    pub memory: Option<Arc<BpfMemory>>,
}

struct Cpu {
    event: CpuEvent,
    ticks: u64,
    seen_alive_ns: u64,
    throttled_since_ns: Option<u64>,
}

impl Sampler for BpfSampler {
    fn start(&mut self) -> Result<usize> {
        self.cpus
            .values()
            .try_for_each(|cpu| cpu.event.set_enabled(true))
            .context("cannot start the clock events")?;
        if let Some(memory) = &self.hooks.memory {
            memory.start(&mut lock(&self.programs))?;
        }
        if let Some(waits) = &self.hooks.waits {
            self.records.push((clock::monotonic_ns(), Record::WaitsBegin));
            let sleepers = waits.start(&mut lock(&self.programs))?.into_iter();
            self.records
                .extend(sleepers.map(|sample| (sample.tick.time_ns, Record::Sample(Box::new(sample)))));
        }
        Ok(self.cpus.len())
    }

    fn wait(&mut self, interrupt: BorrowedFd, timeout: Duration, can_read: bool) -> bool {
        let needs_process = |(_, record): &(u64, Record)| record.sample().is_some_and(Sample::needs_process);
        let is_urgent = can_read && self.records.iter().any(needs_process);
        let is_watching = clock::monotonic_ns() < self.watched_until_ns;
        let timeout = if is_watching { timeout.min(WATCH_INTERVAL) } else { timeout };
        let mut left = if is_urgent { Duration::ZERO } else { timeout };
        loop {
            self.follow_cpus();
            self.vary_period();
            let sources =
                [self.ring.as_fd()].into_iter().chain(self.cpus.values().map(|cpu| cpu.event.as_fd()));
            let woken = wait_for_any(interrupt, sources.filter(|_| can_read), left.min(CPU_CHECK_INTERVAL));
            left = left.saturating_sub(CPU_CHECK_INTERVAL);
            // Once processes come and go, so may their files, and the samples in those need their names before that.
            let has_news = || self.cpus.values().any(|cpu| cpu.event.has_records());
            if woken != Woken::Timeout || left.is_zero() || !can_read || has_news() {
                return woken == Woken::Interrupt;
            }
        }
    }

    fn read(&mut self) -> Batch {
        self.read_up_to(MAX_BATCH_BYTES)
    }

    fn stop(&mut self) {
        if let Some(memory) = &self.hooks.memory {
            memory.stop(&mut lock(&self.programs));
        }
        if let Some(waits) = &self.hooks.waits {
            waits.stop(&mut lock(&self.programs));
        }
        for (number, cpu) in &self.cpus {
            if let Err(error) = cpu.event.set_enabled(false) {
                log::warn!("cannot stop the clock event of CPU {number}: {error}");
            }
        }
    }

    fn read_rest(&mut self) -> Batch {
        let rest = self.read_up_to(usize::MAX);
        lock(&self.programs).close();
        rest
    }
}

impl BpfSampler {
    pub(super) fn new(
        programs: SharedPrograms,
        program: ProgramFd,
        hooks: Hooks,
        ring: RingBuf<MapData>,
        logger: Option<EbpfLogger<&'static dyn log::Log>>,
        states: Arc<CpuStates>,
        options: Options,
    ) -> Result<Self> {
        let period_ns = SECOND_NS / u64::from(options.frequency);
        let mut sampler = Self {
            cpus: BTreeMap::new(),
            ring,
            logger,
            program,
            hooks,
            options,
            watched_until_ns: 0,
            states,
            period: JitteredPeriod::new(period_ns, fastrand::u64(..), clock::monotonic_ns()),
            cpus_checked_ns: 0,
            records: Vec::new(),
            programs,
        };
        for cpu in online_cpus()? {
            match sampler.open(cpu) {
                // It has just gone offline.
                Err(error) if error.raw_os_error() == Some(libc::ENODEV) => {}
                other => {
                    let name = options.event.map_or("clock", |event| event.name);
                    other.with_context(|| format!("cannot open the {name} event of CPU {cpu}"))?
                }
            }
        }
        Ok(sampler)
    }

    fn open(&mut self, cpu: u32) -> std::io::Result<()> {
        let on_fault = self.hooks.memory.as_ref().map(|memory| memory.on_fault.as_fd());
        let trigger = match self.options.event {
            Some(event) => Trigger::Event { event, frequency: self.options.frequency },
            None => Trigger::Clock { period_ns: self.period.period_ns() },
        };
        let event = CpuEvent::open(cpu, trigger, self.program.as_fd(), on_fault)?;
        self.states.restart(cpu);
        self.cpus.insert(
            cpu,
            Cpu {
                event,
                ticks: self.states.ticks_on(cpu),
                seen_alive_ns: clock::monotonic_ns(),
                throttled_since_ns: None,
            },
        );
        Ok(())
    }

    pub fn cpu_count(&self) -> usize {
        self.cpus.len()
    }

    fn read_up_to(&mut self, max_bytes: usize) -> Batch {
        // Before reading: a record from before this time is then visible, whichever CPU wrote it.
        let mut until_ns = clock::monotonic_ns();
        let mut bytes = 0;
        while let Some(bytes_read) = self.ring.next() {
            bytes += bytes_read.len();
            let Some((time_ns, record)) = ring::parse(&bytes_read) else { continue };
            if let Record::Thread(record) = &record {
                self.watched_until_ns = self.watched_until_ns.max(record.thread.watched_until_ns);
            }
            let is_last =
                bytes >= max_bytes && (record.sample().is_some() || matches!(record, Record::Thread(_)));
            self.records.push((time_ns, record));
            if is_last {
                until_ns = until_ns.min(time_ns);
                break;
            }
        }
        let cpus: Vec<_> = self.cpus.keys().copied().collect();
        cpus.into_iter().for_each(|cpu| self.read_sideband(cpu));
        if let Some(logger) = &mut self.logger {
            logger.flush();
        }
        self.records.sort_by_key(|(time_ns, record)| (*time_ns, record.sample().is_some()));
        let due = self.records.partition_point(|&(time_ns, _)| time_ns <= until_ns);
        let records: Vec<_> = self.records.drain(..due).collect();
        Batch { bytes: bytes + 256 * records.len(), records, until_ns }
    }

    fn read_sideband(&mut self, cpu: u32) {
        let Some(Cpu { event, throttled_since_ns, .. }) = self.cpus.get_mut(&cpu) else { return };
        let was_full = event.read_records(|record| {
            // The clock's program sees its own gaps.
            if self.options.event.is_some()
                && let Some(length_ns) = sideband::throttled_ns(record, throttled_since_ns)
            {
                self.states.add_stall(cpu, length_ns);
            }
            sideband::parse(record, &mut self.records);
        });
        // The kernel reports a loss only once there is room again, which is too late to stop trusting.
        if was_full && let Some(&(last_ns, _)) = self.records.last() {
            self.records.push((last_ns, Record::Lost { records: 0 }));
        }
    }

    fn vary_period(&mut self) {
        if self.options.event.is_some() || !self.period.advance(clock::monotonic_ns()) {
            return;
        }
        let period_ns = self.period.period_ns();
        for (&number, cpu) in &self.cpus {
            self.states.allow_lateness(number, clock::monotonic_ns() + period_ns + period_ns / 2);
            cpu.event
                .set_period(period_ns)
                .unwrap_or_else(|error| log::debug!("CPU {number}'s period: {error}"));
        }
    }

    /// Drops the events of CPUs that went offline, and starts one on each CPU that came online.
    fn follow_cpus(&mut self) {
        let now_ns = clock::monotonic_ns();
        if now_ns - self.cpus_checked_ns < SILENCE_NS {
            return;
        }
        self.cpus_checked_ns = now_ns;
        let mut dead = Vec::new();
        for (&number, cpu) in &mut self.cpus {
            let ticks = self.states.ticks_on(number);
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
            self.read_sideband(cpu);
            self.cpus.remove(&cpu);
        }
        if self.cpus.len() >= self.states.possible_cpus() {
            return;
        }
        for cpu in online_cpus().into_iter().flatten() {
            if !self.cpus.contains_key(&cpu) {
                let started = self.open(cpu).and_then(|()| self.cpus[&cpu].event.set_enabled(true));
                log::debug!("CPU {cpu} came online: {started:?}");
                // Nobody heard what happened on it until now.
                if started.is_ok() {
                    self.records.push((clock::monotonic_ns(), Record::Lost { records: 0 }));
                }
            }
        }
    }
}
