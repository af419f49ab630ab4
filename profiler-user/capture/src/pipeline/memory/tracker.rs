//! The resident memory of every process in scope.

use std::collections::VecDeque;
use std::rc::Rc;

use foldhash::{HashMap, HashSet};
use profiler_common::memory::{MemoryRecord, change};
use profiler_common::record::ImageKey;
use profiler_common::unwind::Stop;
use profiler_support::clock::SECOND_NS;

use super::process::ProcessMemory;
use crate::pipeline::budget::Budget;
use crate::pipeline::stack::{MemoryKind, Stack, UnwoundSample};
use crate::process::Change;

/// Past this, a new process is known only from the next list on.
const MAX_PROCESSES: usize = 1 << 17;
/// The extents and the stacks each take at most this, unless the memory limit allows less.
const MAX_BYTES: usize = 16 << 20;
/// With its share of a half-full node of the tree.
const EXTENT_BYTES: usize = 80;
/// A sample follows its record at once, so only those of other CPUs come between them.
const MAX_UNCLAIMED: usize = 1024;
/// A process that was active this long before the recording's end, and is gone, has ended with it.
const LAST_MOMENT_NS: u64 = SECOND_NS;

/// The processes whose end is the recording's.
#[derive(Default)]
pub struct Targets {
    pub pids: Vec<u32>,
    /// The parent of the COMMAND.
    pub launcher: Option<u32>,
}

impl Targets {
    fn is_empty(&self) -> bool {
        self.pids.is_empty() && self.launcher.is_none()
    }

    fn contains(&self, process: &ProcessMemory) -> bool {
        let view = process.identity.as_ref().map(|identity| identity.view);
        view.is_some_and(|view| self.pids.contains(&view.pid) || self.launcher == Some(view.parent))
    }
}

pub struct MemoryTracker {
    processes: HashMap<u32, ProcessMemory>,
    /// Records that wait for their samples.
    unclaimed: VecDeque<MemoryRecord>,
    stacks: HashSet<Rc<Stack>>,
    stack_bytes: usize,
    /// There are no more than this many.
    extents: usize,
    max_bytes: usize,
    targets: Targets,
    /// Of the processes that have ended, the one that would count if the recording ended now.
    last_ended: Option<ProcessMemory>,
    random: fastrand::Rng,
}

impl MemoryTracker {
    pub fn new(budget: &Budget, targets: Targets) -> Self {
        Self {
            processes: HashMap::default(),
            unclaimed: VecDeque::new(),
            stacks: HashSet::default(),
            stack_bytes: 0,
            extents: 0,
            max_bytes: budget.part(16, MAX_BYTES),
            targets,
            last_ended: None,
            random: fastrand::Rng::with_seed(0),
        }
    }

    pub fn follow_process(&mut self, pid: u32, time_ns: u64, change: &Change) {
        let rest = match *change {
            Change::Fork { parent } => {
                self.process(parent, None).into_iter().for_each(|parent| parent.has_forked = true);
                MemoryKind::Inherited
            }
            Change::Exec => MemoryKind::Unsampled,
            Change::Exit | Change::Map(_) => return,
        };
        if let Some(process) = self.process(pid, None) {
            process.start(rest, time_ns);
        }
    }

    pub fn add_record(&mut self, record: &MemoryRecord) {
        if let Some(process) = self.process(record.pid, Some(record.image)) {
            process.apply(record);
        }
        if record.change != change::MOVED {
            self.unclaimed.truncate(MAX_UNCLAIMED - 1);
            self.unclaimed.push_front(*record);
        }
        // A range that is cut in the middle leaves two.
        self.count_extents(2);
    }

    /// Says in the sample how its memory became resident, and keeps it until that is given back.
    pub fn add_sample(&mut self, sample: &mut UnwoundSample, awaits_verdict: bool) {
        let tick = sample.tick;
        let own = self.unclaimed.iter().position(|it| (it.tid, it.time_ns) == (tick.tid, tick.time_ns));
        let record = own.and_then(|index| self.unclaimed.remove(index));
        sample.stack.task.memory = Some(match record.map(|record| record.change) {
            Some(change::COPIED) => MemoryKind::Copied,
            Some(change::POPULATED) => MemoryKind::Populated,
            _ => MemoryKind::Touched,
        });
        let (Some(record), stack) = (record, self.shared(&sample.stack)) else { return };
        let Some(process) = self.process(tick.pid, Some(record.image)) else { return };
        let before = process.extents.len();
        process.identify(sample, awaits_verdict);
        process.add(&record, tick.weight, (stack, tick.time_ns));
        let added = process.extents.len().saturating_sub(before);
        self.count_extents(added);
    }

    /// Takes all the processes in scope that were alive at `time_ns`, each as a sample that weighs its anonymous memory,
    /// and with whether it awaits a verdict.
    pub fn add_list(&mut self, time_ns: u64, alive: &[(UnwoundSample, bool)]) {
        let pids: HashSet<_> = alive.iter().map(|(sample, _)| sample.tick.pid).collect();
        // Making the list takes a while, so the records of a later fork or `exec` may have come first.
        let is_newer = |process: &ProcessMemory| process.started_ns > time_ns;
        let ended = self.processes.extract_if(|pid, process| !pids.contains(pid) && !is_newer(process));
        let ended = ended.map(|(_, process)| process);
        let ended = ended.chain(self.last_ended.take());
        self.last_ended = if self.targets.is_empty() {
            let recent = ended.filter(|process| process.active_ns + LAST_MOMENT_NS > time_ns);
            recent.max_by_key(|process| process.anonymous_bytes)
        } else {
            ended.filter(|process| self.targets.contains(process)).max_by_key(|process| process.active_ns)
        };
        for (sample, awaits_verdict) in alive {
            if !self.processes.get(&sample.tick.pid).is_some_and(is_newer)
                && let Some(process) = self.process(sample.tick.pid, Some(sample.view.image))
            {
                process.identify(sample, *awaits_verdict);
                process.set_anonymous_bytes(sample.tick.weight);
            }
        }
        self.stacks.retain(|stack| Rc::strong_count(stack) > 1);
        self.stack_bytes = self.stacks.iter().map(|stack| stack.bytes()).sum();
    }

    /// The memory of the processes in the last list, as samples of this event.
    pub fn in_use(&self, event: u8) -> impl Iterator<Item = UnwoundSample> {
        self.processes.values().flat_map(move |process| in_scope(process, event))
    }

    /// The memory of the process that has ended together with the recording, as it was at its end. Without it, the
    /// profile of a COMMAND would always be empty.
    pub fn at_last_exit(&self, event: u8, is_service: bool) -> Vec<UnwoundSample> {
        let counts = match self.targets.is_empty() {
            true => !is_service,
            false => !self.processes.values().any(|process| self.targets.contains(process)),
        };
        self.last_ended.as_ref().filter(|_| counts).map_or(Vec::new(), |process| in_scope(process, event))
    }

    /// Another image than the known one means that the record of an `exec` or a fork was lost.
    fn process(&mut self, pid: u32, image: Option<ImageKey>) -> Option<&mut ProcessMemory> {
        if self.processes.len() >= MAX_PROCESSES && !self.processes.contains_key(&pid) {
            return None;
        }
        let process =
            self.processes.entry(pid).or_insert_with(|| ProcessMemory::new(MemoryKind::BeforeRecording));
        if process.image.zip(image).is_some_and(|(known, image)| known != image) {
            *process = ProcessMemory::new(MemoryKind::Unsampled);
        }
        process.image = image.or(process.image);
        Some(process)
    }

    /// If there is no room for a new stack, it keeps only its task.
    fn shared(&mut self, stack: &Stack) -> Rc<Stack> {
        if let Some(known) = self.stacks.get(stack) {
            return known.clone();
        }
        if self.stack_bytes > self.max_bytes && !stack.frames.is_empty() {
            let task = stack.task.clone();
            return self.shared(&Stack {
                event: stack.event,
                task,
                stop: Stop::ProfileFull,
                frames: Vec::new(),
            });
        }
        let stack = Rc::new(stack.clone());
        self.stack_bytes += stack.bytes();
        self.stacks.insert(stack.clone());
        stack
    }

    /// Past the limit, it thins the processes that have more than their share.
    fn count_extents(&mut self, added: usize) {
        let most = self.max_bytes / EXTENT_BYTES;
        self.extents += added;
        if self.extents <= most {
            return;
        }
        let count = |tracker: &Self| tracker.processes.values().map(|it| it.extents.len()).sum::<usize>();
        self.extents = count(self);
        if self.extents > most * 3 / 4 {
            let share = self.extents / self.processes.len();
            let large = self.processes.values_mut().filter(|process| process.extents.len() >= share);
            large.for_each(|process| process.extents.thin(&mut self.random));
            self.extents = count(self);
        }
    }

    #[cfg(test)]
    pub(super) fn extents(&self) -> usize {
        self.processes.values().map(|process| process.extents.len()).sum()
    }
}

fn in_scope(process: &ProcessMemory, event: u8) -> Vec<UnwoundSample> {
    let cgroup = process.identity.as_ref().and_then(|identity| identity.stack.task.cgroup.as_ref());
    let is_chosen = cgroup.is_some_and(|cgroup| cgroup.is_chosen() == Some(true));
    if process.awaits_verdict && !is_chosen { Vec::new() } else { process.in_use(event) }
}
