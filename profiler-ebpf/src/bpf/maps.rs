//! Every map. User space gives those that are declared with one entry their sizes, and the ring too.

use core::ffi::c_void;
use core::ptr::from_ref;

use aya_ebpf::Global;
use aya_ebpf::bindings::{BPF_F_MMAPABLE, BPF_F_NO_PREALLOC};
use aya_ebpf::btf_maps::{Array, HashMap, PerCpuArray, ProgramArray, RingBuf};
use aya_ebpf::macros::btf_map;
use profiler_common::cpu::CpuState;
use profiler_common::maple::Node;
use profiler_common::memory::{Allocations, MemoryRecord, ProcessRecord};
use profiler_common::record::{BindingKey, ExeName, Header, MAX_KERNEL_FRAMES, SYMBOL_BYTES, UnwindState};
use profiler_common::runtime::{
    MAX_RUNTIME_FRAMES, MAX_RUNTIME_PROCESSES, RUNTIME_MAPPING_SLOTS, RepeatedFrames, RuntimeBinary,
    RuntimeFrame, RuntimeMapping, RuntimeProcess,
};
use profiler_common::scope::{Comm, CommPattern};
use profiler_common::settings::Settings;
use profiler_common::unwind::guess::GUESS_SLOTS;
use profiler_common::unwind::{
    BinaryId, Binding, CacheEntry, Cursor, MAX_USER_FRAMES, PageSpan, Row, RuntimeId, Site, Stretch,
};
use profiler_common::wait::SleeperRecord;

use super::helpers::cpu;

const MAPPED: usize = BPF_F_MMAPABLE as usize;

#[unsafe(no_mangle)]
static SETTINGS: Global<Settings> = Global::new(bytemuck::zeroed());

/// One setting. They are frozen before loading, so the verifier knows each as a constant.
macro_rules! setting {
    ($($field:ident).+) => {{
        let settings = $crate::bpf::maps::settings();
        // SAFETY: a field of a static. The read is volatile since the loader replaces the value.
        unsafe { (&raw const (*settings).$($field).+).read_volatile() }
    }};
}
pub(crate) use setting;

#[inline(always)]
pub fn settings() -> *const Settings {
    (&raw const SETTINGS).cast()
}

/// By CPU number.
#[btf_map]
pub static CPUS: Array<CpuState, 1, MAPPED> = Array::new();

#[inline(always)]
pub fn cpu_state() -> Option<&'static mut CpuState> {
    // SAFETY: only this CPU's programs write it, and those that can nest write different fields.
    CPUS.get_ptr_mut(cpu()).map(|state| unsafe { &mut *state })
}

/// The profiler's.
#[btf_map]
pub static OWN_NAMESPACE: Array<PidNamespace, 1> = Array::new();

#[repr(C)]
#[derive(Clone, Copy)]
pub struct PidNamespace {
    /// How deeply it is nested.
    pub level: u64,
    /// Of its `struct pid_namespace`.
    pub address: u64,
}

/// The answer of `name_address`.
#[btf_map]
pub static SYMBOL: Array<[u8; SYMBOL_BYTES], 1, MAPPED> = Array::new();

#[btf_map]
pub static MARKS: Array<u64, 1, MAPPED> = Array::new();

#[btf_map]
pub static COMM_PATTERNS: Array<CommPattern, 1> = Array::new();

/// By cgroup id: 1 if it is in scope. Only user space writes here.
#[btf_map]
pub static CGROUP_VERDICTS: HashMap<u64, u64, 1> = HashMap::new();

#[btf_map]
pub static BINDINGS: HashMap<BindingKey, Binding, 1> = HashMap::new();

/// By the page's first site.
#[btf_map]
pub static PAGES: HashMap<Site, PageSpan, 1> = HashMap::new();

#[btf_map]
pub static ROWS: Array<Row, 1, MAPPED> = Array::new();

/// Behind each CPU's own cache.
#[btf_map]
pub static SHARED_RULES: Array<CacheEntry, SHARED_RULE_SLOTS> = Array::new();
pub const SHARED_RULE_SLOTS: usize = 1 << 14;

/// The rules that the kernel or user space has found for code that no table covers.
#[btf_map]
pub static GUESSES: Array<CacheEntry, GUESS_SLOTS, MAPPED> = Array::new();

/// Each language runtime's program, once one of its binaries has been seen.
#[btf_map]
pub static RUNTIME_PROGRAMS: RuntimePrograms = ProgramArray::new();
/// The same for the samples that a tracepoint takes: those of waits, and of memory that a system call populates.
#[btf_map]
pub static RUNTIME_WAIT_PROGRAMS: RuntimePrograms = ProgramArray::new();
pub type RuntimePrograms = ProgramArray<{ RuntimeId::COUNT }>;

#[btf_map]
pub static RUNTIME_BINARIES: HashMap<BinaryId, RuntimeBinary, 1> = HashMap::new();

/// By [`RuntimeProcess::key`]. Its entries take memory only once they are used.
#[btf_map]
pub static RUNTIME_PROCESSES: HashMap<
    u64,
    RuntimeProcess,
    MAX_RUNTIME_PROCESSES,
    { BPF_F_NO_PREALLOC as usize },
> = HashMap::new();

/// For stacks that do not reach their process's runtime.
#[btf_map]
pub static RUNTIME_MAPPINGS: Array<RuntimeMapping, RUNTIME_MAPPING_SLOTS, MAPPED> = Array::new();

/// One for each [`Scratch`]. The runtimes take turns, so they share it.
#[btf_map]
pub static RUNTIME_SCRATCH: Array<RuntimeScratch, 1> = Array::new();
pub type RuntimeScratch = [u64; 32 * 128];

/// The task iterator's working memory.
#[btf_map]
pub static SLEEPER: Array<SleeperRecord, 1> = Array::new();

/// By [`Allocations::slot`].
#[btf_map]
pub static ALLOCATIONS: Array<Allocations, 1> = Array::new();

/// The working memory of the iterator over processes.
#[btf_map]
pub static PROCESS: Array<ProcessRecord, 1> = Array::new();

#[btf_map]
pub static RING: RingBuf<Header, 4096> = RingBuf::new();

#[inline(always)]
pub fn ring() -> *mut c_void {
    from_ref(&RING).cast_mut().cast()
}

/// By CPU number, since a per-CPU value holds at most 32 KiB. If memory is recorded, a second set follows.
#[btf_map]
static SCRATCH: Array<Scratch, 1> = Array::new();

pub const MAX_WORDS: usize = MAX_KERNEL_FRAMES + MAX_USER_FRAMES;
pub const KNOWN_PROCESSES: usize = 32;
pub const KNOWN_VMAS: usize = 6;
pub const CACHED_RULES: usize = 512;
pub const BLOCK_WORDS: usize = 64;

/// A sample's working memory, since the BPF stack has only 512 bytes. A sample finds the processor's caches cold,
/// so what every sample touches lies together, at the start.
#[repr(C)]
pub struct Scratch {
    /// These two outlive the sample. A rule is never stale, since a binary's number is not used again.
    pub known: [KnownProcess; KNOWN_PROCESSES],
    pub rules: [CachedRule; CACHED_RULES],
    pub mm: u64,
    /// The index at which its set begins, in this map and in [`RUNTIME_SCRATCH`].
    pub set_start: u32,
    pub unwind: UnwindState,
    /// What a search of the rows has found.
    pub stretch: Stretch,
    pub runtimes: Runtimes,
    /// The part of the stack that was read last, and its address.
    pub block_address: u64,
    pub block: [u64; BLOCK_WORDS],
    /// The results of the walk's functions that also return a stop.
    pub caller: Cursor,
    pub value: u64,
    pub repeated_frames: RepeatedFrames,
    /// For the runtime that is unwinding. It outlives the sample, under a hash of what it holds for.
    pub runtime_process_key: u64,
    pub runtime_process: RuntimeProcess,
    pub record: Record,
    pub node: Node,
    /// The low half of each user frame's stack pointer.
    pub stack_pointers: [u32; MAX_USER_FRAMES],
    pub runtime_frames: [RuntimeFrame; MAX_RUNTIME_FRAMES],
    pub memory: MemoryRecord,
}

/// The language runtimes' part in one sample.
#[repr(C)]
pub struct Runtimes {
    /// The runtime in whose code the walk has paused, if any.
    pub next_unwinder: RuntimeId,
    /// The set of those whose binaries the walk has passed through.
    pub found: u16,
    /// The set of those that have had their turn to list frames.
    pub listed: u16,
    /// 1 if the stack has generated code that user space has yet to read from the process.
    pub has_new_code: u8,
    /// By runtime. One that was not found may be left from another process's sample.
    pub mappings: [RuntimeMapping; RuntimeId::COUNT],
}

#[repr(C)]
pub struct KnownProcess {
    /// A hash of the image, the version of the maps and the rough time. The rest holds only while it is the same.
    pub checksum: u64,
    /// A cgroup that user space is known to have a verdict on.
    pub announced_cgroup: u64,
    pub vmas_version: u64,
    /// How many VMAs its stacks have passed through since that version began, and the latest of them.
    pub found: u64,
    pub vmas: [BoundVma; KNOWN_VMAS],
    /// Empty until it has been read.
    pub exe: ExeName,
}

#[repr(C)]
pub struct Record {
    pub header: Header,
    pub words: [u64; MAX_WORDS],
}

#[repr(C)]
#[derive(Clone, Copy)]
pub struct BoundVma {
    pub start: u64,
    pub length: u64,
    /// It turns an address in the VMA into a site.
    pub binding: Binding,
}

#[repr(C)]
pub struct CachedRule {
    pub site: Site,
    pub row: Row,
}

/// Only for the programs that take samples, and those that they pass a sample to.
#[inline(always)]
pub fn scratch() -> Option<&'static mut Scratch> {
    // SAFETY: the value is this CPU's, and the kernel never nests two perf event programs. The scheduler's
    // tracepoint cannot come inside one, and has interrupts off. A counter's NMI could come inside that, so user
    // space never loads the two together.
    SCRATCH.get_ptr_mut(cpu()).map(|scratch| unsafe { &mut *scratch })
}

/// For the program at the end of system calls and those that it passes a sample to. Any other can run inside them.
#[inline(always)]
pub fn system_call_scratch() -> Option<&'static mut Scratch> {
    let set_start = setting!(possible_cpus);
    // SAFETY: the value is this CPU's and this program's, and the kernel never nests a program in itself.
    let scratch = unsafe { &mut *SCRATCH.get_ptr_mut(set_start.wrapping_add(cpu()))? };
    scratch.set_start = set_start;
    Some(scratch)
}

/// Patterns are matched in a loop, whose state is kept here.
#[repr(C)]
pub struct CommSearch {
    pub comm: Comm,
    pub found: u64,
}

/// One for each program, as a sample can interrupt the others.
#[btf_map]
pub static COMM_SEARCHES: PerCpuArray<CommSearch, 6> = PerCpuArray::new();
