//! Reading a `task_struct`.

use profiler_common::hash::mix;
use profiler_common::record::ImageKey;
use profiler_common::scope::Comm;
use profiler_common::settings::ROOT_PID_NAMESPACE;

use super::helpers::{member, read_kernel_into, read_kernel_text};
use super::maps::{NAMESPACE_LEVEL, setting};

const PF_KTHREAD: u32 = 0x0020_0000;

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Task(pub u64);

impl Task {
    #[inline(always)]
    pub fn leader(self) -> Self {
        Self(member(self.0, setting!(offsets.task_leader)))
    }

    #[inline(always)]
    pub fn is_idle(self) -> bool {
        member::<u32>(self.0, setting!(offsets.task_pid)) == 0
    }

    #[inline(always)]
    pub fn is_kernel_thread(self) -> bool {
        member::<u32>(self.0, setting!(offsets.task_flags)) & PF_KTHREAD != 0
    }

    /// Its number in the profiler's PID namespace; 0 if it is outside.
    #[inline(never)]
    pub fn pid(self) -> u32 {
        if setting!(pid_namespace) == ROOT_PID_NAMESPACE {
            return member(self.0, setting!(offsets.task_pid));
        }
        let Some(&level) = NAMESPACE_LEVEL.get(0).filter(|&&level| level <= self.namespace_level()) else {
            return 0;
        };
        let upid = self.upid(level);
        let namespace: u64 = member(upid, setting!(offsets.upid_namespace));
        let is_inside =
            member::<u32>(namespace, setting!(offsets.namespace_inode)) == setting!(pid_namespace);
        if is_inside { member(upid, 0) } else { 0 }
    }

    /// Its number in its own PID namespace.
    #[inline(always)]
    pub fn own_pid(self) -> u32 {
        member(self.upid(self.namespace_level()), 0)
    }

    /// The `struct upid` of one level of namespaces. It begins with the task's number there.
    #[inline(always)]
    fn upid(self, level: u32) -> u64 {
        let pid: u64 = member(self.0, setting!(offsets.task_thread_pid));
        pid.wrapping_add((setting!(offsets.pid_numbers) + level * setting!(offsets.upid_size)).into())
    }

    /// How deeply its PID namespace is nested.
    #[inline(always)]
    pub fn namespace_level(self) -> u32 {
        member(member(self.0, setting!(offsets.task_thread_pid)), setting!(offsets.pid_level))
    }

    #[inline(always)]
    pub fn read_comm(self, into: &mut Comm) {
        read_kernel_into(into, self.0.wrapping_add(setting!(offsets.task_comm).into()));
    }

    /// 0 once an exiting task has let go of its memory.
    #[inline(always)]
    pub fn mm(self) -> u64 {
        member(self.0, setting!(offsets.task_mm))
    }

    /// The task must be a thread group leader.
    #[inline(always)]
    pub fn image(self, pid: u32) -> ImageKey {
        let process = mix(mix(setting!(seed), pid.into()), member(self.0, setting!(offsets.task_start_time)));
        ImageKey(mix(process, member(self.0, setting!(offsets.task_exec_id))))
    }

    /// Where its thread-local storage is.
    #[inline(always)]
    pub fn thread_pointer(self) -> u64 {
        member(self.0, setting!(offsets.task_thread_pointer))
    }

    #[inline(always)]
    pub fn run_queue_wait_ns(self) -> u64 {
        match setting!(offsets.task_run_delay) {
            0 => 0,
            offset => member(self.0, offset),
        }
    }
}

/// Leaves an empty name if there is no executable.
#[inline(always)]
pub fn read_exe_name(mm: u64, into: &mut [u8]) {
    let file: u64 = member(mm, setting!(offsets.mm_exe_file));
    let dentry: u64 = member(file, setting!(offsets.file_dentry));
    read_kernel_text(into, member(dentry, setting!(offsets.dentry_name)));
}
