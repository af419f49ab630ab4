//! What passes from the unwinder to the later stages.

use std::hash::{Hash, Hasher};
use std::sync::{Arc, Mutex};

use profiler_code::runtimes::SharedFunction;
use profiler_code::symbols::KernelFrame;
use profiler_common::address::Address;
use profiler_common::record::StackKey;
use profiler_common::unwind::{RuntimeId, Site, Stop};
use profiler_common::wait::WaitKind;
use profiler_profiles::CodeKind;
use profiler_profiles::timeline::Tick;
use profiler_support::prehashed::Prehashed;
use profiler_support::sync::lock;

use crate::process::{Identity, ProcessView};

/// A sample that no longer depends on its process's mappings.
#[derive(Clone)]
pub struct UnwoundSample {
    pub stack: Stack,
    pub tick: Tick,
    pub view: ProcessView,
    pub key: Option<StackKey>,
    pub was_copied: bool,
}

/// Samples with equal stacks are summed.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Stack {
    pub event: u8,
    pub task: Task,
    pub stop: Stop,
    /// Leaf first.
    pub frames: Vec<Frame>,
}

impl Stack {
    pub fn sites(&self) -> impl Iterator<Item = Site> {
        self.frames.iter().filter_map(Frame::site)
    }

    /// Whether it is truncated, or passes through a runtime without all of that runtime's names.
    pub fn lacks_frames(&self) -> bool {
        let is_in_runtime = self.sites().any(|site| site.runtime() != RuntimeId::NONE);
        let has_runtime_frames = self.frames.iter().any(|frame| matches!(frame, Frame::Runtime { .. }));
        self.stop.truncates()
            || is_in_runtime && !has_runtime_frames
            || self.frames.iter().any(Frame::is_unvouched)
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        // A frame's name has an allocation of its own.
        let named = self.frames.iter().filter(|frame| matches!(frame, Frame::Named(_))).count();
        size_of::<Self>() + self.frames.capacity() * size_of::<Frame>() + named * size_of::<NamedFrame>()
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Frame {
    /// It is in a binary, and the namer finds its name.
    Native(Site),
    /// It is in generated code, and waits for its name in a perf map or a jitdump.
    Generated(Address),
    Named(Arc<Prehashed<NamedFrame>>),
    /// The function's name is empty if it is unknown, and the line is then 0.
    Runtime {
        runtime: RuntimeId,
        function: SharedFunction,
        line: u32,
    },
}

/// A frame in the kernel or in generated code, or one that a file names itself.
#[derive(Debug, PartialEq, Eq, Hash)]
pub struct NamedFrame {
    /// Without one, it is called after its mapping.
    pub name: Option<Arc<str>>,
    /// A path, or a name in brackets.
    pub mapping: Arc<str>,
    /// `None` for a marker, such as `[truncated]`, which has no mapping.
    pub kind: Option<CodeKind>,
    /// From the mapping's start.
    pub offset: u64,
}

impl Frame {
    pub const JIT_MAPPING: &str = "[jit]";

    pub fn named(name: Option<Arc<str>>, mapping: Arc<str>, kind: Option<CodeKind>, offset: u64) -> Self {
        Self::Named(Arc::new(Prehashed::new(NamedFrame { name, mapping, kind, offset })))
    }

    pub fn site(&self) -> Option<Site> {
        if let Self::Native(site) = self { Some(*site) } else { None }
    }

    /// Whether it is a runtime's frame whose name could not be vouched for.
    pub fn is_unvouched(&self) -> bool {
        matches!(self, Self::Runtime { function, .. } if function.name.is_empty())
    }

    /// The name of a frame that has had one from the start.
    pub fn name(&self) -> Option<&str> {
        if let Self::Named(frame) = self { frame.name.as_deref() } else { None }
    }

    pub fn is_in_kernel(&self) -> bool {
        matches!(self, Self::Named(frame) if frame.kind == Some(CodeKind::Kernel))
    }
}

impl From<Site> for Frame {
    fn from(site: Site) -> Self {
        site.address().map_or(Self::Native(site), Self::Generated)
    }
}

impl From<KernelFrame> for Frame {
    fn from(KernelFrame { module, name, offset }: KernelFrame) -> Self {
        Self::named(name, module, Some(CodeKind::Kernel), offset)
    }
}

/// Whose sample it is. This becomes its labels.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Task {
    pub pid: u32,
    /// 0 unless threads are counted apart.
    pub tid: u32,
    pub cgroup: Option<Arc<Cgroup>>,
    pub comm: Option<Arc<str>>,
    pub thread: Option<Arc<str>>,
    pub exe: Option<Arc<str>>,
    pub is_kernel_thread: bool,
    /// How it was waiting, or `None` if it was running. This and the next become its last frames.
    pub wait: Option<WaitKind>,
    pub waker: Option<Waker>,
    /// `None` unless the stack weighs memory. This becomes its last frame.
    pub memory: Option<MemoryKind>,
}

impl Task {
    /// Waits and memory have a weight, but no number of samples.
    pub fn is_tick(&self) -> bool {
        self.wait.is_none() && self.memory.is_none()
    }
}

/// How memory became resident.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum MemoryKind {
    Touched,
    Copied,
    Populated,
    BeforeRecording,
    Inherited,
    Unsampled,
}

impl MemoryKind {
    /// The other kinds are what the samples leave of the kernel's count.
    pub fn is_sampled(self) -> bool {
        matches!(self, Self::Touched | Self::Copied | Self::Populated)
    }
}

/// Who ended a wait.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Waker {
    /// Its id is 0 unless threads are counted apart.
    Thread {
        name: Arc<str>,
        tid: u32,
    },
    /// A thread outside our PID namespace.
    Outsider,
    Timer,
    Interrupt,
}

#[derive(Debug)]
pub struct Cgroup {
    pub id: u64,
    pub path: String,
    /// Samples that were counted before its names were found get them too.
    pub identity: Mutex<Identity>,
    /// `None` while its name may yet put it in scope. The kernel then passes on each of its samples.
    pub verdict: Mutex<Option<bool>>,
}

impl Cgroup {
    pub fn is_chosen(&self) -> Option<bool> {
        *lock(&self.verdict)
    }
}

impl PartialEq for Cgroup {
    fn eq(&self, other: &Self) -> bool {
        self.id == other.id
    }
}

impl Eq for Cgroup {}

impl Hash for Cgroup {
    fn hash<H: Hasher>(&self, state: &mut H) {
        self.id.hash(state);
    }
}
