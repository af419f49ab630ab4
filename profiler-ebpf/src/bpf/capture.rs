//! Taking the current task's stack, whichever event asked for it.

use profiler_common::event::Event;
use profiler_common::hash::mix;
use profiler_common::record::{Header, ImageKey, MAX_KERNEL_FRAMES, kind};
use profiler_common::scope::Comm;

use super::helpers::{cpu, current_task, kernel_stack, verified_once};
use super::maps::{Scratch, setting};
use super::runtime::SampleContext;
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
    let caller = if event == Event::Populate { Caller::SystemCall } else { Caller::Sample };
    let is_in_scope = scope::contains(task, leader, pid, caller);
    if is_in_scope == Some(false) {
        return false;
    }
    let header = &mut scratch.record.header;
    identify(header, task, leader, pid);
    header.awaits_verdict = is_in_scope.is_none().into();
    begin_record(header, event, time_ns, weight);
    true
}

/// The same for a tick that has found an idle CPU serving an interrupt.
#[inline(always)]
pub fn begin_interrupt_sample(scratch: &mut Scratch, time_ns: u64, weight: u64) {
    const NAME: Comm = *b"[interrupts]\0\0\0\0";
    let header = &mut scratch.record.header;
    (header.pid, header.tid, header.image, header.awaits_verdict) = (0, 0, ImageKey(0), 0);
    (header.comm, header.thread, header.cgroup) = (NAME, NAME, cgroup::of(Task(current_task())));
    begin_record(header, Event::CpuClock, time_ns, weight);
}

/// Says whose sample it is. `pid` is the leader's.
#[inline(always)]
pub fn identify(header: &mut Header, task: Task, leader: Task, pid: u32) {
    header.pid = pid;
    header.tid = if task == leader { pid } else { task.pid() };
    header.image = leader.image(pid);
    leader.read_comm(&mut header.comm);
    task.read_comm(&mut header.thread);
    header.cgroup = cgroup::of(task);
}

#[inline(always)]
fn begin_record(header: &mut Header, event: Event, time_ns: u64, weight: u64) {
    (header.kind, header.event, header.time_ns, header.weight) = (kind::SAMPLE, event as u8, time_ns, weight);
    header.bypasses_count_map = header.awaits_verdict | setting!(keeps_each_tick) as u8;
    header.cpu = cpu();
    let names: [u64; 4] = bytemuck::must_cast([header.comm, header.thread]);
    let tid = u64::from(header.tid * setting!(keeps_thread_ids));
    header.key.task = names.into_iter().fold(mix(mix(header.image.0, header.cgroup), tid), mix);
    header.key.frames = setting!(seed) ^ event as u64;
    (header.kernel_frames, header.user_frames, header.runtime_frames, header.cut_runtimes) = (0, 0, 0, 0);
}

/// Adds the stack to the sample that was begun, sends it, and counts its outcome. It may not return, since a runtime's
/// program can take over.
#[inline(always)]
pub fn take_stack(context: &impl SampleContext, scratch: &mut Scratch, has_kernel_frames: bool) {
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
