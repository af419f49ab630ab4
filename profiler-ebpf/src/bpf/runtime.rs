//! Passing a sample from one language runtime's program to the next, and what all of those programs share.

use aya_ebpf::EbpfContext;
use aya_ebpf::programs::{PerfEventContext, RawTracePointContext};
use bytemuck::Pod;
use profiler_common::runtime::{
    Memory, ProcessSettings, RuntimeMapping, RuntimeProcess, RuntimeSettings, SampledThread, Thread,
};
use profiler_common::unwind::{BinaryId, Machine, Registers, RuntimeId, Stop};

use super::helpers::{UserMemory, cpu, current_task, opaque, read_kernel_into, verified_once};
use super::maps::{
    RUNTIME_BINARIES, RUNTIME_MAPPINGS, RUNTIME_PROCESSES, RUNTIME_PROGRAMS, RUNTIME_SCRATCH,
    RUNTIME_WAIT_PROGRAMS, RuntimePrograms, RuntimeScratch, Scratch, scratch, setting, system_call_scratch,
};
use super::task::Task;
use super::walk::{self, Unwinder};
use super::{known, send};

/// A runtime implements [`Unwinder::unwind_frame`] if it generates code, [`Self::list_frames`] if it interprets, or both.
pub trait Runtime: Unwinder {
    /// Prepares the working memory, before the first call of [`Unwinder::unwind_frame`] in a turn.
    #[inline(always)]
    fn begin_unwinding(_scratch: &mut Scratch) {}

    /// Pushes the current thread's interpreted frames. If it fails, the stack goes without them.
    #[inline(always)]
    fn list_frames(_scratch: &mut Scratch) -> Option<()> {
        None
    }
}

/// The context of a program that takes samples. A tail call reaches only programs of the caller's own type.
pub trait SampleContext: EbpfContext {
    fn runtime_programs() -> &'static RuntimePrograms;

    /// Where the program that began the sample has left it.
    fn scratch(&self) -> Option<&'static mut Scratch>;
}

impl SampleContext for PerfEventContext {
    #[inline(always)]
    fn runtime_programs() -> &'static RuntimePrograms {
        &RUNTIME_PROGRAMS
    }

    #[inline(always)]
    fn scratch(&self) -> Option<&'static mut Scratch> {
        scratch()
    }
}

impl SampleContext for RawTracePointContext {
    #[inline(always)]
    fn runtime_programs() -> &'static RuntimePrograms {
        &RUNTIME_WAIT_PROGRAMS
    }

    /// The first argument of `sched_switch` is a `bool`, and that of `sys_exit` is an address.
    #[inline(always)]
    fn scratch(&self) -> Option<&'static mut Scratch> {
        if self.arg::<u64>(0) > 1 { system_call_scratch() } else { scratch() }
    }
}

/// Defines a runtime's two programs: `on_NAME` for perf events, and `on_NAME_wait` for tracepoints.
macro_rules! programs {
    ($runtime:ty, $on_event:ident, $on_wait:ident) => {
        #[aya_ebpf::macros::perf_event]
        pub fn $on_event(context: aya_ebpf::programs::PerfEventContext) -> u32 {
            $crate::bpf::runtime::take_turn::<$runtime>(&context);
            0
        }

        #[aya_ebpf::macros::raw_tracepoint]
        pub fn $on_wait(context: aya_ebpf::programs::RawTracePointContext) -> i32 {
            $crate::bpf::runtime::take_turn::<$runtime>(&context);
            0
        }
    };
}
pub(crate) use programs;

/// The body of the programs that [`programs`] defines.
#[inline(always)]
pub fn take_turn<R: Runtime>(context: &impl SampleContext) {
    let Some(scratch) = context.scratch() else { return };
    if R::UNWINDS && scratch.runtimes.next_unwinder == R::ID {
        // Without the process, the stop stays `NeedsCopy`, and user space attaches the runtime to it.
        scratch.runtimes.next_unwinder = RuntimeId::NONE;
        if find_runtime_process(scratch, R::ID.0.into()) != 0 {
            scratch.repeated_frames.clear();
            R::begin_unwinding(scratch);
            walk::resume::<R>(scratch);
        }
    } else {
        let before = (scratch.record.header.key.frames, scratch.record.header.runtime_frames);
        if R::list_frames(scratch).is_none() {
            let header = &mut scratch.record.header;
            (header.key.frames, header.runtime_frames) = before;
            header.cut_runtimes &= !R::ID.bit();
        }
    }
    pass_on(context, scratch);
}

/// Passes the sample to the runtime whose code the walk has reached, or else to the next one that has frames to list.
/// Once none is left, it sends the sample.
#[inline(always)]
pub fn pass_on(context: &impl SampleContext, scratch: &mut Scratch) {
    // The call fails if that program is not loaded, or after 33 tail calls. User space then unwinds the rest.
    if scratch.runtimes.next_unwinder != RuntimeId::NONE {
        tail_call(context, scratch.runtimes.next_unwinder);
        scratch.runtimes.next_unwinder = RuntimeId::NONE;
    }
    let is_cut = scratch.record.header.stop > Stop::NoUserMemory as u8;
    for runtime in (1..RuntimeId::COUNT as u8).map(RuntimeId) {
        let may_have_frames = is_cut || scratch.runtimes.found & runtime.bit() != 0;
        if setting!(listing_runtimes) & runtime.bit() != 0
            && may_have_frames
            && scratch.runtimes.listed & runtime.bit() == 0
        {
            scratch.runtimes.listed |= runtime.bit();
            if find_runtime_mapping(scratch, runtime.0.into()) != 0 {
                tail_call(context, runtime);
            }
        }
    }
    send::send_sample(scratch);
}

#[inline(always)]
fn tail_call<C: SampleContext>(context: &C, runtime: RuntimeId) {
    // With a constant index, the kernel would patch this code whenever a runtime's program is added.
    let index = opaque(runtime.0.into()) as u32;
    // SAFETY: each program there takes the sample from the scratch memory and sends it.
    unsafe { C::runtime_programs().tail_call(context, index) };
}

verified_once! {
    /// Returns 1 if it is known where the sampled process has a runtime's binary. A walk may not have reached that
    /// binary, so each process's mapping of it is remembered.
    fn find_runtime_mapping(scratch: &mut Scratch, runtime: u32) -> u32 {
        let (runtime, image) = (RuntimeId(runtime as u8), scratch.record.header.image);
        let runtimes = &mut scratch.runtimes;
        let Some(slot) = RUNTIME_MAPPINGS.get_ptr_mut(RuntimeMapping::slot(image, runtime)) else { return 0 };
        // SAFETY: a map value. A torn one fails its checksum.
        let known = unsafe { slot.read_volatile() };
        let mapping = &mut runtimes.mappings[runtime.index()];
        if runtimes.found & runtime.bit() == 0 {
            *mapping = known;
            return known.is_of(image).into();
        }
        if known.binding != mapping.binding || !known.is_of(image) {
            // SAFETY: as above.
            unsafe { slot.write_volatile(*mapping) };
        }
        1
    }
}

verified_once! {
    /// Returns 1 if user space has attached the runtime to the sampled process.
    fn find_runtime_process(scratch: &mut Scratch, runtime: u32) -> u32 {
        let own_key = known::checksum(scratch).wrapping_add(runtime.into());
        if scratch.runtime_process_key == own_key {
            return 1;
        }
        let key = RuntimeProcess::key(scratch.record.header.image, RuntimeId(runtime as u8));
        // SAFETY: user space changes an entry only by deleting it, and the value is copied at once.
        let Some(found) = (unsafe { RUNTIME_PROCESSES.get(key) }) else { return 0 };
        read_kernel_into(&mut scratch.runtime_process, core::ptr::from_ref(found) as u64);
        scratch.runtime_process_key = own_key;
        1
    }
}

/// What the runtime's `attach` returned for the sampled process. It is for [`Unwinder::unwind_frame`].
#[inline(always)]
pub fn process_settings<S: Pod>(scratch: &Scratch) -> &S {
    const { assert!(size_of::<S>() <= size_of::<ProcessSettings>() && align_of::<S>() <= 8) };
    // SAFETY: the settings are large enough and aligned, and any bytes are a valid `S`.
    unsafe { &*scratch.runtime_process.settings.as_ptr().cast() }
}

/// The sampled thread, from the registers in the scratch memory.
pub struct CurrentThread<'a>(pub &'a Registers);

impl Memory for CurrentThread<'_> {
    #[inline(always)]
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        UserMemory.read(at, into)
    }
}

impl SampledThread for CurrentThread<'_> {
    #[inline(always)]
    fn register(&self, number: u8) -> u64 {
        self.0.register(number)
    }

    #[inline(always)]
    fn plain_address(&self, return_address: u64) -> u64 {
        self.0.plain_address(return_address)
    }
}

#[inline(always)]
pub fn running_thread() -> Thread {
    let task = Task(current_task());
    // On arm64 a program sets the pointer itself after `exec`, and the kernel sees it only at the next switch.
    let may_be_stale = cfg!(feature = "arm64") && task == task.leader();
    Thread { pointer: task.thread_pointer(), id: if may_be_stale { task.own_pid().into() } else { 0 } }
}

/// The sampled process's copy of a runtime.
pub struct Instance<S: 'static> {
    pub binary: BinaryId,
    pub load_bias: u64,
    /// Copy what is needed at once, since user space may delete it.
    pub settings: &'static S,
}

/// `None` if the kernel does not know yet where the process has the runtime's binary.
#[inline(always)]
pub fn instance<S: Pod>(scratch: &Scratch, runtime: RuntimeId) -> Option<Instance<S>> {
    let mapping = &scratch.runtimes.mappings[runtime.index()];
    let (binary, _) = mapping.site.binary().filter(|_| mapping.is_of(scratch.record.header.image))?;
    // SAFETY: user space changes an entry only by deleting it, and the map's memory is never freed.
    let found = unsafe { RUNTIME_BINARIES.get(binary) }?;
    const { assert!(size_of::<S>() <= size_of::<RuntimeSettings>() && align_of::<S>() <= 8) };
    // SAFETY: the settings are large enough and aligned, and any bytes are a valid `S`.
    let settings = unsafe { &*found.settings.as_ptr().cast() };
    Some(Instance { binary, load_bias: found.load_bias(mapping)?, settings })
}

/// The sample's working memory for runtimes. Nothing in it outlives a program's turn.
///
/// # Safety
/// Any bytes must be a valid `T`, and a program may call this only once.
#[inline(always)]
pub unsafe fn working_memory<T>(scratch: &Scratch) -> Option<&'static mut T> {
    const { assert!(size_of::<T>() <= size_of::<RuntimeScratch>() && align_of::<T>() <= 8) };
    // SAFETY: the value is large enough, and only the owner of the scratch memory uses it.
    RUNTIME_SCRATCH
        .get_ptr_mut(scratch.set_start.wrapping_add(cpu()))
        .map(|memory| unsafe { &mut *memory.cast() })
}
