//! What differs between processors.

use aya_ebpf::EbpfContext;
use aya_ebpf::programs::PerfEventContext;
use profiler_common::memory::Call;
use profiler_common::unwind::Registers;

use super::helpers::{member, read_kernel_into};

#[inline(always)]
pub fn landed_in_kernel(context: &PerfEventContext) -> bool {
    let word = |index| interrupted_word(context, index);
    // The mode in `pstate`, or the privilege level in `cs`.
    if cfg!(feature = "arm64") { word(33) & 15 != 0 } else { word(17) & 3 == 0 }
}

/// The stack pointer of the code that the event interrupted.
#[inline(always)]
pub fn interrupted_sp(context: &PerfEventContext) -> u64 {
    interrupted_word(context, if cfg!(feature = "arm64") { 31 } else { 19 })
}

/// The address that a page fault was for. In the context it follows the registers and the sampling period.
#[inline(always)]
pub fn event_address(context: &PerfEventContext) -> u64 {
    interrupted_word(context, if cfg!(feature = "arm64") { 35 } else { 22 })
}

/// The system call that a task is leaving, if it manages memory. `registers` is the address of its saved user registers.
#[inline(always)]
pub fn memory_call(registers: u64) -> Option<Call> {
    // The number is in `syscallno`, or in `orig_ax`.
    if cfg!(feature = "arm64") {
        Call::on_arm64(member(registers, 35 * 8))
    } else {
        Call::on_x86_64(member(registers, 15 * 8))
    }
}

/// The first arguments of that call. `None` for 32-bit code, whose calls have other numbers.
#[inline(always)]
pub fn system_call_arguments(registers: u64) -> Option<[u64; 4]> {
    let word = |index: u32| member::<u64>(registers, index * 8);
    if cfg!(feature = "arm64") {
        // The result has replaced the first, but `orig_x0` still has it.
        (word(33) & 0x10 == 0).then(|| [word(34), word(1), word(2), word(3)])
    } else {
        (word(17) as u16 != 0x23).then(|| [word(14), word(13), word(12), word(7)])
    }
}

#[inline(always)]
fn interrupted_word(context: &PerfEventContext, index: usize) -> u64 {
    // SAFETY: the context is the interrupted registers and two more words, and no index here is beyond those.
    unsafe { context.as_ptr().cast::<u64>().add(index).read() }
}

/// `address` is that of a task's saved user registers.
#[inline(always)]
pub fn read_registers_at(into: &mut Registers, address: u64) {
    read_kernel_into(into, address);
    #[cfg(feature = "arm64")]
    {
        into.address_mask = super::maps::setting!(address_mask);
    }
}
