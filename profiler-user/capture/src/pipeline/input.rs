//! What a source feeds to the pipeline.

use std::ops::Range;
use std::sync::Arc;

use profiler_code::runtimes::CodeRecord;
use profiler_code::symbols::GeneratedCode;
use profiler_code::unwind::{StackCopy, UserStack};
use profiler_common::address::Address;
use profiler_common::record::{ImageKey, StackKey, Vma};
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
    KernelCodeLoaded(GeneratedCode),
    KernelCodeUnloaded(Range<u64>),
    /// Records about processes may be missing from here on, or up to here. The count is 0 if it is unknown.
    Lost {
        records: u64,
    },
}

impl Record {
    pub fn sample(&self) -> Option<&Sample> {
        if let Self::Sample(sample) = self { Some(sample) } else { None }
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
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CallChainEntry {
    Kernel(u64),
    /// An address inside the instruction that the frame is executing.
    User(Address),
}
