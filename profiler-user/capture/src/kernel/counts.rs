//! Draining the counts without a gap: the two halves of their table take turns.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use bytemuck::Zeroable;
use profiler_common::counts::CountSlot;
use profiler_common::record::{Count, StackKey};
use profiler_support::sync::lock;

use super::cpus::CpuStates;
use super::mapped::SharedWords;
use super::memory::BpfMemory;
use super::waits::BpfWaits;
use crate::pipeline::{Counters, ProcessList, ThreadList, TickTotals};

pub struct BpfCounters {
    pub(super) cpus: Arc<CpuStates>,
    pub(super) counts: Mutex<Counts>,
    pub(super) waits: Option<Arc<BpfWaits>>,
    pub(super) memory: Option<Arc<BpfMemory>>,
}

impl Counters for BpfCounters {
    fn totals(&self) -> TickTotals {
        let mut totals = self.cpus.totals();
        totals.memory.skipped_calls =
            self.memory.as_ref().and_then(|memory| memory.skipped_calls()).unwrap_or(0);
        totals
    }

    fn drain(&self) -> Vec<(StackKey, Count)> {
        lock(&self.counts).drain(&self.cpus)
    }

    fn threads(&self) -> Option<Result<ThreadList>> {
        self.waits.as_ref().map(|waits| waits.list())
    }

    fn processes(&self) -> Option<Result<ProcessList>> {
        self.memory.as_ref().map(|memory| memory.list())
    }
}

pub struct Counts {
    table: SharedWords,
    slots_in_half: u32,
    half_in_use: u32,
}

impl Counts {
    pub(super) fn new(table: SharedWords) -> Self {
        let slots_in_half = (size_of_val(table.words()) / size_of::<CountSlot>() / 2) as u32;
        Self { table, slots_in_half, half_in_use: 0 }
    }

    /// What was counted since the last drain.
    fn drain(&mut self, cpus: &CpuStates) -> Vec<(StackKey, Count)> {
        cpus.switch_count_half();
        let first = self.half_in_use * self.slots_in_half;
        self.half_in_use ^= 1;
        let mut counts = Vec::new();
        for index in first..first + self.slots_in_half {
            let CountSlot { key, count } = self.table.load(index);
            if key != StackKey::zeroed() {
                self.table.store(index, CountSlot::zeroed());
            }
            if count.samples > 0 {
                counts.push((key, count));
            }
        }
        counts
    }
}
