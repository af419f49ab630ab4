//! Deciding which processes are profiled.

use aya_ebpf::programs::RawTracePointContext;
use aya_log_ebpf::debug;
use profiler_common::scope::marks;

use super::cgroup;
use super::helpers::{Repeat, Shared, cpu, repeat};
use super::maps::{COMM_PATTERNS, COMM_SEARCHES, CPUS, CommSearch, MARKS, setting};
use super::task::Task;

/// Which program asks.
#[derive(Clone, Copy)]
pub enum Caller {
    Sample,
    Exit,
    ThreadEnd,
    Iterator,
    SystemCall,
    ProcessList,
}

/// `pid` is the leader's. `None` if that depends on a cgroup without a verdict.
#[inline(always)]
pub fn contains(task: Task, leader: Task, pid: u32, caller: Caller) -> Option<bool> {
    if pid == 0 {
        Some(false)
    } else if setting!(scoped) == 0 || marks_of(pid) & marks::PROFILED != 0 || has_wanted_name(leader, caller)
    {
        Some(true)
    } else if setting!(chooses_cgroups) != 0 {
        cgroup::verdict(cgroup::of(task))
    } else {
        Some(false)
    }
}

/// Gives a new process its parent's hereditary marks, or clears those of the PID's last owner.
#[inline(always)]
pub fn inherit(context: &RawTracePointContext, parent: Task, child: Task) {
    if child.leader() != child {
        return;
    }
    let pid = child.pid();
    let Some((word, shift)) = word_of(pid) else { return };
    if pid != 0 && marks_of(parent.leader().pid()) & marks::HEREDITARY != 0 {
        word.replace_bits(marks::BOTH << shift, marks::BOTH << shift);
        debug!(context, "process {} joins the scope", pid);
    } else {
        word.replace_bits(marks::BOTH << shift, 0);
    }
}

/// Keeps an ending thread's run-queue wait, which `/proc` is about to forget.
#[inline(always)]
pub fn keep_wait(task: Task) {
    let leader = task.leader();
    if contains(task, leader, leader.pid(), Caller::Exit) == Some(true)
        && let Some(state) = CPUS.get_ptr_mut(cpu())
    {
        // SAFETY: a field of a map value.
        unsafe { Shared::new(&raw mut (*state).ended_wait_ns) }.add(task.run_queue_wait_ns());
    }
}

#[inline(always)]
fn word_of(pid: u32) -> Option<(Shared, u32)> {
    let (index, shift) = marks::position(pid);
    // SAFETY: a map value.
    MARKS.get_ptr_mut(index).map(|word| (unsafe { Shared::new(word) }, shift))
}

#[inline(always)]
fn marks_of(pid: u32) -> u64 {
    word_of(pid).map_or(0, |(word, shift)| word.get() >> shift)
}

#[inline(always)]
fn has_wanted_name(leader: Task, caller: Caller) -> bool {
    if setting!(comm_patterns) == 0 {
        return false;
    }
    let Some(search) = COMM_SEARCHES.get_ptr_mut(caller as u32) else { return false };
    // SAFETY: the value is this CPU's and this program's.
    let search = unsafe { &mut *search };
    leader.read_comm(&mut search.comm);
    search.found = 0;
    repeat(setting!(comm_patterns), search);
    search.found != 0
}

impl Repeat for CommSearch {
    #[inline(always)]
    fn once(&mut self, index: u32) -> bool {
        self.found = COMM_PATTERNS.get(index).is_some_and(|pattern| pattern.matches(&self.comm)).into();
        self.found == 0
    }
}
