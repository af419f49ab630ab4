//! Constants that user space writes into the BPF programs before it loads them.

use bytemuck::{Pod, Zeroable};

#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Settings {
    pub period_ns: u64,
    /// Starts every hash, so that no program can aim for a collision.
    pub seed: u64,
    /// The reader is woken once the ring holds this much.
    pub wake_bytes: u64,
    /// The kernel unwinds no more user frames than this.
    pub max_frames: u64,
    /// The bits of a code address that are not its signature.
    pub address_mask: u64,
    pub page_bytes: u64,
    /// About this many waits a second get a stack on each CPU. It is 0 if waits are not recorded.
    pub wait_samples_a_second: u64,
    /// The same for a software event that takes the clock's place. It is 0 for any other event.
    pub event_samples_a_second: u64,
    /// In each half of the table of counts.
    pub count_buckets: u32,
    /// How many CPUs the machine can have.
    pub possible_cpus: u32,
    /// 1 if the profiler is in the PID namespace that the machine booted in.
    pub is_in_root_namespace: u32,
    /// 1 if processes are chosen by marks, patterns and cgroups; 0 for all of the namespace.
    pub scoped: u32,
    pub comm_patterns: u32,
    /// 1 if a cgroup can be in scope.
    pub chooses_cgroups: u32,
    /// 1 if a task's cgroup is that of a v1 controller, since v2 is not mounted.
    pub uses_cgroup_v1: u32,
    /// 1 if every sample goes through the ring.
    pub keeps_each_tick: u32,
    /// 1 if threads of one name are counted apart.
    pub keeps_thread_ids: u32,
    /// 1 if the kernel keeps VMAs the way [`crate::maple`] reads them. If not, every user
    /// stack is unwound from a copy.
    pub has_maple_tree: u32,
    /// The set of the runtimes that unwind their own code.
    pub unwinding_runtimes: u16,
    /// The set of the runtimes that list their frames after the walk.
    pub listing_runtimes: u16,
    pub offsets: Offsets,
}

/// Where members lie in the running kernel's structures, from its BTF.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Offsets {
    pub task_flags: u32,
    pub task_state: u32,
    /// 0 in a kernel for one CPU.
    pub task_on_cpu: u32,
    pub task_stack: u32,
    pub task_voluntary_switches: u32,
    pub task_involuntary_switches: u32,
    pub task_mm: u32,
    pub task_pid: u32,
    pub task_leader: u32,
    pub task_thread_pid: u32,
    pub task_comm: u32,
    pub task_start_time: u32,
    pub task_exec_id: u32,
    pub task_thread_pointer: u32,
    /// 0 if the kernel does not measure run-queue wait.
    pub task_run_delay: u32,
    /// 0, like the seven after it, if the kernel has no cgroups.
    pub task_cgroups: u32,
    /// Of the v2 cgroup, or under v1 of the controller's `struct cgroup_subsys_state`.
    pub css_set_cgroup: u32,
    pub css_cgroup: u32,
    pub cgroup_level: u32,
    pub cgroup_ancestors: u32,
    pub cgroup_node: u32,
    pub node_name: u32,
    pub node_id: u32,
    pub pid_level: u32,
    pub pid_numbers: u32,
    pub upid_size: u32,
    pub upid_namespace: u32,
    pub mm_tree_root: u32,
    /// Of `mm_lock_seq`, which the kernel raises when a process's VMAs change, or 0 if it has none.
    pub mm_version: u32,
    pub mm_start_stack: u32,
    pub mm_brk: u32,
    /// Of the word that counts its anonymous pages.
    pub mm_anonymous_pages: u32,
    pub mm_vdso: u32,
    pub mm_exe_file: u32,
    pub vma_start: u32,
    pub vma_end: u32,
    pub vma_mm: u32,
    pub vma_flags: u32,
    pub vma_page_offset: u32,
    pub vma_file: u32,
    pub vma_operations: u32,
    pub file_inode: u32,
    pub file_dentry: u32,
    pub dentry_name: u32,
    pub inode_superblock: u32,
    pub inode_number: u32,
    pub inode_size: u32,
    pub inode_change_seconds: u32,
    pub inode_change_nanoseconds: u32,
    pub inode_modify_seconds: u32,
    pub inode_modify_nanoseconds: u32,
}
