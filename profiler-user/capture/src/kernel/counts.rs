//! Draining the counts without a gap: two maps take turns in one slot.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::{Arc, Mutex};

use anyhow::{Context, Result};
use aya::maps::{ArrayOfMaps, HashMap, IterableMap, Map, MapData};
use bytemuck::{Pod, Zeroable};
use profiler_common::record::{Count, StackKey};
use profiler_support::sync::lock;

use super::cpus::CpuStates;
use super::pod::AyaPod;
use super::sys::bpf;
use crate::pipeline::{Counters, TickTotals};

type CountMap = HashMap<MapData, AyaPod<StackKey>, AyaPod<Count>>;

pub struct BpfCounters {
    pub(super) cpus: Arc<CpuStates>,
    pub(super) counts: Mutex<Counts>,
}

impl Counters for BpfCounters {
    fn totals(&self) -> TickTotals {
        self.cpus.totals()
    }

    fn drain(&self, is_sampling: bool) -> Result<Vec<(StackKey, Count)>> {
        lock(&self.counts).drain(is_sampling)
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
        const LOOKUP_AND_DELETE_BATCH: u32 = 25;
        #[repr(C)]
        #[derive(Clone, Copy, Pod, Zeroable)]
        struct Batch {
            from: u64,
            next: u64,
            keys: u64,
            values: u64,
            count: u32,
            map: i32,
        }
        let mut next = 0u64;
        let mut batch = Batch {
            from: 0,
            next: (&raw mut next) as u64,
            keys: self.keys.as_mut_ptr() as u64,
            values: self.values.as_mut_ptr() as u64,
            count: self.keys.len() as u32,
            map: self.spare.map().fd().as_fd().as_raw_fd(),
        };
        // SAFETY: both buffers have room for `count` entries of the map's own types.
        match unsafe { bpf(LOOKUP_AND_DELETE_BATCH, &mut batch) } {
            // This error marks the map's end.
            Err(error) if error.raw_os_error() != Some(libc::ENOENT) => Err(error),
            _ => Ok(batch.count as usize),
        }
    }
}
