//! The time in which threads only waited for work. A server has much of it, and it would hide the waits that matter.

use foldhash::{HashMap, HashSet};

use super::blame::Blame;
use super::{RUNNABLE, SLEEPING, words};
use crate::profile::{CodeKind, Frame, Profile, Sample};

/// A thread is idle if it waited for work during this share of its time.
const IDLE_SHARE: f64 = 0.99;

/// In a wait's stack, from the application's function inwards, the first name with one of these words tells whether
/// the thread waits for work or for something that it needs.
const IDLE_WORDS: [&str; 22] = [
    "accept",
    "await",
    "cond",
    "condition",
    "condvar",
    "epoll",
    "idle",
    "join",
    "nanosleep",
    "notesleep",
    "park",
    "pause",
    "poll",
    "ppoll",
    "pselect",
    "select",
    "sem",
    "sigsuspend",
    "sigtimedwait",
    "sleep",
    "usleep",
    "waitpid",
];
const BUSY_WORDS: [&str; 13] = [
    "acquire", "connect", "flock", "fsync", "lock", "mutex", "read", "readinto", "recv", "rwlock", "send",
    "sendall", "write",
];

/// These kernel functions wait for input or for a child, whatever the call that leads to them is called.
const IDLE_IN_KERNEL: [&str; 7] =
    ["anon_pipe_read", "pipe_read", "n_tty_read", "eventfd_read", "inotify_read", "signalfd_read", "do_wait"];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct IdleThreads {
    /// Without the label `tid`, the threads of one name in one process count as one.
    pub threads: usize,
    /// In the default sample type.
    pub value: i64,
}

impl IdleThreads {
    pub fn threads_in_words(&self) -> String {
        if self.threads == 1 { "1 thread".into() } else { format!("{} threads", self.threads) }
    }
}

#[derive(Default)]
struct ThreadTime {
    total: i64,
    waiting_for_work: i64,
}

impl ThreadTime {
    fn is_idle(&self) -> bool {
        self.waiting_for_work as f64 >= IDLE_SHARE * self.total as f64
    }
}

#[derive(Default)]
struct ProcessTime {
    longest_thread: i64,
    /// Whether any of its frames could be told from a library's.
    has_application: bool,
}

impl Profile {
    /// Which samples are waits for work, and what they add up to. If that is all, there is nothing to see behind them,
    /// and none counts as such.
    pub fn idle_samples(&self) -> (Vec<bool>, IdleThreads) {
        let (blame, column) = (Blame::new(self), self.metadata.default_column());
        let mut threads = HashMap::<_, ThreadTime>::default();
        let mut processes = HashMap::<_, ProcessTime>::default();
        let mut waits = Vec::with_capacity(self.samples.len());
        for sample in &self.samples {
            let (stack, thread): (Vec<_>, _) = (blame.table.stack(sample).collect(), self.thread_of(sample));
            let is_in_application = blame.has_application(&stack);
            // A thread that is woken for nothing is still idle, but its time on the run queue is shown.
            let kind = self.wait_kind(sample);
            let waits_for_work = matches!(kind, Some(SLEEPING | RUNNABLE))
                && waits_for_work(&blame, &stack, is_in_application);
            let (time, value) = (threads.entry(thread).or_default(), sample.value(column));
            time.total = time.total.saturating_add(value);
            time.waiting_for_work =
                time.waiting_for_work.saturating_add(if waits_for_work { value } else { 0 });
            let process = processes.entry(thread.0).or_default();
            process.longest_thread = process.longest_thread.max(time.total);
            process.has_application |= is_in_application;
            waits.push((waits_for_work && kind == Some(SLEEPING)).then_some(is_in_application));
        }

        let duration_ns = Some(self.metadata.duration_ns).filter(|&time| time > 0).unwrap_or(i64::MAX);
        let is_idle = |(sample, wait): (&Sample, Option<bool>)| {
            let (Some(is_in_application), thread) = (wait, self.thread_of(sample)) else { return false };
            let (time, process) = (&threads[&thread], &processes[&thread.0]);
            // A thread that came and went was started for a task, however much of it is waiting.
            let has_stayed = time.total >= process.longest_thread.min(duration_ns) / 2;
            let is_between_tasks = !is_in_application && process.has_application;
            is_between_tasks || has_stayed && time.is_idle()
        };
        let is_idle: Vec<_> = self.samples.iter().zip(waits).map(is_idle).collect();
        let idle =
            || self.samples.iter().zip(&is_idle).filter(|(_, is_idle)| **is_idle).map(|(sample, _)| sample);
        let value = idle().map(|sample| sample.value(column)).fold(0, i64::saturating_add);
        if threads.values().all(ThreadTime::is_idle) {
            return (vec![false; self.samples.len()], IdleThreads::default());
        }
        let threads = idle().map(|sample| self.thread_of(sample)).collect::<HashSet<_>>().len();
        (is_idle, IdleThreads { threads, value })
    }

    /// The labels of its process, and the one of its thread.
    fn thread_of(&self, sample: &Sample) -> ([Option<&str>; 3], Option<&str>) {
        let label = |key| self.text_label(sample, key);
        (["host", "pid", "comm"].map(label), label("tid").or(label("thread")))
    }

    /// Removes those samples.
    pub fn set_idle_threads_aside(&mut self) -> IdleThreads {
        let (is_idle, idle) = self.idle_samples();
        let mut is_idle = is_idle.into_iter();
        self.samples.retain(|_| is_idle.next() == Some(false));
        idle
    }
}

/// For the stack of a wait, root first.
fn waits_for_work(blame: &Blame, stack: &[u32], is_in_application: bool) -> bool {
    let frame = |&frame: &u32| &blame.table.frames[frame as usize];
    let frames = || stack[blame.index_in(stack)..].iter().map(frame).filter(|frame| frame.kind.is_some());
    let is_kernel_thread = frame(&stack[0]).kind == Some(CodeKind::Kernel);
    if is_kernel_thread || frames().any(|frame| IDLE_IN_KERNEL.contains(&&*frame.name)) {
        return true;
    }
    // A futex is how pools park their threads. Python's queues do so by taking a lock, which its native frames show.
    let is_on_futex = frames().any(|frame| words::has_any(&frame.name, &["futex"]));
    let has_script = frames().any(|frame| frame.kind == Some(CodeKind::Runtime));
    let tells = |frame: &&Frame| {
        !is_on_futex || is_in_application || !has_script || frame.kind == Some(CodeKind::Runtime)
    };
    for frame in frames().filter(tells) {
        if words::has_any(&frame.name, &BUSY_WORDS) {
            return false;
        }
        if words::has_any(&frame.name, &IDLE_WORDS) {
            return true;
        }
    }
    is_on_futex
}
