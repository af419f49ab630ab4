//! Threads that did nothing but wait for work. A server has many, and their time would hide the waits that matter.

use foldhash::HashMap;

use super::blame::Blame;
use super::{SLEEPING, words};
use crate::profile::{CodeKind, Profile, Sample};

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

impl Profile {
    /// Which samples are the waits of idle threads, and what they add up to. If every thread is idle, there is nothing
    /// to see behind them, and none counts as such.
    pub fn idle_samples(&self) -> (Vec<bool>, IdleThreads) {
        let (blame, column) = (Blame::new(self), self.metadata.default_column());
        let thread_of = |sample| {
            let label = |key| self.text_label(sample, key);
            (["host", "pid", "comm"].map(label), label("tid").or(label("thread")))
        };
        let mut is_idle: Vec<_> =
            self.samples.iter().map(|sample| self.waits_for_work(&blame, sample)).collect();
        let mut threads = HashMap::<_, ThreadTime>::default();
        for (sample, &is_idle) in self.samples.iter().zip(&is_idle) {
            let (time, value) = (threads.entry(thread_of(sample)).or_default(), sample.value(column));
            time.total = time.total.saturating_add(value);
            time.waiting_for_work = time.waiting_for_work.saturating_add(if is_idle { value } else { 0 });
        }

        // A thread that came and went was started for a task, however much of it is waiting.
        let mut longest = HashMap::<_, i64>::default();
        for ((process, _), time) in &threads {
            longest
                .entry(*process)
                .and_modify(|longest| *longest = time.total.max(*longest))
                .or_insert(time.total);
        }
        let (all, duration_ns) = (threads.len(), Some(self.metadata.duration_ns).filter(|&time| time > 0));
        threads.retain(|(process, _), time| {
            let has_stayed = time.total >= longest[process].min(duration_ns.unwrap_or(i64::MAX)) / 2;
            has_stayed && time.total > 0 && time.waiting_for_work as f64 >= IDLE_SHARE * time.total as f64
        });
        if threads.len() == all {
            threads.clear();
        }
        for (sample, is_idle) in self.samples.iter().zip(&mut is_idle) {
            *is_idle &= threads.contains_key(&thread_of(sample));
        }
        let value = threads.values().map(|time| time.waiting_for_work).fold(0, i64::saturating_add);
        (is_idle, IdleThreads { threads: threads.len(), value })
    }

    /// Removes those samples.
    pub fn set_idle_threads_aside(&mut self) -> IdleThreads {
        let (is_idle, idle) = self.idle_samples();
        let mut is_idle = is_idle.into_iter();
        self.samples.retain(|_| is_idle.next() == Some(false));
        idle
    }

    fn waits_for_work(&self, blame: &Blame, sample: &Sample) -> bool {
        if self.wait_kind(sample) != Some(SLEEPING) {
            return false;
        }
        let stack: Vec<_> = blame.table.stack(sample).collect();
        let frames =
            || stack[blame.index_in(&stack)..].iter().map(|&frame| &blame.table.frames[frame as usize]);
        let is_kernel_thread = blame.table.frames[stack[0] as usize].kind == Some(CodeKind::Kernel);
        if is_kernel_thread || frames().any(|frame| IDLE_IN_KERNEL.contains(&&*frame.name)) {
            return true;
        }
        let tells = |name: &str| match (words::has_any(name, &BUSY_WORDS), words::has_any(name, &IDLE_WORDS))
        {
            (false, false) => None,
            (is_busy, _) => Some(!is_busy),
        };
        // A bare futex is how the pools of many languages park their threads.
        let mut named = frames().filter(|frame| frame.kind.is_some());
        named
            .find_map(|frame| tells(&frame.name))
            .unwrap_or_else(|| frames().any(|it| words::has_any(&it.name, &["futex"])))
    }
}
