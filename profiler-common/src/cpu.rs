//! What the BPF programs keep for each CPU, and share with user space through a memory map.

use bytemuck::{Pod, Zeroable};

use crate::countdown::Countdown;
use crate::counter::CounterReading;
use crate::event::{Account, Event};
use crate::wait::WaitBudget;

/// Only its own CPU writes it in the kernel, and it fills whole cache lines, so that neighbours share none.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CpuState {
    pub clock: TickClock,
    /// User space raises it after it has changed or removed an entry of a map that CPUs remember.
    pub maps_version: u64,
    /// The bits of [`crate::counts::count_state`].
    pub count_state: u64,
    /// The run-queue wait of the threads in scope that ended on this CPU.
    pub ended_wait_ns: u64,
    /// Indexed by [`Event`].
    pub accounts: [Account; Event::COUNT],
    /// The address of its idle task, once that has been seen to leave.
    pub idle_task: u64,
    pub wait_budget: WaitBudget,
    /// The ends of long waits and of threads that found no room in the ring, and the length of those waits.
    pub lost_wait_ends: u64,
    pub lost_wait_ns: u64,
    /// For page faults, or for a software event that takes the clock's place.
    pub countdown: Countdown,
    pub populate_countdown: Countdown,
    /// The reports of memory that was moved or given back that found no room in the ring.
    pub lost_memory_moves: u64,
    /// As of the hardware counter's last sample.
    pub counter: CounterReading,
    _padding: [u8; USED_BYTES.next_multiple_of(128) - USED_BYTES],
}

const USED_BYTES: usize = size_of::<TickClock>()
    + size_of::<WaitBudget>()
    + 2 * size_of::<Countdown>()
    + size_of::<CounterReading>()
    + 6 * 8
    + Event::COUNT * size_of::<Account>();

/// Works out how much time each tick of the CPU clock stands for.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct TickClock {
    /// When the previous tick came, or 0 if the time since then says nothing about the next.
    pub previous_ns: u64,
    pub late_ticks: u64,
    pub stalled_ns: u64,
    pub max_gap_ns: u64,
    /// User space sets it as it changes the period, which makes the kernel begin the running one again.
    pub lateness_allowed_until_ns: u64,
}

/// A tick weighs at most this many periods. The rest of a longer gap is a stall.
const MAX_PERIODS: u64 = 4;

impl TickClock {
    /// Returns the time that a tick stands for.
    #[inline(always)]
    pub fn tick(&mut self, now_ns: u64, period_ns: u64) -> u64 {
        let gap_ns = if self.previous_ns == 0 { period_ns } else { now_ns.wrapping_sub(self.previous_ns) };
        let weight_ns = gap_ns.min(MAX_PERIODS * period_ns);
        self.previous_ns = now_ns;
        let allowed_ns = if now_ns < self.lateness_allowed_until_ns { period_ns } else { 0 };
        self.late_ticks += u64::from(gap_ns > period_ns + period_ns / 2 + allowed_ns);
        self.stalled_ns += gap_ns - weight_ns;
        self.max_gap_ns = self.max_gap_ns.max(gap_ns);
        weight_ns
    }

    /// An idle CPU may skip ticks, and its sleep is not the next task's time.
    #[inline(always)]
    pub fn note_idle(&mut self) {
        self.previous_ns = 0;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_tick_weighs_the_elapsed_time_up_to_four_periods() {
        let mut clock = TickClock::zeroed();
        let weights = [1000, 1011, 1031, 1131].map(|now| clock.tick(now, 10));
        assert_eq!(weights, [10, 11, 20, 40]);
        assert_eq!((clock.late_ticks, clock.stalled_ns, clock.max_gap_ns), (2, 60, 100));
    }

    #[test]
    fn a_change_of_period_loses_no_time_and_is_not_late() {
        let mut clock = TickClock { lateness_allowed_until_ns: 1030, ..TickClock::zeroed() };
        let weights = [1000, 1019, 1038].map(|now| (clock.tick(now, 10), clock.late_ticks));
        assert_eq!(weights, [(10, 0), (19, 0), (19, 1)]);
    }

    #[test]
    fn waking_from_idle_is_not_late() {
        let mut clock = TickClock::zeroed();
        clock.tick(1000, 10);
        clock.note_idle();
        assert_eq!((clock.tick(9000, 10), clock.late_ticks, clock.stalled_ns), (10, 0, 0));
    }
}
