//! The scheduler's hooks, the maps of threads that they keep, and the iterator that describes waiting threads.

use std::io;
use std::os::fd::AsFd;
use std::sync::atomic::{AtomicU64, Ordering, fence};

use anyhow::{Context, Result};
use aya::maps::{HashMap, IterableMap, Map, MapData};
use aya::programs::ProgramFd;
use bytemuck::Zeroable;
use profiler_common::wait::{SleeperRecord, ThreadSlot, ThreadWaits};
use profiler_support::clock;

use super::mapped::SharedWords;
use super::pod::AyaPod;
use super::programs::Programs;
use super::{iterator, ring, sys};
use crate::pipeline::{Options, Sample, Sleeper, Sleepers, ThreadList};
use crate::process::procfs;

pub const LIST_SLEEPERS: &str = "list_sleepers";

/// Each program with its tracepoint. A wait is timed only once its wake-up would be seen too.
const HOOKS: [(&str, &str); 3] =
    [("on_wakeup", "sched_wakeup"), ("on_switch", "sched_switch"), ("on_thread_end", "sched_process_exit")];
const WAKER_HOOK: (&str, &str) = ("on_waking", "sched_waking");

/// The kernel skips the samples that land inside a batched lookup, so each is kept short.
const ENTRIES_AT_ONCE: usize = 512;

/// Room for twice the threads that the machine has now, and for at least 32,768.
pub fn max_threads() -> u32 {
    (2 * u32::from(rustix::system::sysinfo().procs)).max(1 << 15)
}

pub struct BpfWaits {
    slots: SharedWords,
    /// Those whose slots were taken.
    threads: HashMap<MapData, u64, AyaPod<ThreadWaits>>,
    hooks: Vec<(&'static str, &'static str)>,
    iterator: ProgramFd,
    /// 0 while the hooks are attached.
    stopped_ns: AtomicU64,
}

impl BpfWaits {
    pub fn load(
        programs: &mut Programs,
        (slots, threads): (SharedWords, Map),
        options: &Options,
    ) -> Result<Self> {
        let hooks: Vec<_> = options.records_wakers.then_some(WAKER_HOOK).into_iter().chain(HOOKS).collect();
        for (name, _) in &hooks {
            programs.load(name)?;
        }
        let iterator = programs.load(LIST_SLEEPERS)?;
        Ok(Self { slots, threads: threads.try_into()?, hooks, iterator, stopped_ns: 0.into() })
    }

    /// Returns the threads that are waiting already.
    pub fn start(&self, programs: &mut Programs) -> Result<Vec<Sample>> {
        for (name, tracepoint) in &self.hooks {
            programs.attach(name, tracepoint)?;
        }
        self.iterate(None).context("cannot list the waiting threads")
    }

    pub fn stop(&self, programs: &mut Programs) {
        self.stopped_ns.store(clock::monotonic_ns(), Ordering::SeqCst);
        self.hooks.iter().rev().for_each(|(name, _)| programs.unload(name));
    }

    pub fn list(&self) -> Result<ThreadList> {
        let stopped_ns = self.stopped_ns.load(Ordering::SeqCst);
        let time_ns = if stopped_ns == 0 { clock::monotonic_ns() } else { stopped_ns };
        let (mut tasks, mut entries) =
            (vec![0u64; ENTRIES_AT_ONCE], vec![ThreadWaits::zeroed(); ENTRIES_AT_ONCE]);
        let mut threads: Vec<_> = (0..ThreadSlot::COUNT).filter_map(|index| self.slot(index)).collect();
        let mut position = None;
        loop {
            // SAFETY: these are the map's own types.
            let batch = unsafe {
                sys::read_batch(self.threads.map().fd().as_fd(), position, &mut tasks, &mut entries)
            };
            let (count, next) = batch.context("cannot read the map of threads")?;
            threads.extend(tasks.iter().copied().zip(entries.iter().copied()).take(count));
            position = next;
            if position.is_none() {
                return Ok(ThreadList { time_ns, threads, is_last: stopped_ns != 0 });
            }
        }
    }

    /// The task that has a slot, and its entry.
    fn slot(&self, index: u32) -> Option<(u64, ThreadWaits)> {
        let owner = &self.slots.words()[index as usize * size_of::<ThreadSlot>() / 8];
        let task = Some(owner.load(Ordering::Acquire)).filter(|&task| task != 0)?;
        let ThreadSlot { thread, .. } = self.slots.load(index);
        fence(Ordering::Acquire);
        // An entry that is being made or cleared has no time of tracking.
        let is_whole =
            self.slots.load::<ThreadSlot>(index).thread.tracked_since_ns == thread.tracked_since_ns;
        (is_whole && thread.tracked_since_ns != 0 && owner.load(Ordering::Relaxed) == task)
            .then_some((task, thread))
    }

    /// The threads in scope that are waiting, or only one of them.
    fn iterate(&self, tid: Option<u32>) -> io::Result<Vec<Sample>> {
        let mut sleepers = Vec::new();
        iterator::read(&self.iterator, tid, |record: &SleeperRecord| sleepers.extend(ring::sleeper(record)))?;
        Ok(sleepers)
    }
}

impl Sleepers for BpfWaits {
    fn entry(&self, task: u64) -> Option<ThreadWaits> {
        if let Some((_, entry)) = self.slot(ThreadSlot::index(task)).filter(|&(owner, _)| owner == task) {
            return Some(entry);
        }
        self.threads.get(&task, 0).ok().map(|entry| entry.0)
    }

    fn has_not_run(&self, sleeper: &Sleeper) -> bool {
        let is_in_wait =
            self.entry(sleeper.task).is_some_and(|now| now.wait.began_ns == sleeper.entry.wait.began_ns);
        // Once the hooks are gone, the entry no longer changes.
        let is_stopped = self.stopped_ns.load(Ordering::SeqCst) != 0;
        is_in_wait
            && (!is_stopped || procfs::switches_if_blocked(sleeper.entry.tid) == Some(sleeper.switches))
    }

    fn describe(&self, tid: u32) -> Option<Sample> {
        // Once the hooks are gone, the entry may be of an earlier wait than the stack. The id 0 would mean every thread.
        if tid == 0 || self.stopped_ns.load(Ordering::SeqCst) != 0 {
            return None;
        }
        self.iterate(Some(tid)).inspect_err(|error| log::debug!("thread {tid}: {error}")).ok()?.pop()
    }
}
