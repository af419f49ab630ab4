//! What differs between processors.

use aya_ebpf::EbpfContext;
use aya_ebpf::programs::PerfEventContext;
use profiler_common::unwind::Registers;

use super::helpers::read_kernel_into;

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

#[inline(always)]
fn interrupted_word(context: &PerfEventContext, index: usize) -> u64 {
    // SAFETY: the context begins with the interrupted registers, which are more words than any index here.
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
