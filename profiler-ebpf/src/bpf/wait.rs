//! The scheduler as a source: timing every wait of the threads in scope, and choosing those that get a stack.
//!
//! All of this but [`note_exit`] runs with interrupts off, so no tick can come between.

use aya_ebpf::bindings::BPF_RB_FORCE_WAKEUP;
use aya_ebpf::programs::RawTracePointContext;
use profiler_common::cpu::CpuState;
use profiler_common::event::Event;
use profiler_common::hash::mix;
use profiler_common::record::{Header, StackKey, kind};
use profiler_common::wait::{LONG_WAIT_NS, ThreadRecord, ThreadWaits, Wait, WakerRecord, reason, task_state};

use super::helpers::{current_task, kernel_stack, now_ns, verified_once};
use super::maps::{Scratch, cpu_state, scratch, setting};
use super::scope::{self, Caller};
use super::task::Task;
use super::threads::{self, thread_waits};
use super::{capture, cgroup, send};

/// One record makes user space watch a thread for this long.
const WATCH_NS: u64 = 1_000_000_000;

/// Returns whether the wait that begins is to have a stack.
#[inline(always)]
pub fn switch(is_preempted: bool, previous: Task, next: Task, previous_state: u32) -> bool {
    let Some(state) = cpu_state() else { return false };
    let now_ns = now_ns();
    arrive(state, next, now_ns);
    // A task can be preempted after it has set the state in which it means to sleep.
    leave(state, previous, if is_preempted { task_state::RUNNING } else { previous_state }, now_ns)
}

#[inline(always)]
fn leave(state: &mut CpuState, task: Task, task_state: u32, now_ns: u64) -> bool {
    if task_state & task_state::DEAD != 0 {
        forget_thread(state, task.0, now_ns);
        return false;
    }
    let Some(thread) = thread_waits(task.0).or_else(|| track_if_in_scope(state, task, now_ns)) else {
        return false;
    };
    let account = &mut state.accounts[Event::OffCpu as usize];
    account.seen += 1;
    thread.ran_ns += now_ns.saturating_sub(thread.running_since_ns);
    thread.wait = Wait::new(now_ns, task_state);
    let samples_a_second = state.wait_budget.samples_a_second(setting!(wait_samples_a_second));
    let interval_ns = state.wait_budget.interval_ns(now_ns, samples_a_second);
    if thread.draw(now_ns, interval_ns, setting!(seed)) {
        state.wait_budget.note_sample();
        return true;
    }
    account.skipped += 1;
    thread.interval_ns = interval_ns;
    if thread.watched_until_ns < now_ns + WATCH_NS / 4 {
        let wake =
            if thread.watched_until_ns < now_ns { BPF_RB_FORCE_WAKEUP.into() } else { send::wake_flag() };
        thread.watched_until_ns = now_ns + WATCH_NS;
        report(task, thread, reason::NEEDS_WATCHING, now_ns, wake);
    }
    false
}

#[inline(always)]
fn arrive(state: &mut CpuState, task: Task, now_ns: u64) {
    let Some(thread) = thread_waits(task.0).filter(|thread| thread.wait.began_ns != 0) else { return };
    // It needed no wake-up, as when a signal was already pending.
    if thread.wait.woken_ns == 0 {
        thread.wait.woken_ns = thread.wait.began_ns;
    }
    let Wait { began_ns, .. } = thread.wait;
    if !thread.wait.is_reported(now_ns)
        || !report(task, thread, reason::WAIT_ENDED, now_ns, send::wake_flag())
    {
        if now_ns.saturating_sub(began_ns) < LONG_WAIT_NS {
            thread.add_unreported(now_ns);
        } else {
            state.lost_wait_ends += 1;
            state.lost_wait_ns += now_ns.saturating_sub(began_ns.max(thread.tracked_since_ns));
        }
    }
    (thread.wait.began_ns, thread.running_since_ns) = (0, now_ns);
}

#[inline(always)]
fn track_if_in_scope(state: &mut CpuState, task: Task, now_ns: u64) -> Option<&'static mut ThreadWaits> {
    if task.0 == state.idle_task || track_current(state, task.0, now_ns) == 0 {
        None
    } else {
        thread_waits(task.0)
    }
}

verified_once! {
    /// Gives the current task an entry unless it is known to be out of scope. Returns 1 if it has.
    fn track_current(state: &mut CpuState, task: u64, now_ns: u64) -> u32 {
        let task = Task(task);
        if task.is_idle() {
            state.idle_task = task.0;
            return 0;
        }
        let leader = task.leader();
        if scope::contains(task, leader, leader.pid(), Caller::Sample) == Some(false) {
            return 0;
        }
        if track(task, now_ns).is_some() {
            return 1;
        }
        let account = &mut state.accounts[Event::OffCpu as usize];
        account.seen += 1;
        account.lost_table_full += 1;
        0
    }
}

/// Gives a thread its entry. `None` if there is no room, or if it has one already.
#[inline(always)]
pub fn track(task: Task, now_ns: u64) -> Option<&'static mut ThreadWaits> {
    let thread = threads::insert(task.0)?;
    (thread.tracked_since_ns, thread.left_ns, thread.mean_gap_ns) =
        (now_ns, now_ns, ThreadWaits::FIRST_GAP_NS);
    (thread.tid, thread.created_ns) = (task.pid(), task.created_ns());
    (thread.earlier_delay_ns, thread.running_since_ns) = (task.run_queue_wait_ns(), now_ns);
    Some(thread)
}

verified_once! {
    fn forget_thread(state: &mut CpuState, task: u64, now_ns: u64) -> u32 {
        if let Some(thread) = thread_waits(task) {
            state.lost_wait_ends += u64::from(!report(Task(task), thread, reason::GONE, now_ns, send::wake_flag()));
            threads::remove(task);
        }
        0
    }
}

/// Returns false if the ring is full.
#[inline(always)]
fn report(task: Task, thread: &ThreadWaits, reason: u32, time_ns: u64, wake: u64) -> bool {
    send::send_record(wake, |record: &mut ThreadRecord| {
        (record.kind, record.reason, record.time_ns, record.task) = (kind::THREAD, reason, time_ns, task.0);
        record.thread = *thread;
    })
}

/// Takes the stack of the task that is leaving.
#[inline(always)]
pub fn take_stack(context: &RawTracePointContext) {
    if let Some(scratch) = scratch()
        && begin_wait(scratch) != 0
    {
        capture::take_stack(context, scratch, true);
    }
}

verified_once! {
    /// Returns 0 if there is no stack to take.
    fn begin_wait(scratch: &mut Scratch) -> u32 {
        let (Some(state), task) = (cpu_state(), Task(current_task())) else { return 0 };
        let Some(thread) = thread_waits(task.0) else { return 0 };
        if capture::begin_sample(scratch, Event::OffCpu, thread.wait.began_ns, 0) {
            // A thread that calls `exec` takes over its leader's number.
            thread.tid = scratch.record.header.tid;
            return 1;
        }
        state.accounts[Event::OffCpu as usize].out_of_scope += 1;
        forget_thread(state, task.0, thread.wait.began_ns);
        0
    }
}

/// A thread that ends in its first turn has waited for that turn, and user space has had no stack with its names.
#[inline(always)]
pub fn note_exit(task: Task) {
    if thread_waits(task.0).is_some() {
        return;
    }
    let (leader, now_ns) = (task.leader(), now_ns());
    let pid = leader.pid();
    let is_in_scope = scope::contains(task, leader, pid, Caller::ThreadEnd);
    if is_in_scope == Some(false) {
        return;
    }
    let Some(thread) = track(task, now_ns) else { return };
    cgroup::announce(cgroup::of(task), now_ns);
    send::send_record(send::wake_flag(), |header: &mut Header| {
        *header = bytemuck::zeroed();
        (header.kind, header.event, header.time_ns) = (kind::SAMPLE, Event::OffCpu as u8, now_ns);
        (header.awaits_verdict, header.bypasses_count_map) = (is_in_scope.is_none().into(), 1);
        header.key = StackKey { task: mix(setting!(seed), task.0), frames: now_ns };
        capture::identify(header, task, leader, pid);
        thread.wait.key = header.key;
    });
}

/// The task is on a run queue again.
#[inline(always)]
pub fn wake(task: Task) {
    if let Some(thread) = thread_waits(task.0)
        && thread.wait.began_ns != 0
        && thread.wait.woken_ns == 0
    {
        thread.wait.woken_ns = now_ns();
    }
}

/// Runs in whoever wakes the task. [`wake`] may not.
#[inline(always)]
pub fn note_waker(context: &RawTracePointContext, task: Task) {
    let Some(thread) = thread_waits(task.0) else { return };
    let (wait, time_ns) = (&thread.wait, now_ns());
    if wait.began_ns == 0 || wait.woken_ns != 0 || !wait.is_reported(time_ns) {
        return;
    }
    send::send_record(send::wake_flag(), |record: &mut WakerRecord| {
        let waker = Task(current_task());
        (record.kind, record.tid, record.time_ns) = (kind::WAKER, waker.pid(), time_ns);
        (record.task, record.began_ns) = (task.0, wait.began_ns);
        waker.leader().read_comm(&mut record.comm);
        waker.read_comm(&mut record.thread);
        kernel_stack(context, &mut record.kernel_frames);
    });
}
