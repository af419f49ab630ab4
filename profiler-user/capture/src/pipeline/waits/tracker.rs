//! The waits of all threads in scope.

use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use profiler_common::counts::MAX_COUNT_KEYS;
use profiler_common::record::StackKey;
use profiler_common::wait::{LONG_WAIT_NS, ThreadRecord, ThreadWaits, Wait, reason};

use super::thread::{Thread, WaitStack, WaitedTime};
use crate::pipeline::input::{Sleeper, ThreadList};
use crate::pipeline::source::Sleepers;
use crate::pipeline::stack::Waker;

/// The kernel sends a key's frames again after each drain, and a list of the threads comes with each.
const LISTS_KEPT: u64 = 3;
/// Past this, a wait in a new stack goes without one.
const MAX_STACKS: usize = 2 * MAX_COUNT_KEYS as usize;

struct KeyedStack {
    stack: Rc<WaitStack>,
    /// How many lists had come before it.
    lists: u64,
}

/// It has no more threads than the kernel's map, since each list drops those that are gone.
#[derive(Default)]
pub struct Waits {
    /// Waits count from here on.
    pub start_ns: u64,
    /// By the address of the `task_struct`, as in the kernel.
    threads: HashMap<u64, Thread>,
    stacks: HashMap<StackKey, KeyedStack>,
    /// The threads whose waits may go without a stack, each with the time of the next look at it.
    watched: HashMap<u64, u64>,
    /// Who has woken a thread that has yet to run, after the time at which that wait began.
    wakers: HashMap<u64, (u64, Waker)>,
    /// The threads whose newest stack lacks frames. The kernel takes a stack only once, but a waiting thread can be
    /// asked again, when its binaries and its runtime are known.
    doubtful: HashSet<u32>,
    /// The stack that was read last. The threads of a pool come one after another, and can share it.
    last_read: Option<Rc<WaitStack>>,
    lists: u64,
    /// What has yet to be counted.
    pub times: Vec<WaitedTime>,
}

impl Waits {
    pub fn add_stack(&mut self, key: StackKey, stack: WaitStack) {
        if stack.sample.stack.lacks_frames() {
            self.doubtful.insert(stack.sample.tick.tid);
        }
        if self.stacks.len() < MAX_STACKS || self.stacks.contains_key(&key) {
            self.stacks.insert(key, KeyedStack { stack: Rc::new(stack), lists: self.lists });
        }
    }

    /// Takes a stack that was read from a waiting thread's memory. If the thread has woken meanwhile, its frames
    /// do not hold, and it tells only who the thread is.
    pub fn add_sleeper(&mut self, sleeper: &Sleeper, stack: WaitStack, holds: bool) {
        let stack = self.last_read.take_if(|last| last.is_like(&stack)).unwrap_or_else(|| Rc::new(stack));
        self.last_read = Some(stack.clone());
        let thread = self.thread(sleeper.task, &sleeper.entry);
        if holds {
            thread.open = Some((sleeper.entry.wait.began_ns, stack.clone()));
        }
        thread.described_by = Some(stack);
    }

    pub fn add_waker(&mut self, task: u64, began_ns: u64, waker: Waker) {
        self.wakers.insert(task, (began_ns, waker));
    }

    pub fn add_record(&mut self, record: &ThreadRecord) {
        let ThreadRecord { task, time_ns, thread: entry, .. } = record;
        let (keyed, waker) = (self.keyed_stack(&entry.wait), self.waker(*task, &entry.wait));
        let mut times = std::mem::take(&mut self.times);
        let thread = self.thread(*task, entry);
        thread.update(entry);
        match record.reason {
            reason::WAIT_ENDED => {
                let stack = better(thread.stack_of(&entry.wait), keyed.clone());
                thread.count_wait(&entry.wait, stack, waker, *time_ns, &mut times);
                thread.end_wait(&entry.wait);
                self.wakers.remove(task);
            }
            reason::NEEDS_WATCHING => _ = self.watched.entry(*task).or_default(),
            _ => {
                thread.described_by = thread.described_by.take().or(keyed.clone());
                thread.settle(*time_ns, &mut times);
                self.threads.remove(task);
            }
        }
        // The kernel does not use this key again.
        if keyed.is_some_and(|stack| stack.sample.key.is_none()) {
            self.stacks.remove(&entry.wait.key);
        }
        self.times = times;
    }

    /// Counts every thread's time up to the list's, so that a long wait is split among the windows that it crosses.
    pub fn add_list(&mut self, list: &ThreadList) {
        let (time_ns, mut times) = (list.time_ns, std::mem::take(&mut self.times));
        let mut listed = HashSet::default();
        // The map was read after that time, and the records about newer threads have yet to come.
        for (task, entry) in list.threads.iter().filter(|(_, entry)| entry.tracked_since_ns <= time_ns) {
            listed.insert(*task);
            let (keyed, waker) = (self.keyed_stack(&entry.wait), self.waker(*task, &entry.wait));
            let (thread, wait) = (self.thread(*task, entry), &entry.wait);
            thread.update(entry);
            let mut lacks_stack = false;
            // A short wait without a stack may yet go into the kernel's sums.
            if !thread.has_ended(wait)
                && wait.began_ns <= time_ns
                && (wait.is_reported(time_ns) || list.is_last)
            {
                let stack = better(thread.stack_of(wait), keyed);
                lacks_stack = stack.is_none();
                // It may outlast its key.
                thread.open = stack.clone().map(|stack| (wait.began_ns, stack));
                thread.count_wait(wait, stack, waker, time_ns, &mut times);
            }
            thread.settle(time_ns, &mut times);
            if lacks_stack {
                self.watched.entry(*task).or_default();
            }
        }
        // The record of a thread's end may still be on its way, so it goes only once two lists have lacked it.
        for (_, thread) in self.threads.iter_mut().filter(|(task, _)| !listed.contains(*task)) {
            thread.settle(time_ns, &mut times);
        }
        self.threads.retain(|task, thread| {
            listed.contains(task) || !std::mem::replace(&mut thread.was_missing, true)
        });
        (self.times, self.lists) = (times, self.lists + 1);
        self.stacks.retain(|_, keyed| self.lists - keyed.lists < LISTS_KEPT);
        self.wakers.retain(|task, _| listed.contains(task));
    }

    /// The threads whose stacks should be read now: above all the watched ones that have long been waiting without one.
    pub fn long_waits(&mut self, sleepers: &dyn Sleepers, now_ns: u64) -> Vec<u32> {
        let mut found: Vec<_> = self.doubtful.drain().collect();
        self.watched.retain(|task, due_ns| {
            if *due_ns > now_ns {
                return true;
            }
            let (Some(thread), Some(entry)) = (self.threads.get_mut(task), sleepers.entry(*task)) else {
                return false;
            };
            // Waits that are shorter than the time between the thread's samples are represented by those.
            let long_ns = entry.interval_ns.max(LONG_WAIT_NS);
            *due_ns = now_ns + long_ns / 2;
            let wait = &entry.wait;
            let has_key =
                wait.is_sampled() && (wait.began_ns > now_ns || self.stacks.contains_key(&wait.key));
            let lacks_stack = wait.began_ns != 0 && !has_key && thread.stack_of(wait).is_none();
            if lacks_stack && wait.began_ns + long_ns <= now_ns {
                found.push(entry.tid);
                return entry.watched_until_ns > now_ns;
            }
            lacks_stack || entry.watched_until_ns > now_ns
        });
        found
    }

    fn keyed_stack(&self, wait: &Wait) -> Option<Rc<WaitStack>> {
        self.stacks.get(&wait.key).map(|keyed| keyed.stack.clone())
    }

    fn waker(&self, task: u64, wait: &Wait) -> Option<Waker> {
        self.wakers
            .get(&task)
            .filter(|(began_ns, _)| *began_ns == wait.began_ns)
            .map(|(_, waker)| waker.clone())
    }

    fn thread(&mut self, task: u64, entry: &ThreadWaits) -> &mut Thread {
        let new = || Thread::new(entry, self.start_ns);
        let thread = self.threads.entry(task).or_insert_with(new);
        if thread.entry.tracked_since_ns != entry.tracked_since_ns {
            *thread = new();
        }
        thread.was_missing = false;
        thread
    }
}

/// Of a stack that was read from the process and the one that the kernel took, the first unless it is the poorer.
fn better(read: Option<Rc<WaitStack>>, taken: Option<Rc<WaitStack>>) -> Option<Rc<WaitStack>> {
    let worth = |stack: &Rc<WaitStack>| (!stack.sample.stack.lacks_frames(), stack.sample.stack.frames.len());
    taken.into_iter().chain(read).max_by_key(worth)
}
