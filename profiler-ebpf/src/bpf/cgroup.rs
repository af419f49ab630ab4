//! Telling user space about cgroups, and hearing its verdict on them.

use aya_ebpf::bindings::BPF_RB_FORCE_WAKEUP;
use aya_ebpf::helpers::generated as raw;
use profiler_common::record::{CgroupNotice, MAX_CGROUP_LEVELS, kind};

use super::helpers::{current_task, member, read_kernel_text};
use super::maps::{CGROUP_VERDICTS, ring, setting};
use super::task::Task;

/// The id of a task's cgroup; 0 on a kernel without cgroups.
#[inline(always)]
pub fn of(task: Task) -> u64 {
    if setting!(offsets.task_cgroups) == 0 {
        0
    } else if setting!(uses_cgroup_v1) == 0 && task.0 == current_task() {
        // SAFETY: takes no arguments.
        unsafe { raw::bpf_get_current_cgroup_id() }
    } else {
        member(member(structure(task), setting!(offsets.cgroup_node)), setting!(offsets.node_id))
    }
}

/// The address of a task's `struct cgroup`.
#[inline(always)]
fn structure(task: Task) -> u64 {
    let found = member(member(task.0, setting!(offsets.task_cgroups)), setting!(offsets.css_set_cgroup));
    if setting!(uses_cgroup_v1) == 0 { found } else { member(found, setting!(offsets.css_cgroup)) }
}

/// Whether the cgroup is in scope. `None` if user space does not know it.
#[inline(always)]
pub fn verdict(id: u64) -> Option<bool> {
    // SAFETY: the value is one word, and is copied at once.
    unsafe { CGROUP_VERDICTS.get(id) }.map(|&verdict| verdict != 0)
}

/// Sends the current task's cgroup unless it is known, and returns whether it is. Its folder may be gone before user
/// space can look.
#[inline(always)]
pub fn announce(id: u64, time_ns: u64) -> bool {
    let is_known = setting!(offsets.task_cgroups) == 0 || verdict(id).is_some();
    if !is_known {
        send_path(id, time_ns);
    }
    is_known
}

#[inline(always)]
fn send_path(id: u64, time_ns: u64) {
    // SAFETY: the helper returns null or that many bytes, and any bytes are a valid notice.
    let notice = unsafe {
        raw::bpf_ringbuf_reserve(ring(), size_of::<CgroupNotice>() as u64, 0).cast::<CgroupNotice>().as_mut()
    };
    let Some(notice) = notice else { return };
    let cgroup = structure(Task(current_task()));
    let levels: u32 = member(cgroup, setting!(offsets.cgroup_level));
    (notice.kind, notice.levels, notice.id, notice.time_ns) = (kind::CGROUP, levels, id, time_ns);
    for level in 0..MAX_CGROUP_LEVELS {
        if level as u32 >= levels {
            break;
        }
        let ancestor: u64 = member(cgroup, setting!(offsets.cgroup_ancestors) + 8 * (level as u32 + 1));
        let node: u64 = member(ancestor, setting!(offsets.cgroup_node));
        read_kernel_text(&mut notice.names[level], member(node, setting!(offsets.node_name)));
    }
    // SAFETY: releases the reservation. At once, since a runtime's files go with their container.
    unsafe { raw::bpf_ringbuf_submit(core::ptr::from_mut(notice).cast(), BPF_RB_FORCE_WAKEUP.into()) };
}
