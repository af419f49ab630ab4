//! Draining the counts without a gap: two maps take turns in one slot.

use std::io;
use std::os::fd::AsFd;
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use aya::maps::{ArrayOfMaps, HashMap, IterableMap, Map, MapData};
use bytemuck::Zeroable;
use profiler_common::record::{Count, StackKey};
use profiler_support::sync::lock;

use super::cpus::CpuStates;
use super::memory::BpfMemory;
use super::pod::AyaPod;
use super::sys;
use super::waits::BpfWaits;
use crate::pipeline::{Counters, ProcessList, ThreadList, TickTotals};

type CountMap = HashMap<MapData, AyaPod<StackKey>, AyaPod<Count>>;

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

    fn drain(&self, is_sampling: bool) -> Result<Vec<(StackKey, Count)>> {
        lock(&self.counts).drain(is_sampling)
    }

    fn threads(&self) -> Option<Result<ThreadList>> {
        self.waits.as_ref().map(|waits| waits.list())
    }

    fn processes(&self) -> Option<Result<ProcessList>> {
        self.memory.as_ref().map(|memory| memory.list())
    }
}

pub struct Counts {
    slot: ArrayOfMaps<MapData, CountMap>,
    in_use: CountMap,
    spare: CountMap,
    keys: Vec<StackKey>,
    values: Vec<Count>,
}

impl Counts {
    pub(super) fn new(slot: Map, first: Map, second: Map, capacity: u32) -> Result<Self> {
        let mut counts = Self {
            slot: slot.try_into()?,
            in_use: first.try_into()?,
            spare: second.try_into()?,
            keys: vec![StackKey::zeroed(); capacity as usize],
            values: vec![Count::default(); capacity as usize],
        };
        counts.slot.set(0, &counts.in_use, 0)?;
        Ok(counts)
    }

    /// What was counted since the last drain. While samples still come, this waits for an RCU grace period:
    /// the kernel returns from the swap only when no program uses the old map any more.
    fn drain(&mut self, is_sampling: bool) -> Result<Vec<(StackKey, Count)>> {
        if is_sampling {
            self.slot.set(0, &self.spare, 0).context("cannot swap the count maps")?;
        }
        std::mem::swap(&mut self.in_use, &mut self.spare);
        let taken = self.take_spare().context("cannot read the counts")?;
        let entries = self.keys.iter().copied().zip(self.values.iter().copied()).take(taken);
        Ok(entries.filter(|(_, count)| count.samples > 0).collect())
    }

    /// In one call, since the kernel skips a tick that lands inside one.
    fn take_spare(&mut self) -> io::Result<usize> {
        let map = self.spare.map().fd().as_fd();
        // SAFETY: these are the map's own types.
        let batch = unsafe {
            sys::read_batch(sys::LOOKUP_AND_DELETE_BATCH, map, None, &mut self.keys, &mut self.values)
        };
        batch.map(|(count, _)| count)
    }
}
