//! What the BPF programs keep about each thread's waits, and how they choose the waits that get a stack.
//!
//! Every wait is timed. A stack can be taken only as the thread leaves the CPU, before the wait's length is known, so
//! a thread that waits often has only some of its waits sampled. A wait that is sampled or long is reported when it
//! ends. The others are summed by their length, and user space shares each sum among the sampled waits of that length.

use bytemuck::{Pod, Zeroable};

use crate::hash::mix;
use crate::record::{Header, MAX_KERNEL_FRAMES, StackKey};
use crate::runtime::Thread;
use crate::scope::Comm;
use crate::unwind::Registers;

const SECOND_NS: u64 = 1_000_000_000;

/// A wait of this length, about 8 ms, is reported even if it was not sampled.
pub const LONG_WAIT_NS: u64 = 1 << 23;
/// The shorter waits are summed in this many classes of length. Each reaches four times as far as the one before.
pub const SHORT_CLASSES: usize = 6;
/// The start of a wait that began before the recording did.
pub const BEFORE_RECORDING_NS: u64 = 1;

#[repr(u8)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum WaitKind {
    Sleeping,
    Uninterruptible,
    Runnable,
}

impl WaitKind {
    /// In the order of their numbers.
    pub const ALL: [Self; 3] = [Self::Sleeping, Self::Uninterruptible, Self::Runnable];
}

/// The bits of `task_struct.__state` that matter here.
pub mod task_state {
    pub const RUNNING: u32 = 0;
    pub const UNINTERRUPTIBLE: u32 = 0x2;
    pub const DEAD: u32 = 0x80;
    /// An idle kernel thread sleeps uninterruptibly with this, and does not count towards the load.
    pub const NO_LOAD: u32 = 0x400;
}

/// A thread's time from leaving a CPU to getting one again. It is blocked until it is woken, and runnable from then on.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Wait {
    /// 0 while the thread runs.
    pub began_ns: u64,
    /// 0 while the thread is blocked.
    pub woken_ns: u64,
    /// That of its stack, or zeros if it has none.
    pub key: StackKey,
    pub is_uninterruptible: u64,
}

impl Wait {
    #[inline(always)]
    pub fn new(began_ns: u64, state: u32) -> Self {
        let how = state & (task_state::UNINTERRUPTIBLE | task_state::NO_LOAD);
        Self {
            began_ns,
            woken_ns: if state == task_state::RUNNING { began_ns } else { 0 },
            key: StackKey::zeroed(),
            is_uninterruptible: (how == task_state::UNINTERRUPTIBLE).into(),
        }
    }

    #[inline(always)]
    pub fn is_sampled(&self) -> bool {
        self.key.frames != 0
    }

    /// Whether user space hears of it, if it ends now or later.
    #[inline(always)]
    pub fn is_reported(&self, now_ns: u64) -> bool {
        self.is_sampled() || now_ns.saturating_sub(self.began_ns) >= LONG_WAIT_NS
    }

    #[inline(always)]
    pub fn blocked_kind(&self) -> WaitKind {
        if self.is_uninterruptible != 0 { WaitKind::Uninterruptible } else { WaitKind::Sleeping }
    }
}

/// The class of a length below [`LONG_WAIT_NS`].
#[inline(always)]
pub fn short_class(length_ns: u64) -> usize {
    (0..SHORT_CLASSES - 1).filter(|&class| length_ns >= short_class_limit_ns(class)).count()
}

#[inline(always)]
pub const fn short_class_limit_ns(class: usize) -> u64 {
    LONG_WAIT_NS >> (2 * (SHORT_CLASSES - 1 - class))
}

/// One thread in scope. Its key is the address of its `task_struct`.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ThreadWaits {
    pub wait: Wait,
    /// When it left a CPU last, and the moving average of the time from one wait to the next.
    pub left_ns: u64,
    pub mean_gap_ns: u64,
    /// When it got a CPU or had a tick last, and its time on a CPU from its last tick up to then.
    pub running_since_ns: u64,
    pub ran_ns: u64,
    /// By how much its ticks' weights had fallen short of its time on a CPU, as of the last tick.
    pub unweighed_ns: i64,
    pub ticks: u64,
    /// User space has been told to look for long waits without a stack until then.
    pub watched_until_ns: u64,
    /// The time that was wanted between its samples, when one of its waits last went without.
    pub interval_ns: u64,
    /// When it got this entry. The address of a task that has ended is used again.
    pub tracked_since_ns: u64,
    /// When the thread was created, and how long it had been runnable before it got this entry.
    pub created_ns: u64,
    pub earlier_delay_ns: u64,
    /// In the profiler's PID namespace.
    pub tid: u32,
    /// 1 once user space has had a stack of it, and with that its names.
    pub is_described: u32,
    /// The time in the waits that were not reported, by [`WaitKind`] and class. It only grows.
    pub unreported_ns: [[u64; SHORT_CLASSES]; 3],
}

impl ThreadWaits {
    /// A new thread's first waits are all sampled.
    pub const FIRST_GAP_NS: u64 = 16_000_000;

    /// Draws whether the wait that begins now is sampled, so that the thread has one sample in each interval. The
    /// chance changes slowly, or it would favour some places in a loop of waits.
    #[inline(always)]
    pub fn draw(&mut self, now_ns: u64, interval_ns: u64, seed: u64) -> bool {
        const AVERAGED_WAITS: u64 = 128;
        let gap_ns = now_ns.saturating_sub(self.left_ns).min(SECOND_NS);
        self.left_ns = now_ns;
        self.mean_gap_ns = (self.mean_gap_ns.wrapping_mul(AVERAGED_WAITS - 1) + gap_ns) / AVERAGED_WAITS;
        let random_part_ns = (mix(seed, now_ns) >> 32).wrapping_mul(interval_ns) >> 32;
        self.is_described == 0 || random_part_ns < self.mean_gap_ns
    }

    /// Corrects a tick's weight, so that a thread's ticks add up to the time between its waits. By chance they would
    /// be off by several percent. The correction does not depend on where this tick landed, so it favours no stack.
    #[inline(always)]
    pub fn weigh_tick(&mut self, now_ns: u64, weight_ns: u64) -> u64 {
        let corrected_ns = (weight_ns as i64).wrapping_add(self.unweighed_ns >> 1).max(weight_ns as i64 >> 2);
        let ran_ns = self.ran_ns.wrapping_add(now_ns.saturating_sub(self.running_since_ns));
        // The first tick stands for the time after the last one too, so it keeps its weight.
        if self.ticks != 0 {
            self.unweighed_ns = self.unweighed_ns.wrapping_add(ran_ns as i64).wrapping_sub(corrected_ns);
        }
        self.ticks = self.ticks.wrapping_add(1);
        (self.running_since_ns, self.ran_ns) = (now_ns, 0);
        corrected_ns as u64
    }

    /// Adds the wait, which has been woken, to the sums.
    #[inline(always)]
    pub fn add_unreported(&mut self, ended_ns: u64) {
        let Wait { began_ns, woken_ns, .. } = self.wait;
        let parts = [
            (self.wait.blocked_kind(), woken_ns.saturating_sub(began_ns)),
            (WaitKind::Runnable, ended_ns.saturating_sub(woken_ns)),
        ];
        for (kind, length_ns) in parts {
            if let Some(sum) = self.unreported_ns[kind as usize].get_mut(short_class(length_ns)) {
                *sum = sum.wrapping_add(length_ns);
            }
        }
    }
}

/// The first place where a thread's entry is looked for.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct ThreadSlot {
    /// The address of the `task_struct` whose entry it holds, or 0.
    pub task: u64,
    /// How many other threads belong here, and are in the hash map instead.
    pub displaced: u64,
    pub thread: ThreadWaits,
    /// Two threads may run on different CPUs, so they share no cache line.
    _padding: [u64; 3],
}
const _: () = assert!(size_of::<ThreadSlot>().is_multiple_of(64));

impl ThreadSlot {
    pub const COUNT: u32 = 1 << 12;

    #[inline(always)]
    pub const fn index(task: u64) -> u32 {
        (mix(1, task) >> 32) as u32 % Self::COUNT
    }
}

/// Keeps one CPU within its budget of sampled waits, by setting the time between two samples of one thread.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct WaitBudget {
    interval_ns: u64,
    round_began_ns: u64,
    samples: u64,
    waits: u64,
    /// In the last round.
    waits_a_second: u64,
}

impl WaitBudget {
    const ROUNDS_A_SECOND: u64 = 8;
    const ROUND_NS: u64 = SECOND_NS / Self::ROUNDS_A_SECOND;

    /// What is left of the budget. Timing the waits takes its part of it, so a storm of them gets fewer samples.
    #[inline(always)]
    pub fn samples_a_second(&self, budget: u64) -> u64 {
        const WAITS_AS_DEAR_AS_A_SAMPLE: u64 = 32;
        budget - (self.waits_a_second / WAITS_AS_DEAR_AS_A_SAMPLE).min(budget - budget / 4)
    }

    /// Is called for each wait. Threads that wait less often than this have every wait sampled.
    #[inline(always)]
    pub fn interval_ns(&mut self, now_ns: u64, samples_a_second: u64) -> u64 {
        let allowed = samples_a_second / Self::ROUNDS_A_SECOND;
        let elapsed_ns = now_ns.wrapping_sub(self.round_began_ns);
        self.waits += 1;
        if elapsed_ns >= Self::ROUND_NS || self.samples > allowed {
            let rounds = elapsed_ns / Self::ROUND_NS;
            if rounds == 0 {
                self.interval_ns = (self.interval_ns + self.interval_ns / 4).min(SECOND_NS);
            } else if rounds > 1 {
                self.interval_ns >>= rounds.min(32) - 1;
            } else if self.samples < allowed - allowed / 4 {
                self.interval_ns -= self.interval_ns / 8;
            }
            self.interval_ns = self.interval_ns.max(SECOND_NS / samples_a_second.max(1));
            if rounds > 0 {
                self.waits_a_second = self.waits.wrapping_mul(SECOND_NS) / elapsed_ns.max(1);
            }
            (self.round_began_ns, self.samples, self.waits) = (now_ns, 0, 0);
        }
        self.interval_ns
    }

    #[inline(always)]
    pub fn note_sample(&mut self) {
        self.samples += 1;
    }
}

/// Why the kernel sends a [`ThreadRecord`].
pub mod reason {
    pub const WAIT_ENDED: u32 = 0;
    /// Some of its waits go without a stack from now on.
    pub const NEEDS_WATCHING: u32 = 1;
    /// It has ended, or has left the scope.
    pub const GONE: u32 = 2;
}

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct ThreadRecord {
    pub kind: u32,
    pub reason: u32,
    pub time_ns: u64,
    pub task: u64,
    pub thread: ThreadWaits,
}

/// Who ended a wait that will be reported.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct WakerRecord {
    pub kind: u32,
    /// The current task's, or 0 if it is outside the profiler's PID namespace. In an interrupt it is a bystander.
    pub tid: u32,
    pub comm: Comm,
    pub thread: Comm,
    pub time_ns: u64,
    /// The task that is woken, and when its wait began.
    pub task: u64,
    pub began_ns: u64,
    /// Up to the first zero. They tell whether this is an interrupt.
    pub kernel_frames: [u64; MAX_KERNEL_FRAMES],
}

/// What the task iterator says of a thread that is waiting without a stack. User space reads the rest from the process.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct SleeperRecord {
    pub task: u64,
    pub entry: ThreadWaits,
    /// How often it has left a CPU.
    pub switches: u64,
    pub thread: Thread,
    pub registers: Registers,
    /// These two are laid out as a sample's record is.
    pub header: Header,
    pub kernel_frames: [u64; MAX_KERNEL_FRAMES],
}

#[cfg(test)]
mod tests {
    use std::vec;

    use super::*;

    /// The samples of each thread in the last of ten seconds, if they wait this many times a second on one CPU.
    fn samples_in_a_second(rates: &[u64]) -> vec::Vec<u64> {
        let new =
            ThreadWaits { mean_gap_ns: ThreadWaits::FIRST_GAP_NS, is_described: 1, ..Zeroable::zeroed() };
        let (mut threads, mut samples) = (vec![new; rates.len()], vec![0; rates.len()]);
        let mut budget = WaitBudget::zeroed();
        const STEP_NS: u64 = 50_000;
        for step in 0..10 * SECOND_NS / STEP_NS {
            for (index, rate) in rates.iter().enumerate() {
                let now_ns = SECOND_NS + step * STEP_NS + index as u64;
                if step % (SECOND_NS / STEP_NS / rate) == 0
                    && threads[index].draw(now_ns, budget.interval_ns(now_ns, 500), 7)
                {
                    budget.note_sample();
                    samples[index] += u64::from(now_ns >= 10 * SECOND_NS);
                }
            }
        }
        samples
    }

    #[test]
    fn busy_threads_share_the_budget_and_a_quiet_one_keeps_every_wait() {
        let samples = samples_in_a_second(&[20_000, 20_000, 5000, 1000, 20]);
        assert!((350..=600).contains(&samples.iter().sum::<u64>()), "{samples:?}");
        assert!(samples[..4].iter().all(|busy| (70..=160).contains(busy)), "{samples:?}");
        assert_eq!(samples[4], 20);
        assert_eq!(samples_in_a_second(&[200, 100]), [200, 100]);
    }

    #[test]
    fn a_storm_of_waits_leaves_a_quarter_of_the_budget_until_it_is_over() {
        let (mut budget, mut now_ns) = (WaitBudget::zeroed(), 0);
        for (waits_a_second, left) in [(10, 400), (3200, 300), (100_000, 100), (10, 400)] {
            for _ in 0..waits_a_second {
                now_ns += SECOND_NS / waits_a_second;
                budget.interval_ns(now_ns, 400);
            }
            assert_eq!(budget.samples_a_second(400), left);
        }
    }

    #[test]
    fn ticks_add_up_to_the_time_on_a_cpu_however_many_there_were() {
        for period_ns in [800, 1000, 1300] {
            let mut thread = ThreadWaits::zeroed();
            let weights: u64 = (1..=1000).map(|tick| thread.weigh_tick(tick * period_ns, 1000)).sum();
            assert!(weights.abs_diff(1000 * period_ns) < 3000, "{weights}");
        }
    }

    #[test]
    fn a_thread_that_ticks_seldom_find_lacks_no_more_than_a_few_of_its_turns() {
        let (mut thread, turn_ns) = (ThreadWaits::zeroed(), 5000);
        let weights: u64 = (1..=30).map(|tick| thread.weigh_tick(tick * turn_ns, 1000)).sum();
        assert!(weights.abs_diff(30 * turn_ns) < 3 * turn_ns, "{weights}");
    }

    #[test]
    fn a_wait_is_blocked_until_it_is_woken_and_then_runnable() {
        let mut thread = ThreadWaits::zeroed();
        for (state, woken_ns) in [(1, 10_000), (2, 20_000), (0x402, 5_000_000), (0, 1000)] {
            thread.wait = Wait::new(1000, state);
            assert_eq!(thread.wait.woken_ns != 0, state == 0);
            thread.wait.woken_ns = woken_ns;
            thread.add_unreported(woken_ns + 500);
        }
        let expected = [[0, 9000, 0, 0, 0, 4_999_000], [0, 19_000, 0, 0, 0, 0], [2000, 0, 0, 0, 0, 0]];
        assert_eq!(thread.unreported_ns, expected);
    }
}
