//! What the pipeline asks of a language runtime.

use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use foldhash::HashSet;
use profiler_common::address::{Address, FileOffset};
use profiler_common::record::ImageKey;
use profiler_common::runtime::{
    CodeHeader, CodeSegment, Memory, ProcessSettings, RuntimeBinary, RuntimeFrame, SampledThread, Thread,
    Unwound,
};
use profiler_common::unwind::{Cursor, RuntimeId, Site};
use profiler_profiles::Function;
use profiler_support::prehashed::Prehashed;

use crate::binary::{Binary, Layout};
use crate::unwind::UserStack;

/// Every frame of the function refers to it.
pub type SharedFunction = Arc<Prehashed<Function>>;

/// A row in the table of runtimes.
#[derive(Debug)]
pub struct RuntimeKind {
    pub id: RuntimeId,
    /// The path of the mapping that its frames are in.
    pub mapping: &'static str,
    /// The name of its BPF program, which is loaded when its first binary is seen. The one for waits adds `_wait`.
    pub program: &'static str,
    /// Whether it unwinds the frames of the code that it generates.
    pub unwinds: bool,
    /// Whether it lists interpreted frames after the walk.
    pub lists_frames: bool,
    /// Whether a function in its binary only gets from one of its frames to the next. Those are hidden.
    pub is_dispatch: fn(&str) -> bool,
    /// The same for generated code, by its name in a perf map or a jitdump.
    pub is_trampoline: fn(&str) -> bool,
    pub new: fn() -> Box<dyn Runtime>,
}

/// One runtime's state in one recording.
pub trait Runtime {
    /// `None` if the binary does not hold this runtime. It is asked about every binary, so it must be quick.
    fn recognize(&self, binary: &Binary) -> Result<Option<RuntimeBinary>, Unsupported>;

    /// Reads what the runtime's step must know about a process, before the first frame is unwound there. The result
    /// comes from [`process_settings`], and the instance's own settings are still zero. After `None`, for a runtime
    /// that has yet to set itself up, it is asked again at the next sample.
    fn attach(&mut self, _instance: &Instance) -> Result<Option<ProcessSettings>, Unsupported> {
        Ok(Some(Zeroable::zeroed()))
    }

    /// Gives `add` the function and line of each source frame that a frame stands for, innermost first, and nothing
    /// for a frame that is to be hidden. It has the instance if the runtime is attached to the process.
    ///
    /// The process has run on since the sample, so what is read from it counts only if it matches the frame's token,
    /// also after it was read. If not, the frame gets the [`unknown_function`], and is counted.
    fn describe(
        &mut self,
        instance: Option<&Instance>,
        frame: RuntimeFrame,
        add: &mut dyn FnMut(SharedFunction, u32),
    );

    /// Takes what its BPF program has said about a function.
    fn learn(&mut self, _record: &CodeRecord, _binary: &Binary, _settings: &RuntimeBinary) {}

    /// Is called between batches of samples. Returns true if the kernel must describe every function again.
    fn forget_unused(&mut self, _now_ns: u64) -> bool {
        false
    }

    /// Frees what it has read from these processes, which it was attached to. No sample of theirs will follow.
    fn forget_processes(&mut self, _ended: &HashSet<ImageKey>) {}

    /// Appends the frames that its BPF program would list, for a thread that is not running. A thread that has none, or
    /// whose frames cannot be read, adds nothing. Returns false if it has more frames than a stack may keep.
    fn list_frames(
        &mut self,
        _instance: &Instance,
        _binary: &Binary,
        _thread: &Thread,
        _frames: &mut Vec<RuntimeFrame>,
    ) -> bool {
        true
    }

    /// Whether a place in its binary is in the function that runs each frame with a counted anchor.
    fn is_evaluator(&self, _binary: &RuntimeBinary, _offset: FileOffset) -> bool {
        false
    }

    /// Replaces the counted anchors of its frames, if there is more to that than [`Self::is_evaluator`] can say.
    fn find_anchors(&self, _binary: &RuntimeBinary, _stack: &mut UserStack) {}

    /// Whether executable memory of no binary holds this runtime's code, in a process that it is attached to.
    fn owns(&mut self, _instance: &Instance, _addresses: &Range<Address>) -> bool {
        false
    }

    /// Unwinds a frame in its code from a copy of the stack. `None` leaves the frame to its frame pointer.
    fn unwind_frame(
        &mut self,
        _instance: &Instance,
        _thread: &dyn SampledThread,
        _site: Site,
        _cursor: &Cursor,
    ) -> Option<Unwound> {
        None
    }
}

/// Describes a build whose frames cannot be read, such as "a Python older than 3.8".
#[derive(Debug)]
pub struct Unsupported(pub String);

/// A runtime in one process, while one of that process's samples is handled.
pub struct Instance<'a> {
    pub pid: u32,
    /// What a runtime remembers about a process goes under this key, in a cache with a bound.
    pub image: ImageKey,
    /// The sample's, on `CLOCK_MONOTONIC`.
    pub time_ns: u64,
    /// As it is now. The process may have ended, or may run another program.
    pub memory: &'a dyn Memory,
    pub binary: &'a RuntimeBinary,
    pub load_bias: u64,
    pub settings: &'a ProcessSettings,
}

impl<'a> Instance<'a> {
    /// What was given to [`process_settings`].
    pub fn settings<S: Pod>(&self) -> &'a S {
        bytemuck::from_bytes(&bytemuck::bytes_of(self.settings)[..size_of::<S>()])
    }
}

pub fn process_settings<S: Pod>(settings: &S) -> ProcessSettings {
    const { assert!(size_of::<S>() <= size_of::<ProcessSettings>()) };
    let mut words = ProcessSettings::zeroed();
    bytemuck::bytes_of_mut(&mut words)[..size_of::<S>()].copy_from_slice(bytemuck::bytes_of(settings));
    words
}

/// For a frame that cannot be vouched for. Its name is empty.
pub fn unknown_function() -> SharedFunction {
    Prehashed::new(Function::default()).into()
}

/// A runtime's BPF program sends one before a function's first sample.
pub struct CodeRecord {
    pub header: CodeHeader,
    pub body: Vec<u8>,
}

/// `None` if the binary has more segments of code than the kernel can be told of.
pub fn runtime_binary(layout: &Layout, settings: &impl Pod) -> Option<RuntimeBinary> {
    let mut binary = RuntimeBinary::zeroed();
    let settings = bytemuck::bytes_of(settings);
    bytemuck::bytes_of_mut(&mut binary.settings)[..settings.len()].copy_from_slice(settings);
    let mut code: Vec<_> = layout.code().collect();
    code.sort_by_key(|segment| segment.offset);
    for (into, segment) in binary.segments.get_mut(..code.len())?.iter_mut().zip(code) {
        *into =
            CodeSegment { end_offset: segment.offsets().end.0, shift: segment.address_of(FileOffset(0)).0 };
    }
    Some(binary)
}

/// What was given to [`runtime_binary`].
pub fn settings_of<S: Pod>(binary: &RuntimeBinary) -> &S {
    bytemuck::from_bytes(&bytemuck::bytes_of(&binary.settings)[..size_of::<S>()])
}
