//! Each thread's entry for its waits, by the address of its `task_struct`.
//!
//! Every switch and wake-up looks one up. A lookup in an array is a few instructions, while one in a hash map calls into
//! the kernel. So a thread has a slot in an array, and goes to the hash map only if another has taken that.

use aya_ebpf::bindings::{BPF_F_MMAPABLE, BPF_NOEXIST};
use aya_ebpf::btf_maps::{Array, HashMap};
use aya_ebpf::macros::btf_map;
use profiler_common::wait::{ThreadSlot, ThreadWaits};

use super::helpers::Shared;

/// User space gives both maps their sizes.
#[btf_map]
static THREAD_SLOTS: Array<ThreadSlot, 1, { BPF_F_MMAPABLE as usize }> = Array::new();
#[btf_map]
static THREADS: HashMap<u64, ThreadWaits, 1> = HashMap::new();

struct Slot {
    task: Shared,
    displaced: Shared,
    thread: &'static mut ThreadWaits,
}

#[inline(always)]
fn slot_of(task: u64) -> Option<Slot> {
    let slot = THREAD_SLOTS.get_ptr_mut(ThreadSlot::index(task))?;
    // SAFETY: fields of a map value. The scheduler's locks let one hook at a time change a task's entry.
    unsafe {
        let (task, displaced) = (Shared::new(&raw mut (*slot).task), Shared::new(&raw mut (*slot).displaced));
        Some(Slot { task, displaced, thread: &mut (*slot).thread })
    }
}

#[inline(always)]
pub fn thread_waits(task: u64) -> Option<&'static mut ThreadWaits> {
    let slot = slot_of(task)?;
    if slot.task.get() == task {
        return Some(slot.thread);
    }
    if slot.displaced.get() == 0 {
        return None;
    }
    displaced(task)
}

#[inline(always)]
fn displaced(task: u64) -> Option<&'static mut ThreadWaits> {
    // SAFETY: a map value. The scheduler's locks let one hook at a time change a task's entry.
    THREADS.get_ptr_mut(task).map(|thread| unsafe { &mut *thread })
}

/// The entry is all zeros. `None` if there is no room, or if the task has one already.
#[inline(always)]
pub fn insert(task: u64) -> Option<&'static mut ThreadWaits> {
    static EMPTY: ThreadWaits = bytemuck::zeroed();
    let slot = slot_of(task)?;
    let owner = slot.task.replace_if(0, task);
    if owner == 0 {
        *slot.thread = bytemuck::zeroed();
        return Some(slot.thread);
    }
    #[allow(clippy::needless_borrows_for_generic_args, reason = "a copy is too large for the BPF stack")]
    if owner == task || THREADS.insert(task, &EMPTY, BPF_NOEXIST.into()).is_err() {
        return None;
    }
    slot.displaced.add(1);
    displaced(task)
}

#[inline(always)]
pub fn remove(task: u64) {
    let Some(slot) = slot_of(task) else { return };
    if slot.task.get() == task {
        // User space may read the slot the moment that it has a new owner.
        *slot.thread = bytemuck::zeroed();
        slot.task.replace_if(task, 0);
    } else if THREADS.remove(task).is_ok() {
        slot.displaced.add(u64::MAX);
    }
}
