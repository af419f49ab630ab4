//! The kernel's count of every CPU's ticks, read without a system call.

use std::mem::offset_of;
use std::sync::atomic::{AtomicU64, Ordering};

use profiler_common::clock::{CpuClock, Outcome};

use super::mapped::SharedWords;

const WORDS: usize = size_of::<CpuClock>() / 8;

pub struct Clocks(pub(super) SharedWords);

/// Over all CPUs.
#[derive(Clone, Copy, Debug, Default)]
pub struct TickTotals {
    pub ticks: u64,
    pub taken: u64,
    pub idle: u64,
    pub out_of_scope: u64,
    pub lost_ring_full: u64,
    pub late_ticks: u64,
    pub stalled_ns: u64,
    pub max_gap_ns: u64,
    pub ended_wait_ns: u64,
}

impl TickTotals {
    /// The longest gap is that of the whole recording so far.
    pub fn since(&self, earlier: &Self) -> Self {
        self.combined(earlier, u64::saturating_sub)
    }

    pub fn plus(&self, other: &Self) -> Self {
        self.combined(other, u64::saturating_add)
    }

    fn combined(&self, other: &Self, combine: fn(u64, u64) -> u64) -> Self {
        Self {
            ticks: combine(self.ticks, other.ticks),
            taken: combine(self.taken, other.taken),
            idle: combine(self.idle, other.idle),
            out_of_scope: combine(self.out_of_scope, other.out_of_scope),
            lost_ring_full: combine(self.lost_ring_full, other.lost_ring_full),
            late_ticks: combine(self.late_ticks, other.late_ticks),
            stalled_ns: combine(self.stalled_ns, other.stalled_ns),
            max_gap_ns: self.max_gap_ns.max(other.max_gap_ns),
            ended_wait_ns: combine(self.ended_wait_ns, other.ended_wait_ns),
        }
    }
}

impl Clocks {
    fn cpus(&self) -> &[[AtomicU64; WORDS]] {
        self.0.words().as_chunks().0
    }

    pub(super) fn possible_cpus(&self) -> usize {
        self.cpus().len()
    }

    fn read(words: &[AtomicU64; WORDS]) -> CpuClock {
        bytemuck::cast(words.each_ref().map(|word| word.load(Ordering::Relaxed)))
    }

    pub(super) fn ticks_on(&self, cpu: u32) -> u64 {
        self.cpus().get(cpu as usize).map_or(0, |words| Self::read(words).ticks)
    }

    /// Keeps the time that a CPU was offline from counting as a stall. It must not be ticking.
    pub(super) fn restart(&self, cpu: u32) {
        if let Some(words) = self.cpus().get(cpu as usize) {
            words[offset_of!(CpuClock, previous_ns) / 8].store(0, Ordering::Relaxed);
        }
    }

    /// Until then, a tick that is up to a period late is not counted as late.
    pub(super) fn excuse(&self, cpu: u32, until_ns: u64) {
        if let Some(words) = self.cpus().get(cpu as usize) {
            words[offset_of!(CpuClock, excused_until_ns) / 8].store(until_ns, Ordering::Relaxed);
        }
    }

    /// Makes every CPU look its bindings up again.
    pub(super) fn outdate_bindings(&self) {
        for words in self.cpus() {
            words[offset_of!(CpuClock, bindings_version) / 8].fetch_add(1, Ordering::Release);
        }
    }

    pub fn totals(&self) -> TickTotals {
        let totals = self.cpus().iter().map(Self::read).map(|cpu| TickTotals {
            ticks: cpu.ticks,
            taken: cpu.outcomes[Outcome::Taken as usize],
            idle: cpu.outcomes[Outcome::Idle as usize],
            out_of_scope: cpu.outcomes[Outcome::OutOfScope as usize],
            lost_ring_full: cpu.outcomes[Outcome::LostRingFull as usize],
            late_ticks: cpu.late_ticks,
            stalled_ns: cpu.stalled_ns,
            max_gap_ns: cpu.max_gap_ns,
            ended_wait_ns: cpu.ended_wait_ns,
        });
        totals.fold(TickTotals::default(), |sum, cpu| sum.plus(&cpu))
    }
}
