//! Reading a `task_struct`.

use profiler_common::hash::mix;
use profiler_common::record::ImageKey;
use profiler_common::scope::Comm;
use profiler_common::unwind::{Registers, Stop};

use super::helpers::{current_task, member, read_kernel_into, read_kernel_text};
use super::maps::{OWN_NAMESPACE, PidNamespace, setting};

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

    /// The bits of [`profiler_common::wait::task_state`].
    #[inline(always)]
    pub fn state(self) -> u32 {
        member(self.0, setting!(offsets.task_state))
    }

    #[inline(always)]
    pub fn is_on_cpu(self) -> bool {
        match setting!(offsets.task_on_cpu) {
            0 => self.0 == current_task(),
            offset => member::<u8>(self.0, offset) != 0,
        }
    }

    /// How often it has left a CPU.
    #[inline(always)]
    pub fn switches(self) -> u64 {
        let voluntary: u64 = member(self.0, setting!(offsets.task_voluntary_switches));
        voluntary.wrapping_add(member(self.0, setting!(offsets.task_involuntary_switches)))
    }

    /// The lowest address of its kernel stack.
    #[inline(always)]
    pub fn kernel_stack(self) -> u64 {
        member(self.0, setting!(offsets.task_stack))
    }

    /// On `CLOCK_MONOTONIC`.
    #[inline(always)]
    pub fn created_ns(self) -> u64 {
        member(self.0, setting!(offsets.task_start_time))
    }

    /// `None` if it has a user stack.
    #[inline(always)]
    pub fn why_no_user_stack(self, mm: u64, registers: &Registers) -> Option<Stop> {
        // An io_uring or vhost worker shares a process's memory, but never runs its code.
        if registers.ip == 0 && registers.sp == 0 || mm == 0 && self.is_kernel_thread() {
            return Some(Stop::KernelThread);
        }
        (mm == 0).then_some(Stop::NoUserMemory)
    }

    /// Its number in the profiler's PID namespace; 0 if it is outside.
    #[inline(never)]
    pub fn pid(self) -> u32 {
        if setting!(is_in_root_namespace) != 0 {
            return member(self.0, setting!(offsets.task_pid));
        }
        let ids = self.ids();
        let Some(own) = OWN_NAMESPACE.get(0).filter(|own| own.level <= ids.level().into()) else { return 0 };
        let level = own.level as u32;
        if ids.namespace(level) == own.address { ids.number(level) } else { 0 }
    }

    /// Its number in its own PID namespace.
    #[inline(always)]
    pub fn own_pid(self) -> u32 {
        let ids = self.ids();
        ids.number(ids.level())
    }

    #[inline(always)]
    pub fn namespace(self) -> PidNamespace {
        let ids = self.ids();
        let level = ids.level();
        PidNamespace { level: level.into(), address: ids.namespace(level) }
    }

    #[inline(always)]
    fn ids(self) -> Ids {
        Ids(member(self.0, setting!(offsets.task_thread_pid)))
    }

    #[inline(always)]
    pub fn read_comm(self, into: &mut Comm) {
        read_kernel_into(into, self.0.wrapping_add(setting!(offsets.task_comm).into()));
    }

    /// 0 for a kernel thread, even if it has borrowed one, and once an exiting task has let go of its memory.
    #[inline(always)]
    pub fn mm(self) -> u64 {
        if self.is_kernel_thread() { 0 } else { member(self.0, setting!(offsets.task_mm)) }
    }

    /// The task must be a thread group leader.
    #[inline(always)]
    pub fn image(self, pid: u32) -> ImageKey {
        let process = mix(mix(setting!(seed), pid.into()), self.created_ns());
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

/// A `struct pid`. It holds a task's number in each PID namespace, from the root down to the task's own.
#[derive(Clone, Copy)]
struct Ids(u64);

impl Ids {
    /// That of the task's own namespace.
    #[inline(always)]
    fn level(self) -> u32 {
        member(self.0, setting!(offsets.pid_level))
    }

    #[inline(always)]
    fn number(self, level: u32) -> u32 {
        member(self.upid(level), 0)
    }

    #[inline(always)]
    fn namespace(self, level: u32) -> u64 {
        member(self.upid(level), setting!(offsets.upid_namespace))
    }

    #[inline(always)]
    fn upid(self, level: u32) -> u64 {
        self.0.wrapping_add((setting!(offsets.pid_numbers) + level * setting!(offsets.upid_size)).into())
    }
}

/// The kernel's count of a process's anonymous memory, without what each CPU or thread has yet to add to it.
#[inline(always)]
pub fn anonymous_bytes(mm: u64) -> u64 {
    (member::<i64>(mm, setting!(offsets.mm_anonymous_pages)).max(0) as u64).wrapping_mul(setting!(page_bytes))
}

/// Leaves an empty name if there is no executable.
#[inline(always)]
pub fn read_exe_name(mm: u64, into: &mut [u8]) {
    let file: u64 = member(mm, setting!(offsets.mm_exe_file));
    let dentry: u64 = member(file, setting!(offsets.file_dentry));
    read_kernel_text(into, member(dentry, setting!(offsets.dentry_name)));
}
