//! The sum of each distinct stack since the last cut.

use std::collections::BTreeSet;
use std::sync::Arc;

use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};
use profiler_common::record::Count;
use profiler_common::unwind::{Site, Stop};
use profiler_profiles::timeline::{Tick, TickLog};
use profiler_profiles::{CgroupLoad, Size};

use crate::pipeline::config::Limits;
use crate::pipeline::stack::{Frame, Stack, Task};

/// This many processes keep their names when their stacks find no room.
const MAX_OVERFLOWED_NAMES: usize = 1024;
/// Each thread of a pool repeats the others' stacks, so ids that may be dropped are kept only up to this size.
const MAX_BYTES_WITH_THREAD_IDS: u64 = 128 << 20;

/// A [`Stack`], with indices in place of its task and its frames.
#[derive(PartialEq, Eq, Hash)]
pub struct AggregatedStack {
    pub event: u8,
    pub task: u32,
    pub stop: Stop,
    pub frames: Box<[u32]>,
}

/// A process's own name, and its executable's. The blocklist needs the second to know a name that Linux has cut.
type ProcessName = (Option<Arc<str>>, Option<Arc<str>>);

#[derive(Default)]
pub struct Aggregator {
    pub stacks: IndexMap<AggregatedStack, Count, RandomState>,
    pub frames: IndexSet<Frame, RandomState>,
    pub tasks: IndexSet<Task, RandomState>,
    /// Every sample by itself, for the outputs that keep times.
    pub ticks: Option<TickLog>,
    /// The sites whose names have yet to be asked for.
    pub new_sites: Vec<Site>,
    pub loads: Vec<CgroupLoad>,
    /// What to do about runtimes whose code had no names.
    pub hints: BTreeSet<&'static str>,
    /// All the samples in `stacks`.
    pub samples: u64,
    /// Those that were unwound from a copy of the stack.
    pub copies: u64,
    /// The samples that the kernel passed on before it knew that their cgroup is not chosen.
    pub out_of_scope: u64,
    /// The samples whose stack or cgroup never came.
    pub unresolved: u64,
    pub lost_process_records: u64,
    /// The time off the CPU whose thread or cgroup never became known.
    pub lost_wait_ns: u64,
    /// The same for memory.
    pub lost_memory_bytes: u64,
    /// The stacks that were read from the memory of a waiting thread.
    pub sleepers: u64,
    /// It takes no new stack once its profile would be this large.
    pub max_profile_bytes: Option<u64>,
    pub may_drop_thread_ids: bool,
    pub has_dropped_thread_ids: bool,
    limits: Limits,
    frames_in_stacks: usize,
    overflowed: BTreeSet<ProcessName>,
}

impl Aggregator {
    pub fn new(limits: Limits, keeps_times: bool) -> Self {
        Self { limits, ticks: keeps_times.then(TickLog::default), ..Self::default() }
    }

    /// Leaves an empty one with the same limits.
    pub fn take(&mut self) -> Self {
        let Self { max_profile_bytes, may_drop_thread_ids, .. } = *self;
        let empty = Self { max_profile_bytes, may_drop_thread_ids, ..Self::new(self.limits, false) };
        std::mem::replace(self, empty)
    }

    /// The limit that keeps new stacks out, and what it is a limit on.
    pub fn exceeded_limit(&self) -> Option<(usize, &'static str)> {
        let max_bytes = self.max_profile_bytes.map_or(usize::MAX, |bytes| bytes as usize);
        let limits = [
            (self.profile_bytes() as usize, max_bytes, "bytes"),
            (self.stacks.len(), self.limits.stacks, "different stacks"),
            (self.frames.len(), self.limits.distinct_frames, "different addresses"),
            (self.tasks.len(), self.limits.tasks, "different threads"),
            (self.frames_in_stacks, self.limits.frames, "frames"),
        ];
        limits.into_iter().find(|(used, limit, _)| used >= limit).map(|(_, limit, what)| (limit, what))
    }

    /// About how much memory it will take as a profile.
    pub fn profile_bytes(&self) -> u64 {
        // A label ties each stack to its ticks.
        let label_sets = self.tasks.len() + if self.ticks.is_some() { self.stacks.len() } else { 0 };
        let (stacks, frames, locations) = (self.stacks.len(), self.frames_in_stacks, self.frames.len());
        Size { stacks, frames, locations, label_sets }.bytes()
    }

    /// The part of that which it holds already, and hands over to the profile.
    pub fn stack_bytes(&self) -> u64 {
        (self.frames_in_stacks * size_of::<u32>() + self.stacks.len() * size_of::<(AggregatedStack, Count)>())
            as u64
    }

    /// Counts one sample, or only the weight of a wait or of memory, and returns its stack's index.
    pub fn add(&mut self, stack: &Stack, tick: Tick) -> usize {
        let index = self.index_of(stack);
        self.count(index, Count { samples: stack.task.is_tick().into(), weight: tick.weight });
        if let Some(ticks) = &mut self.ticks {
            ticks.push(Tick { stack: index as u32, ..tick });
        }
        index
    }

    pub fn count(&mut self, index: usize, more: Count) {
        // The index is stale if the recording has finished without waiting for its caller.
        if let Some((_, count)) = self.stacks.get_index_mut(index) {
            count.samples += more.samples;
            count.weight = count.weight.saturating_add(more.weight);
            self.samples += more.samples;
        }
    }

    pub fn stack(&self, index: usize) -> Option<Stack> {
        let (stack, _) = self.stacks.get_index(index)?;
        let task = self.tasks[stack.task as usize].clone();
        Some(Stack {
            event: stack.event,
            task,
            stop: stack.stop,
            frames: self.frames_of(stack).cloned().collect(),
        })
    }

    /// Leaf first.
    pub fn frames_of(&self, stack: &AggregatedStack) -> impl DoubleEndedIterator<Item = &Frame> {
        stack.frames.iter().map(|&frame| &self.frames[frame as usize])
    }

    /// Adds the stack if it is new. If there is no room, it gives the index of a stack of just its process's name.
    pub fn index_of(&mut self, stack: &Stack) -> usize {
        if stack.task.tid != 0 && !self.has_room_for_thread_ids() {
            return self.find(stack).unwrap_or_else(|| {
                self.has_dropped_thread_ids = true;
                let mut of_any_thread = stack.clone();
                of_any_thread.task.tid = 0;
                self.index_of(&of_any_thread)
            });
        }
        if self.exceeded_limit().is_some() {
            return self.find(stack).unwrap_or_else(|| self.overflow(stack));
        }
        let mut frames = Vec::with_capacity(stack.frames.len());
        for recursion in stack.frames.chunk_by(Frame::eq) {
            frames.resize(frames.len() + recursion.len(), self.frame_index(&recursion[0]));
        }
        let task = self.tasks.get_index_of(&stack.task);
        let task = task.unwrap_or_else(|| self.tasks.insert_full(stack.task.clone()).0) as u32;
        self.insert(AggregatedStack { event: stack.event, task, stop: stack.stop, frames: frames.into() })
    }

    /// The ids get at most half of the room, since the stacks matter more.
    fn has_room_for_thread_ids(&self) -> bool {
        let half = self.max_profile_bytes.unwrap_or(u64::MAX) / 2;
        !self.may_drop_thread_ids || self.profile_bytes() < half.min(MAX_BYTES_WITH_THREAD_IDS)
    }

    fn frame_index(&mut self, frame: &Frame) -> u32 {
        self.frames.get_index_of(frame).unwrap_or_else(|| {
            self.new_sites.extend(frame.site());
            self.frames.insert_full(frame.clone()).0
        }) as u32
    }

    fn find(&self, stack: &Stack) -> Option<usize> {
        let frames = stack.frames.iter().map(|frame| Some(self.frames.get_index_of(frame)? as u32));
        let (task, frames) = (self.tasks.get_index_of(&stack.task)? as u32, frames.collect::<Option<_>>()?);
        self.stacks.get_index_of(&AggregatedStack { event: stack.event, task, stop: stack.stop, frames })
    }

    fn overflow(&mut self, stack: &Stack) -> usize {
        let name = (stack.task.comm.clone(), stack.task.exe.clone());
        if self.overflowed.len() < MAX_OVERFLOWED_NAMES {
            self.overflowed.insert(name.clone());
        }
        let (comm, exe) = if self.overflowed.contains(&name) { name } else { (Some("".into()), None) };
        let Task { wait, memory, .. } = stack.task;
        let task = self.tasks.insert_full(Task { comm, exe, wait, memory, ..Task::default() }).0 as u32;
        self.insert(AggregatedStack { event: stack.event, task, stop: Stop::ProfileFull, frames: [].into() })
    }

    fn insert(&mut self, stack: AggregatedStack) -> usize {
        let (frames, known) = (stack.frames.len(), self.stacks.len());
        let entry = self.stacks.entry(stack);
        let index = entry.index();
        entry.or_default();
        if index == known {
            self.frames_in_stacks += frames;
        }
        index
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn thread_ids_give_way_before_any_stack_does() {
        let mut stacks = Aggregator::new(Limits::default(), false);
        (stacks.may_drop_thread_ids, stacks.max_profile_bytes) = (true, Some(1 << 20));
        for tid in (1..=5000).chain([1]) {
            let (task, frames) =
                (Task { tid, ..Task::default() }, vec![Frame::Native(Site(u64::from(tid % 7)))]);
            stacks.add(&Stack { event: 0, task, stop: Stop::Entry, frames }, Tick::default());
        }
        assert!(stacks.has_dropped_thread_ids && stacks.exceeded_limit().is_none());
        assert!(stacks.stacks.keys().all(|stack| stack.frames.len() == 1));
        assert_eq!((stacks.samples, stacks.tasks[0].tid, stacks.stacks[0].samples), (5001, 1, 2));
    }

    #[test]
    fn a_full_aggregator_keeps_known_stacks_and_still_counts_new_ones() {
        let mut stacks = Aggregator::new(Limits { frames: 1, ..Limits::default() }, false);
        for site in [1, 1, 2, 3, 4] {
            let task = Task { exe: Some("app".into()), ..Task::default() };
            let stack = Stack { event: 0, task, stop: Stop::Entry, frames: vec![Frame::Native(Site(site))] };
            stacks.add(&stack, Tick::default());
        }
        let counts: Vec<_> = stacks.stacks.iter().map(|(stack, count)| (stack.stop, count.samples)).collect();
        assert_eq!(counts, [(Stop::Entry, 2), (Stop::ProfileFull, 3)]);
        assert_eq!(stacks.frames.len(), 1);
        assert!(stacks.tasks.iter().all(|task| task.exe.as_deref() == Some("app")));
    }
}
