//! The task iterator, which describes waiting threads. User space needs it for those that fell asleep before the
//! recording began, and for those whose wait is long but was not sampled.

use aya_ebpf::helpers::generated as raw;
use profiler_common::event::Event;
use profiler_common::record::kind;
use profiler_common::runtime::Thread;
use profiler_common::unwind::Stop;
use profiler_common::wait::{BEFORE_RECORDING_NS, SleeperRecord, ThreadWaits, Wait, task_state};

use super::arch::read_registers_at;
use super::helpers::{TaskIterator, now_ns, opaque, verified_once};
use super::maps::SLEEPER;
use super::scope::{self, Caller};
use super::task::{self, Task};
use super::threads::{self, thread_waits};
use super::{capture, wait};

#[inline(always)]
pub fn describe(iterator: &TaskIterator) {
    let (task, Some(record)) = (iterator.task, SLEEPER.get_ptr_mut(0)) else { return };
    if task.is_null() {
        return;
    }
    // SAFETY: a map value, and user space reads one iterator at a time.
    let record = unsafe { &mut *record };
    // The verifier takes these for plain numbers once they have been in a map.
    record.task = task as u64;
    // SAFETY: the iterator holds a reference to the task.
    record.thread.pointer = unsafe { raw::bpf_task_pt_regs(task) } as u64;
    if describe_sleeper(record) == 0 {
        return;
    }
    let frames = &mut record.kernel_frames;
    // SAFETY: the helper writes at most the given length.
    let bytes =
        unsafe { raw::bpf_get_task_stack(task, frames.as_mut_ptr().cast(), size_of_val(frames) as u32, 0) };
    record.header.kernel_frames = (bytes.max(0) / 8) as u16;
    iterator.write(record);
}

verified_once! {
    /// The record comes with its task, and with the address of its registers in place of the thread pointer. Returns 0
    /// if the task is to be left out.
    fn describe_sleeper(record: &mut SleeperRecord) -> u32 {
        let (task, registers) = (Task(opaque(record.task)), opaque(record.thread.pointer));
        let leader = task.leader();
        let pid = leader.pid();
        let is_in_scope = scope::contains(task, leader, pid, Caller::Iterator);
        if is_in_scope == Some(false) {
            return 0;
        }
        let Some(entry) = entry_of(task) else { return 0 };
        record.entry = *entry;
        record.switches = task.switches();
        if record.entry.wait.began_ns == 0 {
            return 0;
        }
        let (header, mm) = (&mut record.header, task.mm());
        (header.kind, header.event, header.time_ns) = (kind::SAMPLE, Event::OffCpu as u8, now_ns());
        header.awaits_verdict = is_in_scope.is_none().into();
        capture::identify(header, task, leader, pid);
        task::read_exe_name(mm, &mut header.exe);
        read_registers_at(&mut record.registers, registers);
        let stop = task.why_no_user_stack(mm, &record.registers);
        header.stop = stop.unwrap_or(Stop::UnreadableStack) as u8;
        record.thread = Thread { pointer: task.thread_pointer(), id: task.own_pid().into() };
        1
    }
}

/// A waiting thread that has not been seen to leave a CPU gets its entry here.
#[inline(always)]
fn entry_of(task: Task) -> Option<&'static ThreadWaits> {
    if let Some(thread) = thread_waits(task.0) {
        return Some(thread);
    }
    let is_waiting = || !task.is_on_cpu() && task.state() & task_state::DEAD == 0;
    if !is_waiting() {
        return None;
    }
    let thread = wait::track(task, now_ns())?;
    thread.wait = Wait::new(BEFORE_RECORDING_NS, task.state());
    // The scheduler's hooks may have passed it over a moment ago.
    if !is_waiting() {
        threads::remove(task.0);
        return None;
    }
    Some(thread)
}
