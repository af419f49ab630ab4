//! Taking the current task's stack, whichever event asked for it.

use aya_ebpf::EbpfContext;
use profiler_common::event::Event;
use profiler_common::hash::mix;
use profiler_common::record::{MAX_KERNEL_FRAMES, kind};

use super::helpers::{cpu, current_task, kernel_stack, verified_once};
use super::maps::{Scratch, setting};
use super::scope::{self, Caller};
use super::task::Task;
use super::walk::{self, NativeOnly};
use super::{cgroup, runtime};

/// Starts a sample's record, unless the current task is out of scope.
#[inline(always)]
pub fn begin_sample(scratch: &mut Scratch, event: Event, time_ns: u64, weight: u64) -> bool {
    let task = Task(current_task());
    let leader = task.leader();
    let pid = leader.pid();
    let is_in_scope = scope::contains(leader, pid, Caller::Sample);
    if is_in_scope == Some(false) {
        return false;
    }
    let header = &mut scratch.record.header;
    (header.kind, header.event, header.time_ns, header.weight) = (kind::SAMPLE, event as u8, time_ns, weight);
    header.awaits_verdict = is_in_scope.is_none().into();
    header.bypasses_count_map = header.awaits_verdict | setting!(keeps_each_tick) as u8;
    header.pid = pid;
    header.tid = if task == leader { pid } else { task.pid() };
    header.image = leader.image(pid);
    leader.read_comm(&mut header.comm);
    task.read_comm(&mut header.thread);
    let names: [u64; 4] = bytemuck::must_cast([header.comm, header.thread]);
    header.cgroup = cgroup::current();
    header.cpu = cpu();
    let tid = u64::from(header.tid * setting!(keeps_thread_ids));
    header.key.task = names.into_iter().fold(mix(mix(header.image.0, header.cgroup), tid), mix);
    header.key.frames = setting!(seed) ^ event as u64;
    (header.kernel_frames, header.user_frames, header.runtime_frames, header.cut_runtimes) = (0, 0, 0, 0);
    true
}

/// Adds the stack to the sample that was begun, sends it, and counts its outcome. It may not return, since a runtime's
/// program can take over.
#[inline(always)]
pub fn take_stack(context: &impl EbpfContext, scratch: &mut Scratch, has_kernel_frames: bool) {
    if has_kernel_frames {
        let frames = kernel_stack(context, &mut scratch.record.words[..MAX_KERNEL_FRAMES]);
        scratch.record.header.kernel_frames = frames as u16;
        hash_kernel_frames(scratch);
    }
    if walk::begin(scratch, Task(current_task())) {
        walk::resume::<NativeOnly>(scratch);
    }
    runtime::pass_on(context, scratch);
}

verified_once! {
    fn hash_kernel_frames(scratch: &mut Scratch) -> u32 {
        let (key, frames) = (&mut scratch.record.header.key, &scratch.record.words[..MAX_KERNEL_FRAMES]);
        // The helper fills the rest with zeros.
        key.frames = frames.iter().copied().take_while(|&frame| frame != 0).fold(key.frames, mix);
        0
    }
}
