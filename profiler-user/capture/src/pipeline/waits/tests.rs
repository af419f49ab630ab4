use std::collections::BTreeMap;

use bytemuck::Zeroable;
use profiler_common::record::StackKey;
use profiler_common::unwind::{Site, Stop};
use profiler_common::wait::{BEFORE_RECORDING_NS, ThreadRecord, ThreadWaits, Wait, WaitKind, reason};

use super::{WaitStack, Waits, waker};
use crate::pipeline::Sample;
use crate::pipeline::input::{Sleeper, ThreadList, Wakeup};
use crate::pipeline::source::Sleepers;
use crate::pipeline::stack::{Frame, Stack, UnwoundSample, Waker};

const TASK: u64 = 7;
const MILLISECOND: u64 = 1_000_000;
const START_NS: u64 = 1000 * MILLISECOND;
const SLEEPING: u32 = 1;

/// One thread, with the kernel's part played as its programs do.
struct Scheduler {
    entry: ThreadWaits,
    waits: Waits,
    now_ns: u64,
}

/// A stack is known by its one frame.
fn stack(number: u64) -> WaitStack {
    let (task, tick, view) = Default::default();
    let stack = Stack { event: 1, task, stop: Stop::Entry, frames: vec![Frame::Native(Site(number))] };
    let sample = UnwoundSample { stack, tick, view, key: Some(key(number)), was_copied: false };
    WaitStack { sample, awaits_verdict: false, is_ours: false }
}

fn key(number: u64) -> StackKey {
    StackKey { task: 1, frames: number }
}

impl Scheduler {
    fn new() -> Self {
        let mut waits = Waits::default();
        waits.start_ns = START_NS;
        Self { entry: ThreadWaits { tid: 5, ..Zeroable::zeroed() }, waits, now_ns: START_NS }
    }

    fn leave(&mut self, sampled_in: Option<u64>) {
        self.now_ns += 1;
        self.entry.wait = Wait::new(self.now_ns, SLEEPING);
        if let Some(number) = sampled_in {
            self.waits.add_stack(key(number), stack(number));
            self.entry.wait.key = key(number);
        }
    }

    fn arrive(&mut self, blocked_ns: u64, runnable_ns: u64) {
        self.entry.wait.woken_ns = self.now_ns + blocked_ns;
        self.now_ns += blocked_ns + runnable_ns;
        if self.entry.wait.is_reported(self.now_ns) {
            self.report(reason::WAIT_ENDED);
        } else {
            self.entry.add_unreported(self.now_ns);
        }
        self.entry.wait.began_ns = 0;
    }

    fn report(&mut self, reason: u32) {
        self.waits.add_record(&ThreadRecord {
            kind: 0,
            reason,
            time_ns: self.now_ns,
            task: TASK,
            thread: self.entry,
        });
    }

    /// Ends a window, and returns its time by stack and kind. The stack 0 stands for none.
    fn list(&mut self) -> BTreeMap<(u64, u8), u64> {
        self.waits.add_list(&ThreadList {
            time_ns: self.now_ns,
            threads: vec![(TASK, self.entry)],
            is_last: false,
        });
        self.take()
    }

    fn take(&mut self) -> BTreeMap<(u64, u8), u64> {
        let mut sums = BTreeMap::new();
        for time in self.waits.times.drain(..) {
            let site = time.stack.as_ref().and_then(|stack| time.sample(stack).stack.sites().next());
            *sums.entry((site.map_or(0, |site| site.0), time.kind as u8)).or_default() += time.weight_ns;
        }
        sums
    }
}

impl Sleepers for ThreadWaits {
    fn entry(&self, _: u64) -> Option<ThreadWaits> {
        Some(*self)
    }

    fn has_not_run(&self, _: &Sleeper) -> bool {
        true
    }

    fn describe(&self, _: u32) -> Option<Sample> {
        None
    }
}

const BLOCKED: u8 = WaitKind::Sleeping as u8;
const RUNNABLE: u8 = WaitKind::Runnable as u8;

#[test]
fn sampled_waits_stand_for_the_others_without_bias_and_the_total_is_exact() {
    // The first two are in one class of length. The last is rare, and takes most of the time.
    let lengths = [(1, 10_000, 10), (2, 30_000, 10), (3, 1_000_000, 1)];
    let (mut scheduler, mut random) = (Scheduler::new(), fastrand::Rng::with_seed(1));
    const ROUNDS: u64 = 20_000;
    for _ in 0..ROUNDS {
        for (number, length_ns, times) in lengths {
            for _ in 0..times {
                scheduler.leave((random.u8(..20) == 0).then_some(number));
                scheduler.arrive(length_ns, 500);
            }
        }
    }
    let sums = scheduler.list();
    assert_eq!(sums.values().sum::<u64>(), ROUNDS * (1_400_000 + 21 * 500));
    for (number, length_ns, times) in lengths {
        let share = sums[&(number, BLOCKED)] as f64 / (ROUNDS * length_ns * times) as f64;
        assert!((0.9..1.1).contains(&share), "{number}: {share}");
    }
}

#[test]
fn a_wait_is_split_at_each_list_and_outlasts_its_key() {
    let mut scheduler = Scheduler::new();
    scheduler.leave(Some(1));
    for _ in 0..9 {
        scheduler.now_ns += 100;
        assert_eq!(scheduler.list(), [((1, BLOCKED), 100)].into());
    }
    scheduler.arrive(30, 20);
    assert_eq!(scheduler.list(), [((1, BLOCKED), 30), ((1, RUNNABLE), 20)].into());
}

#[test]
fn no_time_counts_twice_when_a_list_has_a_wait_that_is_over_or_is_short() {
    let mut scheduler = Scheduler::new();
    scheduler.leave(Some(1));
    let stale = scheduler.entry;
    scheduler.arrive(50, 0);
    scheduler.waits.add_list(&ThreadList {
        time_ns: scheduler.now_ns + 9,
        threads: vec![(TASK, stale)],
        is_last: false,
    });
    assert_eq!(scheduler.take(), [((1, BLOCKED), 50)].into());

    scheduler.leave(None);
    scheduler.now_ns += 40;
    assert_eq!(scheduler.list(), [].into());
    scheduler.arrive(20, 0);
    scheduler.report(reason::GONE);
    assert_eq!(scheduler.take(), [((0, BLOCKED), 60)].into());
}

#[test]
fn a_stack_that_is_read_later_counts_only_if_the_thread_had_not_moved() {
    for (holds, number) in [(true, 4), (false, 0)] {
        let mut scheduler = Scheduler::new();
        scheduler.entry.wait = Wait::new(BEFORE_RECORDING_NS, SLEEPING);
        let sleeper = Sleeper {
            task: TASK,
            entry: scheduler.entry,
            switches: 0,
            thread: Zeroable::zeroed(),
            registers: None,
        };
        scheduler.waits.add_sleeper(&sleeper, stack(4), holds);
        scheduler.now_ns += 70;
        assert_eq!(scheduler.list(), [((number, BLOCKED), 70)].into());
    }
}

#[test]
fn a_watched_thread_is_read_once_its_wait_is_long_and_forgotten_once_it_is_calm() {
    let mut scheduler = Scheduler::new();
    scheduler.leave(None);
    scheduler.entry.watched_until_ns = START_NS + 100 * MILLISECOND;
    scheduler.report(reason::NEEDS_WATCHING);
    let look = |scheduler: &mut Scheduler, after| {
        scheduler.waits.long_waits(&scheduler.entry, START_NS + after * MILLISECOND)
    };
    assert_eq!([look(&mut scheduler, 1), look(&mut scheduler, 20)], [vec![], vec![5]]);
    scheduler.arrive(30 * MILLISECOND, 0);
    assert!(look(&mut scheduler, 200).is_empty());
    scheduler.leave(None);
    assert!(look(&mut scheduler, 900).is_empty());
}

#[test]
fn an_interrupt_is_never_blamed_on_the_task_that_it_hit() {
    let wakeup =
        Wakeup { task: TASK, began_ns: 1, tid: 9, name: "busy".into(), kernel_addresses: Vec::new() };
    let woken_by = |names: &[&str]| {
        let frames: Vec<_> =
            names.iter().map(|&name| Frame::named(Some(name.into()), "".into(), None, 0)).collect();
        waker(&wakeup, &frames)
    };
    assert_eq!(
        woken_by(&["try_to_wake_up", "futex_wake"]),
        Some(Waker::Thread { name: "busy".into(), tid: 9 })
    );
    assert_eq!(
        woken_by(&["try_to_wake_up", "hrtimer_wakeup", "asm_sysvec_apic_timer_interrupt"]),
        Some(Waker::Timer)
    );
    for entry in ["handle_softirqs", "asm_common_interrupt", "el0_interrupt"] {
        assert_eq!(woken_by(&["try_to_wake_up", "sock_def_readable", entry]), Some(Waker::Interrupt));
    }
    assert_eq!(woken_by(&[]), None);
}
