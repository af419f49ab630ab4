//! What a source feeds to the pipeline.

use std::ops::Range;
use std::sync::Arc;

use profiler_code::runtimes::CodeRecord;
use profiler_code::symbols::GeneratedCode;
use profiler_code::unwind::{StackCopy, UserStack};
use profiler_common::address::Address;
use profiler_common::memory::MemoryRecord;
use profiler_common::record::{ImageKey, StackKey, Vma};
use profiler_common::runtime::Thread;
use profiler_common::unwind::{Registers, Stop};
use profiler_common::wait::{ThreadRecord, ThreadWaits};
use profiler_profiles::timeline::Tick;

use crate::process::Change;

/// All that happened up to `until_ns` and is in no earlier batch.
#[derive(Default)]
pub struct Batch {
    /// Each after its time, and in the order of time.
    pub records: Vec<(u64, Record)>,
    pub until_ns: u64,
    /// About how much memory it takes.
    pub bytes: usize,
}

impl Batch {
    pub fn samples(&self) -> impl Iterator<Item = &Sample> {
        self.records.iter().filter_map(|(_, record)| record.sample())
    }
}

pub enum Record {
    Sample(Box<Sample>),
    Process {
        pid: u32,
        change: Change,
    },
    /// It comes before the cgroup's first sample.
    Cgroup {
        id: u64,
        path: String,
    },
    RuntimeCode(CodeRecord),
    /// Waits are timed from here on.
    WaitsBegin,
    Thread(Box<ThreadRecord>),
    Wakeup(Box<Wakeup>),
    Memory(Box<MemoryRecord>),
    /// A sample that weighs the bytes that became resident. It follows the record with its addresses.
    MemorySample(Box<Sample>),
    KernelCodeLoaded(GeneratedCode),
    KernelCodeUnloaded(Range<u64>),
    /// Records about processes may be missing from here on, or up to here. The count is 0 if it is unknown.
    Lost {
        records: u64,
    },
}

impl Record {
    pub fn sample(&self) -> Option<&Sample> {
        if let Self::Sample(sample) | Self::MemorySample(sample) = self { Some(sample) } else { None }
    }
}

/// Its stack is, leaf first: the call chain, then the user frames, and then whatever the copy yields.
pub struct Sample {
    /// What it measures, as an index into the source's events.
    pub event: u8,
    /// Its time, its thread, and its weight in the unit of its event.
    pub tick: Tick,
    pub image: ImageKey,
    /// 0 if unknown.
    pub cgroup: u64,
    /// The process's name.
    pub comm: Option<Arc<str>>,
    pub thread: Option<Arc<str>>,
    /// The executable's file name.
    pub exe: Option<Arc<str>>,
    pub call_chain: Vec<CallChainEntry>,
    pub user: UserStack,
    pub copy: Option<StackCopy>,
    /// The VMA in which the copy's first frame is, if the kernel has described it.
    pub vma: Option<Vma>,
    /// The key under which the kernel counts further samples like this one, if it does.
    pub key: Option<StackKey>,
    /// Whether it is in scope only if its cgroup is.
    pub awaits_verdict: bool,
    /// With this, it is only a stack, and other records say how long the thread waits in it.
    pub wait: Option<WaitSample>,
}

impl Sample {
    /// For one that is wanted only for what it says of its task.
    pub fn without_frames(self) -> Self {
        let user = UserStack::native(Vec::new(), Stop::Entry);
        Self { call_chain: Vec::new(), user, copy: None, wait: None, ..self }
    }

    /// Whether its user stack has yet to be unwound, which should be done while its process is as it was.
    pub fn needs_process(&self) -> bool {
        self.copy.is_some() || matches!(self.wait, Some(WaitSample::Sleeper(_)))
    }
}

#[derive(Clone)]
pub enum WaitSample {
    /// It was taken as the thread left the CPU. The records of its waits have this key.
    Leaving(StackKey),
    /// The user frames have yet to be read from the process.
    Sleeper(Box<Sleeper>),
}

/// A thread in the middle of a wait.
#[derive(Clone)]
pub struct Sleeper {
    /// The key of its entry in the kernel's map.
    pub task: u64,
    pub entry: ThreadWaits,
    /// How often it had left a CPU.
    pub switches: u64,
    pub thread: Thread,
    /// `None` if it has no user stack.
    pub registers: Option<Registers>,
}

/// What was running when a thread was woken.
pub struct Wakeup {
    /// The woken thread's key in the kernel's map, and when its wait began.
    pub task: u64,
    pub began_ns: u64,
    /// 0 for a thread outside our PID namespace.
    pub tid: u32,
    pub name: Arc<str>,
    pub kernel_addresses: Vec<u64>,
}

/// The kernel's entry for each thread in scope, read just after `time_ns`.
pub struct ThreadList {
    pub time_ns: u64,
    pub threads: Vec<(u64, ThreadWaits)>,
    /// No wait is timed after it.
    pub is_last: bool,
}

/// The processes in scope just after `time_ns`. Each is a sample without frames that weighs its anonymous memory.
pub struct ProcessList {
    pub time_ns: u64,
    pub processes: Vec<Sample>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallChainEntry {
    Kernel(u64),
    /// An address inside the instruction that the frame is executing.
    User(Address),
    /// The same in a sample with a copy of its stack, which is trusted more than frame pointers are.
    BesideCopy(Address),
}
