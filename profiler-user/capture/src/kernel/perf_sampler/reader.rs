//! From the buffers' records to the pipeline's, in the order of time and with the account of every tick.

use std::collections::BTreeMap;

use bytemuck::Zeroable;
use profiler_common::cpu::TickClock;
use profiler_common::unwind::Stop;
use profiler_profiles::formats::perf_data::{self, Facts, context};
use profiler_profiles::printable;

use super::access::Access;
use super::events::sample_format;
use super::filter::{Duplicates, ScopeFilter};
use super::tasks::LiveTasks;
use crate::kernel::sideband;
use crate::perf_data::{TaskNames, convert_sample};
use crate::pipeline::{Batch, CallChainEntry, Record, Sample, TickTotals};
use crate::process::procfs;

enum Pending {
    /// With the id of its event. It has no names yet.
    Sample(Box<Sample>, u64),
    SideBand(Vec<u8>),
    /// Side-band records may be missing from here on.
    Gap,
}

pub struct Reader {
    pub filter: ScopeFilter,
    pub has_missed_forks: bool,
    /// What all samples so far stand for, the lost ones too.
    pub sampled_weight: u64,
    access: Access,
    format: Facts,
    tasks: LiveTasks,
    duplicates: Duplicates,
    /// Only the ticks of a whole CPU follow one another.
    clocks: BTreeMap<u32, TickClock>,
    totals: TickTotals,
    pending: Vec<(u64, Pending)>,
    has_warned_of_set_id: bool,
}

impl Reader {
    pub fn new(access: Access, filter: ScopeFilter, tasks: LiveTasks) -> Self {
        Self {
            filter,
            has_missed_forks: false,
            sampled_weight: 0,
            access,
            format: sample_format(),
            tasks,
            duplicates: Duplicates::default(),
            clocks: BTreeMap::new(),
            totals: TickTotals::default(),
            pending: Vec::new(),
            has_warned_of_set_id: false,
        }
    }

    pub fn clock(&mut self, cpu: u32) -> &mut TickClock {
        self.clocks.entry(cpu).or_insert_with(TickClock::zeroed)
    }

    pub fn totals(&self) -> TickTotals {
        self.clocks.values().fold(
            self.totals,
            |sum, &TickClock { late_ticks, stalled_ns, max_gap_ns, .. }| {
                sum.plus(&TickTotals { late_ticks, stalled_ns, max_gap_ns, ..TickTotals::default() })
            },
        )
    }

    /// Takes a record from a CPU's buffer of samples.
    pub fn add_sample(&mut self, cpu: u32, period: u64, mut record: &[u8]) {
        let Some((kind, misc, body)) = sideband::split_record(&mut record) else { return };
        match perf_data::parse_record(&self.format, 0, kind, misc, body) {
            Ok(Some(perf_data::Record::Sample(sample))) => self.add_tick(&sample, period),
            Ok(Some(perf_data::Record::Lost(count))) => {
                self.totals.ticks += count;
                self.totals.lost_ring_full += count;
                self.sampled_weight += count * period;
                self.clock(cpu).note_idle();
            }
            _ => {}
        }
    }

    fn add_tick(&mut self, sample: &perf_data::Sample, period: u64) {
        let weight = match self.access {
            Access::AllProcesses => self.clock(sample.cpu).tick(sample.time_ns, period),
            Access::OwnProcesses | Access::OwnUserCode => period,
        };
        self.sampled_weight += weight;
        // The idle task has PID 0, like all that are outside our PID namespace. One that has just ended has -1.
        if sample.pid == 0 && sample.registers.is_empty() {
            self.totals.ticks += 1;
            self.totals.idle += 1;
            return self.clock(sample.cpu).note_idle();
        }
        if sample.pid == 0 || sample.pid == u32::MAX {
            self.totals.ticks += 1;
            self.totals.out_of_scope += 1;
            return;
        }
        let mut converted = convert_sample(&self.format, sample, weight, TaskNames::default());
        if sample.context == context::KERNEL && sample.stack.is_empty() {
            converted.call_chain.retain(|entry| matches!(entry, CallChainEntry::Kernel(_)));
            converted.copy = None;
            converted.user.stop =
                if sample.registers.is_empty() { Stop::KernelThread } else { Stop::NoUserMemory };
        }
        self.pending.push((sample.time_ns, Pending::Sample(Box::new(converted), sample.id)));
    }

    pub fn add_side_band(&mut self, record: &[u8]) {
        if let Some(time) = record.last_chunk() {
            self.pending.push((u64::from_ne_bytes(*time), Pending::SideBand(record.into())));
        }
    }

    /// Says that records may be missing after the one that was added last.
    pub fn add_gap(&mut self) {
        let last_ns = self.pending.last().map_or(0, |&(time_ns, _)| time_ns);
        self.pending.push((last_ns, Pending::Gap));
    }

    /// Later records are kept for the next batch.
    pub fn batch_until(&mut self, until_ns: u64) -> Batch {
        self.pending.sort_by_key(|(time_ns, pending)| (*time_ns, matches!(pending, Pending::Sample(..))));
        let due = self.pending.partition_point(|&(time_ns, _)| time_ns <= until_ns);
        let mut records = Vec::with_capacity(due);
        for (time_ns, pending) in self.pending.drain(..due).collect::<Vec<_>>() {
            match pending {
                Pending::Sample(sample, event_id) => self.take_sample(sample, event_id, &mut records),
                Pending::SideBand(record) => self.take_side_band(&record, &mut records),
                Pending::Gap => {
                    self.forget_tasks();
                    records.push((time_ns, Record::Lost { records: 0 }));
                }
            }
        }
        let mut batch = Batch { bytes: 512 * records.len(), records, until_ns };
        batch.bytes += batch.samples().flat_map(|it| &it.copy).map(|copy| copy.bytes.len()).sum::<usize>();
        batch
    }

    fn take_sample(&mut self, mut sample: Box<Sample>, event_id: u64, into: &mut Vec<(u64, Record)>) {
        let tick = sample.tick;
        if self.access != Access::AllProcesses && self.duplicates.is_duplicate(tick.tid, tick.cpu, event_id) {
            return;
        }
        self.totals.ticks += 1;
        let TaskNames { comm, thread, exe } = self.tasks.names(tick.pid, tick.tid);
        let is_in_scope = self.filter.contains(tick.pid, comm.as_deref());
        let image = (is_in_scope != Some(false)).then(|| self.tasks.image(tick.pid, tick.time_ns, into));
        let Some(image) = image.filter(|image| is_in_scope.is_some() || image.cgroup != 0) else {
            self.totals.out_of_scope += 1;
            return;
        };
        // A process that is exiting has no user registers either.
        if sample.user.stop == Stop::KernelThread && exe.is_some() {
            sample.user.stop = Stop::NoUserMemory;
        }
        (sample.comm, sample.thread, sample.exe) = (comm, thread, exe);
        (sample.image, sample.cgroup, sample.awaits_verdict) =
            (image.key, image.cgroup, is_in_scope.is_none());
        self.totals.taken += 1;
        into.push((tick.time_ns, Record::Sample(sample)));
    }

    fn take_side_band(&mut self, mut bytes: &[u8], into: &mut Vec<(u64, Record)>) {
        let Some((time_ns, Some(record))) = sideband::next_record(&mut bytes) else { return };
        match record {
            perf_data::Record::Fork { pid, parent, tid, .. } => {
                self.duplicates.forget(tid);
                if pid == tid {
                    self.filter.marks.inherit(parent, pid);
                }
            }
            perf_data::Record::Exit { pid, tid } => {
                self.duplicates.forget(tid);
                if pid == tid && self.access != Access::AllProcesses {
                    self.warn_if_set_id(pid);
                }
            }
            perf_data::Record::Lost(_) => self.forget_tasks(),
            _ => {}
        }
        self.tasks.take(time_ns, record, into);
    }

    fn forget_tasks(&mut self) {
        self.tasks.forget_names();
        self.duplicates = Duplicates::default();
        self.has_missed_forks = true;
    }

    /// The kernel takes our events from a process that gains another user or group, and reports that as its exit.
    fn warn_if_set_id(&mut self, pid: u32) {
        let own_ids =
            [("Uid", rustix::process::getuid().as_raw()), ("Gid", rustix::process::getgid().as_raw())];
        let has_other_id = |&(key, own): &(&str, u32)| {
            procfs::status_numbers(pid, key).is_some_and(|ids| ids.iter().any(|&id| id != own))
        };
        if !self.has_warned_of_set_id && own_ids.iter().any(has_other_id) {
            self.has_warned_of_set_id = true;
            let name =
                printable(&String::from_utf8_lossy(&procfs::comm(pid).unwrap_or_default())).to_string();
            log::warn!(
                "PID {pid} ({name}) now runs as another user or group, so it and its children are not profiled. \
                 Fix: run the profiler with sudo"
            );
        }
    }
}
