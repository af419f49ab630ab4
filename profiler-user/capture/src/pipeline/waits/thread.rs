//! One thread's waits: giving each of its nanoseconds off the CPU to a stack, exactly once.

use std::rc::Rc;

use profiler_common::unwind::Stop;
use profiler_common::wait::{
    LONG_WAIT_NS, SHORT_CLASSES, ThreadWaits, Wait, WaitKind, short_class, short_class_limit_ns,
};

use crate::pipeline::stack::{UnwoundSample, Waker};

/// A stack in which a thread waits. Many waits may share one.
pub struct WaitStack {
    pub sample: UnwoundSample,
    /// Whether it is in scope only if its cgroup is.
    pub awaits_verdict: bool,
    /// Whether the thread runs our own code where that is not wanted, so that its waits are left out.
    pub is_ours: bool,
}

impl WaitStack {
    /// Whether the two give the same samples.
    pub fn is_like(&self, other: &Self) -> bool {
        let facts = |it: &Self| (it.sample.view.image, it.sample.tick.cpu, it.awaits_verdict, it.is_ours);
        facts(self) == facts(other) && self.sample.stack == other.sample.stack
    }
}

/// Some time off the CPU, ready to be counted.
pub struct WaitedTime {
    /// `None` if nothing is known of the thread, not even its name.
    pub stack: Option<Rc<WaitStack>>,
    /// If not, the stack is that of another wait, and tells only whose time this is.
    pub has_frames: bool,
    pub kind: WaitKind,
    pub waker: Option<Waker>,
    pub tid: u32,
    pub end_ns: u64,
    pub weight_ns: u64,
}

impl WaitedTime {
    pub fn sample(&self, stack: &WaitStack) -> UnwoundSample {
        let mut sample = UnwoundSample { key: None, was_copied: false, ..stack.sample.clone() };
        (sample.stack.task.wait, sample.stack.task.waker) = (Some(self.kind), self.waker.clone());
        (sample.tick.time_ns, sample.tick.weight) = (self.end_ns, self.weight_ns);
        // Threads of one name share their stacks, unless they are counted apart.
        (sample.tick.tid, sample.view.tid) = (self.tid, self.tid);
        if !self.has_frames {
            (sample.stack.frames, sample.stack.stop) = (Vec::new(), Stop::Entry);
        }
        sample
    }
}

/// The waits of one kind and of about one length. The sampled ones stand for the others.
struct Class {
    kind: WaitKind,
    /// They are shorter than this.
    limit_ns: u64,
    /// The time of those without a stack that has yet to be counted.
    owed_ns: u64,
    latest: Option<Rc<WaitStack>>,
}

pub struct Thread {
    /// The kernel's entry as it was last seen.
    pub entry: ThreadWaits,
    /// The stack of a wait that has yet to end, after the time at which that wait began.
    pub open: Option<(u64, Rc<WaitStack>)>,
    /// Whether the last list of the kernel's threads lacked it.
    pub was_missing: bool,
    /// Any stack of it.
    pub described_by: Option<Rc<WaitStack>>,
    /// When the last wait that has ended began.
    ended_wait_began_ns: u64,
    /// The reported waits have been counted up to here.
    counted_until_ns: u64,
    classes: Vec<Class>,
}

impl Thread {
    /// Nothing before `start_ns` is counted.
    pub fn new(entry: &ThreadWaits, start_ns: u64) -> Self {
        let unreported_ns = Default::default();
        let mut thread = Self {
            entry: ThreadWaits { unreported_ns, ..*entry },
            open: None,
            was_missing: false,
            described_by: None,
            ended_wait_began_ns: 0,
            counted_until_ns: start_ns,
            classes: Vec::new(),
        };
        // A new thread has no stack while it waits for its first turn. No wait is in this class to take that time.
        if entry.created_ns >= start_ns && entry.earlier_delay_ns > 0 {
            thread.class(WaitKind::Runnable, 0).owed_ns = entry.earlier_delay_ns;
        }
        thread
    }

    /// Takes the kernel's sums. Entries may be seen out of order, but the sums only grow.
    pub fn update(&mut self, entry: &ThreadWaits) {
        let mut seen = self.entry.unreported_ns;
        for kind in WaitKind::ALL {
            for class in 0..SHORT_CLASSES {
                let seen = &mut seen[kind as usize][class];
                let more_ns = entry.unreported_ns[kind as usize][class].saturating_sub(*seen);
                if more_ns > 0 {
                    *seen += more_ns;
                    self.class(kind, short_class_limit_ns(class)).owed_ns += more_ns;
                }
            }
        }
        self.entry = ThreadWaits { unreported_ns: seen, ..*entry };
    }

    /// Whether user space has heard that this wait is over.
    pub fn has_ended(&self, wait: &Wait) -> bool {
        wait.began_ns <= self.ended_wait_began_ns
    }

    pub fn stack_of(&self, wait: &Wait) -> Option<Rc<WaitStack>> {
        self.open.as_ref().filter(|(began_ns, _)| *began_ns == wait.began_ns).map(|(_, stack)| stack.clone())
    }

    pub fn end_wait(&mut self, wait: &Wait) {
        self.ended_wait_began_ns = wait.began_ns;
        self.open.take_if(|(began_ns, _)| *began_ns <= wait.began_ns);
    }

    /// Counts what is new of a wait, up to `until_ns`. The wait need not be over.
    pub fn count_wait(
        &mut self,
        wait: &Wait,
        stack: Option<Rc<WaitStack>>,
        waker: Option<Waker>,
        until_ns: u64,
        times: &mut Vec<WaitedTime>,
    ) {
        let woken_ns = if wait.woken_ns == 0 { until_ns } else { wait.woken_ns.min(until_ns) };
        let parts = [
            (wait.blocked_kind(), wait.began_ns, woken_ns, waker),
            (WaitKind::Runnable, woken_ns, until_ns, None),
        ];
        for (kind, from_ns, end_ns, waker) in parts {
            let length_ns = end_ns.saturating_sub(from_ns.max(self.counted_until_ns));
            if length_ns == 0 {
                continue;
            }
            let (tid, class) = (self.entry.tid, self.class(kind, class_limit_ns(length_ns)));
            if stack.is_none() {
                class.owed_ns += length_ns;
                continue;
            }
            // In proportion to its length, and at most half, so that the next samples get their part too.
            let share_ns =
                (u128::from(class.owed_ns) * u128::from(length_ns) / u128::from(class.limit_ns) / 2) as u64;
            class.owed_ns -= share_ns;
            class.latest = stack.clone();
            let (stack, weight_ns) = (stack.clone(), length_ns + share_ns);
            times.push(WaitedTime { stack, has_frames: true, kind, waker, tid, end_ns, weight_ns });
        }
        self.counted_until_ns = self.counted_until_ns.max(until_ns);
        self.described_by = stack.or(self.described_by.take());
    }

    /// Counts all that is owed. A class without a sample has no stack to give it to.
    pub fn settle(&mut self, end_ns: u64, times: &mut Vec<WaitedTime>) {
        for class in std::mem::take(&mut self.classes).into_iter().filter(|class| class.owed_ns > 0) {
            times.push(WaitedTime {
                has_frames: class.latest.is_some(),
                stack: class.latest.or_else(|| self.described_by.clone()),
                kind: class.kind,
                waker: None,
                tid: self.entry.tid,
                end_ns,
                weight_ns: class.owed_ns,
            });
        }
    }

    fn class(&mut self, kind: WaitKind, limit_ns: u64) -> &mut Class {
        let known = self.classes.iter().position(|class| class.kind == kind && class.limit_ns == limit_ns);
        let index = known.unwrap_or_else(|| {
            self.classes.push(Class { kind, limit_ns, owed_ns: 0, latest: None });
            self.classes.len() - 1
        });
        &mut self.classes[index]
    }
}

/// The kernel's classes, and one for each power of two above them.
fn class_limit_ns(length_ns: u64) -> u64 {
    if length_ns < LONG_WAIT_NS {
        short_class_limit_ns(short_class(length_ns))
    } else {
        (length_ns + 1).next_power_of_two()
    }
}
