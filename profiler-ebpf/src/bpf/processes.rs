//! The task iterator that lists the processes in scope with their anonymous memory, whether or not they have had a sample.

use profiler_common::memory::ProcessRecord;
use profiler_common::record::kind;

use super::capture;
use super::helpers::{TaskIterator, now_ns, opaque, verified_once};
use super::maps::PROCESS;
use super::scope::{self, Caller};
use super::task::{self, Task};

#[inline(always)]
pub fn describe(iterator: &TaskIterator) {
    let (task, Some(record)) = (iterator.task, PROCESS.get_ptr_mut(0)) else { return };
    if task.is_null() {
        return;
    }
    // SAFETY: a map value, and user space reads one iterator at a time.
    let record = unsafe { &mut *record };
    // The verifier takes the task for a plain number once it has been in a map.
    record.anonymous_bytes = task as u64;
    if describe_process(record) != 0 {
        iterator.write(record);
    }
}

verified_once! {
    /// The record comes with its task in place of its bytes. Returns 0 if the task is to be left out.
    fn describe_process(record: &mut ProcessRecord) -> u32 {
        let task = Task(opaque(record.anonymous_bytes));
        let (leader, mm) = (task.leader(), task.mm());
        // Once the leader has ended, only the other threads lead to the process's memory.
        if mm == 0 || task != leader && leader.mm() != 0 {
            return 0;
        }
        let pid = leader.pid();
        let is_in_scope = scope::contains(task, leader, pid, Caller::ProcessList);
        if is_in_scope == Some(false) {
            return 0;
        }
        let header = &mut record.header;
        (header.kind, header.time_ns, header.awaits_verdict) = (kind::SAMPLE, now_ns(), is_in_scope.is_none().into());
        capture::identify(header, task, leader, pid);
        task::read_exe_name(mm, &mut header.exe);
        record.anonymous_bytes = task::anonymous_bytes(mm);
        1
    }
}
