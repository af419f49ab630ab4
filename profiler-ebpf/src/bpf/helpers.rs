//! Safe wrappers for the kernel's helpers. The verifier checks every access again at load time.

use core::ffi::c_void;
use core::intrinsics::{AtomicOrdering, atomic_and, atomic_cxchg, atomic_or, atomic_xadd};
use core::ptr::from_mut;

use aya_ebpf::EbpfContext;
use aya_ebpf::bindings::{seq_file, task_struct};
use aya_ebpf::helpers::generated as raw;
use aya_ebpf::programs::PerfEventContext;
use bytemuck::Pod;
use profiler_common::counter::CounterReading;
use profiler_common::runtime::Memory;

#[inline(always)]
pub fn now_ns() -> u64 {
    // SAFETY: takes no arguments.
    unsafe { raw::bpf_ktime_get_ns() }
}

#[inline(always)]
pub fn cpu() -> u32 {
    // SAFETY: takes no arguments.
    unsafe { raw::bpf_get_smp_processor_id() }
}

#[inline(always)]
pub fn current_task() -> u64 {
    // SAFETY: takes no arguments.
    unsafe { raw::bpf_get_current_task() }
}

/// Where the current task's user registers are saved, also when the sample landed in the kernel.
#[inline(always)]
pub fn user_registers_address() -> u64 {
    // SAFETY: the current task is valid for as long as the program runs.
    unsafe { raw::bpf_task_pt_regs(raw::bpf_get_current_task_btf()) as u64 }
}

/// Zeroes `into` if the memory cannot be read.
#[inline(always)]
pub fn read_kernel_into<T: Pod>(into: &mut T, at: u64) {
    // SAFETY: the helper survives any source address, and any bytes are a valid `T`.
    unsafe { raw::bpf_probe_read_kernel(from_mut(into).cast(), size_of::<T>() as u32, at as _) };
}

/// A member of a kernel structure; zero if it cannot be read.
#[inline(always)]
pub fn member<T: Pod>(structure: u64, offset: u32) -> T {
    let mut value = T::zeroed();
    read_kernel_into(&mut value, structure.wrapping_add(offset.into()));
    value
}

#[inline(always)]
pub fn read_kernel_text(into: &mut [u8], at: u64) {
    // SAFETY: the helper survives any source address, and writes at most the given length.
    unsafe { raw::bpf_probe_read_kernel_str(into.as_mut_ptr().cast(), into.len() as u32, at as _) };
}

/// Fails on a page that is not resident.
#[inline(always)]
pub fn read_user_into<T: Pod>(into: &mut T, at: u64) -> bool {
    // SAFETY: the helper survives any source address, and any bytes are a valid `T`.
    unsafe { raw::bpf_probe_read_user(from_mut(into).cast(), size_of::<T>() as u32, at as _) == 0 }
}

/// The user memory of the current task.
pub struct UserMemory;

impl Memory for UserMemory {
    #[inline(always)]
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        // SAFETY: the helper survives any source address, and writes the given length.
        unsafe { raw::bpf_probe_read_user(into.as_mut_ptr().cast(), into.len() as u32, at as _) == 0 }
    }

    #[inline(always)]
    fn read_c_string(&self, at: u64, into: &mut [u8]) -> Option<u64> {
        // SAFETY: the helper survives any source address, and writes at most the given length.
        let bytes =
            unsafe { raw::bpf_probe_read_user_str(into.as_mut_ptr().cast(), into.len() as u32, at as _) };
        (bytes > 0).then_some((bytes as u64).wrapping_sub(1))
    }

    #[inline(always)]
    fn bounded(&self, length: u64, limit: usize) -> usize {
        bounded(length, limit)
    }
}

#[inline(always)]
pub fn read_user(at: u64) -> Option<u64> {
    let mut word = 0;
    read_user_into(&mut word, at).then_some(word)
}

/// Returns the number of frames.
#[inline(always)]
pub fn kernel_stack(context: &impl EbpfContext, into: &mut [u64]) -> u64 {
    // SAFETY: the helper writes at most the given length.
    let bytes = unsafe {
        raw::bpf_get_stack(context.as_ptr(), into.as_mut_ptr().cast(), size_of_val(into) as u32, 0)
    };
    bytes.max(0) as u64 / 8
}

/// The present value of the event that has run the program.
#[inline(always)]
pub fn counter_reading(context: &PerfEventContext) -> Option<CounterReading> {
    let mut reading: CounterReading = bytemuck::zeroed();
    let (into, bytes) = ((&raw mut reading).cast(), size_of::<CounterReading>() as u32);
    // SAFETY: the helper writes the given length, and any bytes are a valid reading.
    (unsafe { raw::bpf_perf_prog_read_value(context.as_ptr().cast(), into, bytes) } == 0).then_some(reading)
}

/// The kernel's `bpf_iter__task`.
#[repr(C)]
pub struct TaskIterator {
    /// The kernel's `bpf_iter_meta` begins with the file that is being read.
    meta: *const *mut seq_file,
    /// Null in a last call.
    pub task: *mut task_struct,
}

impl TaskIterator {
    /// Gives a record to whoever reads the iterator.
    #[inline(always)]
    pub fn write<T: Pod>(&self, record: &mut T) {
        // SAFETY: the kernel vouches for the iterator, and the helper reads the given length.
        unsafe { raw::bpf_seq_write(*self.meta, from_mut(record).cast(), size_of::<T>() as u32) };
    }
}

/// Writes the kernel's own words for an address, up to a zero.
#[inline(always)]
pub fn print_symbol(into: &mut [u8], mut address: u64) -> i32 {
    static FORMAT: [u8; 4] = *b"%pS\0";
    let (text, format) = (into.as_mut_ptr().cast(), FORMAT.as_ptr().cast());
    // SAFETY: the helper writes at most the given length, and the format takes one word.
    unsafe { raw::bpf_snprintf(text, into.len() as u32, format, &raw mut address, 8) as i32 }
}

/// The body of a `bpf_loop`. Its state must be in a map: Linux 6.1 checks the body once, while later
/// kernels repeat it until what is on the stack stops changing.
pub trait Repeat {
    /// Returns whether to go on.
    fn once(&mut self, index: u32) -> bool;
}

#[inline(always)]
pub fn repeat<R: Repeat>(times: u32, mut state: &mut R) {
    extern "C" fn body<R: Repeat>(index: u32, state: &mut &mut R) -> u64 {
        u64::from(!state.once(index))
    }
    // SAFETY: the helper passes its third argument to `body`, which expects that type.
    unsafe { raw::bpf_loop(times, body::<R> as *mut c_void, from_mut(&mut state).cast(), 0) };
}

/// A word in a map that other CPUs change too.
#[derive(Clone, Copy)]
pub struct Shared(*mut u64);

impl Shared {
    /// # Safety
    /// `word` must point into a map value.
    #[inline(always)]
    pub unsafe fn new(word: *mut u64) -> Self {
        Self(word)
    }

    #[inline(always)]
    pub fn get(self) -> u64 {
        // SAFETY: a map value outlives the program's run.
        unsafe { self.0.read_volatile() }
    }

    #[inline(always)]
    pub fn set(self, value: u64) {
        // SAFETY: a map value outlives the program's run.
        unsafe { self.0.write_volatile(value) };
    }

    #[inline(always)]
    pub fn add(self, amount: u64) {
        // SAFETY: a map value outlives the program's run.
        unsafe { atomic_xadd::<_, _, { AtomicOrdering::Relaxed }>(self.0, amount) };
    }

    /// Returns what the word held. No other access to memory can move past it.
    #[inline(always)]
    pub fn fetch_add(self, amount: u64) -> u64 {
        // SAFETY: a map value outlives the program's run.
        opaque(unsafe { atomic_xadd::<_, _, { AtomicOrdering::SeqCst }>(self.0, amount) })
    }

    /// Returns what the word held.
    #[inline(always)]
    pub fn replace_if(self, expected: u64, value: u64) -> u64 {
        // SAFETY: a map value outlives the program's run.
        unsafe {
            atomic_cxchg::<_, { AtomicOrdering::SeqCst }, { AtomicOrdering::SeqCst }>(self.0, expected, value)
                .0
        }
    }

    #[inline(always)]
    pub fn replace_bits(self, mask: u64, bits: u64) {
        // SAFETY: a map value outlives the program's run.
        unsafe {
            atomic_and::<_, _, { AtomicOrdering::Relaxed }>(self.0, !mask | bits);
            atomic_or::<_, _, { AtomicOrdering::Relaxed }>(self.0, bits);
        }
    }
}

/// Defines a function that the verifier checks once, and not again on every path that leads to it. Its first
/// argument is working memory, its others and its result are integers, and its name must be unique.
macro_rules! verified_once {
    ($(#[$doc:meta])* $visibility:vis fn $name:ident($memory:ident: &mut $kind:ty $(, $argument:ident: $type:ty)*)
        -> $result:ty $body:block) => {
        $(#[$doc])*
        #[inline(always)]
        $visibility fn $name($memory: &mut $kind $(, $argument: $type)*) -> $result {
            #[inline(never)]
            #[unsafe(no_mangle)]
            extern "C" fn $name(memory: *mut $kind $(, $argument: $type)*) -> $result {
                // SAFETY: it is the reference from below. Only the verifier thinks that it may be null.
                let Some($memory) = (unsafe { memory.as_mut() }) else { return 0 };
                $body
            }
            $name($memory $(, $argument)*)
        }
    };
}
pub(crate) use verified_once;

/// The smaller of the two, with a comparison that the compiler cannot move out of the verifier's sight.
#[inline(always)]
pub fn bounded(value: u64, limit: usize) -> usize {
    let value = opaque(value) as usize;
    if value > limit { limit } else { value }
}

/// Hides where a value came from, so that the compiler keeps the bounds check that the verifier needs.
#[inline(always)]
pub fn opaque(value: u64) -> u64 {
    // SAFETY: reads a local.
    unsafe { (&raw const value).read_volatile() }
}
