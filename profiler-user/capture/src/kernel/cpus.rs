//! Each CPU's state in the kernel, read and written without a system call.

use std::mem::offset_of;
use std::sync::atomic::{AtomicU64, Ordering};
use std::thread;
use std::time::Duration;

use profiler_common::counts::count_state;
use profiler_common::cpu::CpuState;
use profiler_common::event::Event;

use super::mapped::SharedWords;
use crate::pipeline::{MemoryTotals, TickTotals, WaitTotals};

const WORDS: usize = size_of::<CpuState>() / 8;

pub struct CpuStates(pub(super) SharedWords);

impl CpuStates {
    fn cpus(&self) -> &[[AtomicU64; WORDS]] {
        self.0.words().as_chunks().0
    }

    pub(super) fn possible_cpus(&self) -> usize {
        self.cpus().len()
    }

    fn read(words: &[AtomicU64; WORDS]) -> CpuState {
        bytemuck::cast(words.each_ref().map(|word| word.load(Ordering::Relaxed)))
    }

    pub(super) fn ticks_on(&self, cpu: u32) -> u64 {
        self.cpus()
            .get(cpu as usize)
            .map_or(0, |words| Self::read(words).accounts[Event::CpuClock as usize].seen)
    }

    /// Keeps the time that a CPU was offline from counting as a stall. It must not be ticking.
    pub(super) fn restart(&self, cpu: u32) {
        if let Some(words) = self.cpus().get(cpu as usize) {
            words[offset_of!(CpuState, clock.previous_ns) / 8].store(0, Ordering::Relaxed);
        }
    }

    /// Until then, a tick that is up to a period late is not counted as late.
    pub(super) fn allow_lateness(&self, cpu: u32, until_ns: u64) {
        if let Some(words) = self.cpus().get(cpu as usize) {
            words[offset_of!(CpuState, clock.lateness_allowed_until_ns) / 8]
                .store(until_ns, Ordering::Relaxed);
        }
    }

    /// A counter's program cannot see for how long the kernel has throttled it.
    pub(super) fn add_stall(&self, cpu: u32, length_ns: u64) {
        if let Some(words) = self.cpus().get(cpu as usize) {
            words[offset_of!(CpuState, clock.stalled_ns) / 8].fetch_add(length_ns, Ordering::Relaxed);
            words[offset_of!(CpuState, clock.max_gap_ns) / 8].fetch_max(length_ns, Ordering::Relaxed);
        }
    }

    /// Makes every CPU forget what it has found in the maps.
    pub(super) fn outdate_maps(&self) {
        for words in self.cpus() {
            words[offset_of!(CpuState, maps_version) / 8].fetch_add(1, Ordering::Release);
        }
    }

    /// Makes every CPU count in the table's other half, and returns once no program uses the old one.
    pub(super) fn switch_count_half(&self) {
        let states = || self.cpus().iter().map(|words| &words[offset_of!(CpuState, count_state) / 8]);
        states().for_each(|state| _ = state.fetch_xor(count_state::HALF, Ordering::SeqCst));
        for state in states() {
            while state.load(Ordering::SeqCst) >= count_state::USER {
                thread::sleep(Duration::from_micros(50));
            }
        }
    }

    pub fn totals(&self) -> TickTotals {
        let totals = self.cpus().iter().map(Self::read).map(|cpu| {
            let (account, waits) =
                (cpu.accounts[Event::CpuClock as usize], cpu.accounts[Event::OffCpu as usize]);
            let (faults, calls) =
                (cpu.accounts[Event::Fault as usize], cpu.accounts[Event::Populate as usize]);
            TickTotals {
                ticks: account.seen,
                taken: account.taken,
                idle: account.idle,
                out_of_scope: account.out_of_scope,
                lost_ring_full: account.lost_ring_full,
                late_ticks: cpu.clock.late_ticks,
                stalled_ns: cpu.clock.stalled_ns,
                max_gap_ns: cpu.clock.max_gap_ns,
                ended_wait_ns: cpu.ended_wait_ns,
                unsampled_ns: 0,
                waits: WaitTotals {
                    seen: waits.seen,
                    sampled: waits.taken,
                    skipped: waits.skipped,
                    out_of_scope: waits.out_of_scope,
                    lost_ring_full: waits.lost_ring_full,
                    lost_table_full: waits.lost_table_full,
                    lost_ends: cpu.lost_wait_ends,
                    lost_ns: cpu.lost_wait_ns,
                },
                memory: MemoryTotals {
                    drawn: faults.seen + calls.seen,
                    sampled: faults.taken + calls.taken,
                    not_anonymous: faults.skipped + calls.skipped,
                    out_of_scope: faults.out_of_scope + calls.out_of_scope,
                    lost_ring_full: faults.lost_ring_full + calls.lost_ring_full,
                    lost_moves: cpu.lost_memory_moves,
                    ..MemoryTotals::default()
                },
            }
        });
        totals.fold(TickTotals::default(), |sum, cpu| sum.plus(&cpu))
    }
}
