//! The runtimes' functions that user space has heard of.

use aya_ebpf::bindings::BPF_F_MMAPABLE;
use aya_ebpf::btf_maps::Array;
use aya_ebpf::macros::btf_map;
use profiler_common::runtime::{ANNOUNCED_SLOTS, CPU_ANNOUNCED_SLOTS, CodeId};

use super::helpers::{Shared, cpu};

/// The slots of all CPUs, and then each CPU's own. User space gives it its size, and empties it from the start on.
#[btf_map]
static ANNOUNCED: Array<u64, 1, { BPF_F_MMAPABLE as usize }> = Array::new();

#[inline(always)]
pub fn is_announced(code: CodeId) -> bool {
    let own_start = ANNOUNCED_SLOTS as u32 + cpu() * CPU_ANNOUNCED_SLOTS as u32;
    let Some(own) = slot(code, own_start, CPU_ANNOUNCED_SLOTS) else { return false };
    if own.get() == code.0 {
        return true;
    }
    let is_announced = slot(code, 0, ANNOUNCED_SLOTS).is_some_and(|shared| shared.get() == code.0);
    if is_announced {
        own.set(code.0);
    }
    is_announced
}

#[inline(always)]
pub fn set_announced(code: CodeId) {
    if let Some(shared) = slot(code, 0, ANNOUNCED_SLOTS) {
        shared.set(code.0);
    }
}

#[inline(always)]
fn slot(code: CodeId, start: u32, slots: usize) -> Option<Shared> {
    let index = start.wrapping_add(((code.0 >> 1) % slots as u64) as u32);
    // SAFETY: a map value.
    ANNOUNCED.get_ptr_mut(index).map(|word| unsafe { Shared::new(word) })
}
