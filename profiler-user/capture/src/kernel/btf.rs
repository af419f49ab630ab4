//! The running kernel's structure layouts. Rust BPF has no relocations, so they become constants.

use std::fmt;
use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result, bail};
use btf_rs::{Backend, Btf, Member, Struct, Type};
use bytemuck::Zeroable;
use profiler_common::maple;
use profiler_common::settings::Offsets;
use rustix::fs::{MemfdFlags, memfd_create};

pub const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";

/// The newest helpers that our programs call. A kernel's version does not tell, since distributions backport them.
const NEWEST_HELPERS: [&str; 4] = ["task_pt_regs", "loop", "ringbuf_reserve_dynptr", "dynptr_data"];

#[derive(Debug)]
pub struct MissingHelpers(pub Vec<&'static str>);

impl fmt::Display for MissingHelpers {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "this kernel lacks bpf_{}", self.0.join(", bpf_"))
    }
}

pub struct KernelTypes(Btf);

impl KernelTypes {
    pub fn load() -> Result<Self> {
        // A mapped file is parsed only as far as it is needed. Older kernels cannot map theirs, so it is copied.
        let from_copy = || -> Result<Btf> {
            let mut copy = File::from(memfd_create("btf", MemfdFlags::CLOEXEC)?);
            copy.write_all(&std::fs::read(BTF_PATH)?)?;
            Ok(Btf::from_file_with_backend(format!("/proc/self/fd/{}", copy.as_raw_fd()), Backend::Mmap)?)
        };
        let btf = Btf::from_file_with_backend(BTF_PATH, Backend::Mmap).or_else(|_| from_copy());
        btf.map(Self).with_context(|| format!("cannot read {BTF_PATH}"))
    }

    pub fn offsets(&self) -> Result<Offsets> {
        // A look-up by name reads all of the kernel's types, so most structures are reached through a pointer.
        let task = Structure::named(&self.0, "task_struct")?;
        let vma = Structure::named(&self.0, "vm_area_struct")?;
        let mm = task.target("mm")?;
        let pid = task.target("thread_pid")?;
        let upid = pid.target("numbers")?;
        let file = vma.target("vm_file")?;
        let inode = file.target("f_inode")?;
        let dentry = file.target("f_path.dentry")?;
        let mut offsets = Offsets {
            task_flags: task.offset("flags")?,
            task_state: task.offset("__state|state")?,
            task_on_cpu: task.offset("on_cpu").unwrap_or(0),
            task_stack: task.offset("stack")?,
            task_voluntary_switches: task.offset("nvcsw")?,
            task_involuntary_switches: task.offset("nivcsw")?,
            task_mm: task.offset("mm")?,
            task_pid: task.offset("pid")?,
            task_leader: task.offset("group_leader")?,
            task_thread_pid: task.offset("thread_pid")?,
            task_comm: task.offset("comm")?,
            task_start_time: task.offset("start_time")?,
            task_exec_id: task.offset("self_exec_id")?,
            task_thread_pointer: task.offset("thread.fsbase|thread.uw.tp_value")?,
            task_run_delay: task.offset("sched_info.run_delay").unwrap_or(0),
            pid_level: pid.offset("level")?,
            pid_numbers: pid.offset("numbers")?,
            upid_size: upid.layout.size() as u32,
            upid_namespace: upid.offset("ns")?,
            mm_tree_root: mm.offset("mm_mt.ma_root").unwrap_or(0),
            mm_version: mm.offset("mm_lock_seq").unwrap_or(0),
            mm_start_stack: mm.offset("start_stack")?,
            mm_brk: mm.offset("brk")?,
            mm_anonymous_pages: anonymous_pages_offset(&mm)?,
            mm_vdso: mm.offset("context.vdso")?,
            mm_exe_file: mm.offset("exe_file")?,
            vma_start: vma.offset("vm_start")?,
            vma_end: vma.offset("vm_end")?,
            vma_mm: vma.offset("vm_mm")?,
            vma_flags: vma.offset("vm_flags|flags")?,
            vma_page_offset: vma.offset("vm_pgoff")?,
            vma_file: vma.offset("vm_file")?,
            vma_operations: vma.offset("vm_ops")?,
            file_inode: file.offset("f_inode")?,
            file_dentry: file.offset("f_path.dentry")?,
            dentry_name: dentry.offset("d_name.name")?,
            inode_superblock: inode.offset("i_sb")?,
            inode_number: inode.offset("i_ino")?,
            inode_size: inode.offset("i_size")?,
            inode_change_seconds: inode.offset("i_ctime_sec|__i_ctime.tv_sec|i_ctime.tv_sec")?,
            inode_change_nanoseconds: inode.offset("i_ctime_nsec|__i_ctime.tv_nsec|i_ctime.tv_nsec")?,
            inode_modify_seconds: inode.offset("i_mtime_sec|__i_mtime.tv_sec|i_mtime.tv_sec")?,
            inode_modify_nanoseconds: inode.offset("i_mtime_nsec|__i_mtime.tv_nsec|i_mtime.tv_nsec")?,
            ..Offsets::zeroed()
        };
        // A kernel may be built without cgroups.
        if let Ok(css_set) = task.target("cgroups") {
            let cgroup = css_set.target("dfl_cgrp")?;
            offsets.task_cgroups = task.offset("cgroups")?;
            offsets.css_set_cgroup = css_set.offset("dfl_cgrp")?;
            offsets.cgroup_level = cgroup.offset("level")?;
            offsets.cgroup_ancestors = cgroup.offset("ancestors")?;
            offsets.cgroup_node = cgroup.offset("kn")?;
            offsets.node_name = cgroup.target("kn")?.offset("name")?;
            offsets.node_id = cgroup.target("kn")?.offset("id")?;
        }
        Ok(offsets)
    }

    /// Makes the offsets lead to a task's cgroup in the v1 hierarchy of this controller.
    pub fn follow_v1_controller(&self, offsets: &mut Offsets, controller: &str) -> Result<()> {
        let wanted = format!("{controller}_cgrp_id");
        let found = self.constants("cgroup_subsys_id").into_iter().find(|(name, _)| *name == wanted);
        let (_, index) = found.with_context(|| format!("this kernel has no constant {wanted}"))?;
        let css_set = Structure::named(&self.0, "css_set")?;
        offsets.css_set_cgroup = css_set.offset("subsys")? + 8 * index as u32;
        offsets.css_cgroup = css_set.target("subsys")?.offset("cgroup")?;
        Ok(())
    }

    /// Whether a process's VMAs are kept in a maple tree of exactly the shape that [`maple`] reads.
    pub fn has_maple_tree(&self) -> bool {
        let nodes = [("maple_range_64", maple::PIVOTS), ("maple_arange_64", maple::GAP_RANGE_PIVOTS)];
        let has_shape = |(name, pivots): (&str, _)| {
            Structure::named(&self.0, name).is_ok_and(|node| {
                node.offset("pivot").ok() == Some(8)
                    && node.offset("slot").ok() == Some(8 + 8 * pivots as u32)
            })
        };
        let kinds = [
            ("maple_leaf_64", maple::LEAF),
            ("maple_range_64", maple::RANGE),
            ("maple_arange_64", maple::GAP_RANGE),
        ];
        let constants = self.constants("maple_type");
        nodes.into_iter().all(has_shape)
            && kinds.into_iter().all(|(kind, value)| constants.contains(&(kind.into(), value)))
    }

    /// `None` if it has them all, or does not say.
    pub fn missing_helpers(&self) -> Option<MissingHelpers> {
        let known = self.constants("bpf_func_id");
        let is_known = |helper| known.iter().any(|(name, _)| name.strip_prefix("BPF_FUNC_") == Some(helper));
        let missing: Vec<_> = NEWEST_HELPERS.into_iter().filter(|&helper| !is_known(helper)).collect();
        (!known.is_empty() && !missing.is_empty()).then_some(MissingHelpers(missing))
    }

    fn constants(&self, enumeration: &str) -> Vec<(String, u64)> {
        let mut constants = Vec::new();
        for found in self.0.resolve_types_by_name(enumeration).unwrap_or_default() {
            let Type::Enum(found) = found else { continue };
            for member in &found.members {
                constants.push((self.0.resolve_name(member).unwrap_or_default(), member.val().into()));
            }
        }
        constants
    }
}

/// It is the second of the counts in `rss_stat`. They are plain words up to Linux 6.1, and per-CPU counters after it.
fn anonymous_pages_offset(mm: &Structure) -> Result<u32> {
    let counter = mm.target("rss_stat")?;
    let is_plain = mm.btf.resolve_name(&counter.layout)? == "mm_rss_stat";
    let stride = if is_plain { 8 } else { counter.layout.size() as u32 };
    Ok(mm.offset("rss_stat")? + stride + counter.offset("count")?)
}

/// A struct or a union. A path names a member as C does, such as `f_path.dentry`.
struct Structure<'a> {
    btf: &'a Btf,
    layout: Struct,
}

impl<'a> Structure<'a> {
    fn named(btf: &'a Btf, name: &str) -> Result<Self> {
        let layout = btf.resolve_types_by_name(name).unwrap_or_default().into_iter().find_map(into_layout);
        Ok(Self { btf, layout: layout.with_context(|| format!("this kernel has no struct {name}"))? })
    }

    /// Where kernels name a member differently, the paths are separated by `|`.
    fn offset(&self, paths: &str) -> Result<u32> {
        Ok(self.member(paths)?.0)
    }

    /// The structure that a member points to, or is an array of.
    fn target(&self, path: &str) -> Result<Self> {
        for found in self.btf.chained_type_iter(&self.member(path)?.1) {
            match found {
                Type::Struct(layout) => return Ok(Self { btf: self.btf, layout }),
                Type::Fwd(declared) => return Self::named(self.btf, &self.btf.resolve_name(&declared)?),
                _ => {}
            }
        }
        bail!("this kernel's member {path} leads to no struct")
    }

    fn member(&self, paths: &str) -> Result<(u32, Member)> {
        paths.split('|').find_map(|path| self.find(&self.layout, path)).with_context(|| {
            let name = self.btf.resolve_name(&self.layout).unwrap_or_default();
            format!("this kernel's struct {name} has no member {paths}")
        })
    }

    /// Returns the member with its offset. It looks into anonymous members, as C does.
    fn find(&self, layout: &Struct, path: &str) -> Option<(u32, Member)> {
        let (first, rest) = path.split_once('.').map_or((path, None), |(first, rest)| (first, Some(rest)));
        layout.members.iter().find_map(|member| {
            let offset = member.bit_offset() / 8;
            let name = self.btf.resolve_name(member).unwrap_or_default();
            let inner_path = match (name.as_str(), rest) {
                ("", _) => path,
                (name, _) if name != first => return None,
                (_, None) => return Some((offset, member.clone())),
                (_, Some(rest)) => rest,
            };
            let mut types = self.btf.chained_type_iter(member).take_while(|it| !matches!(it, Type::Ptr(_)));
            let (inner_offset, found) = self.find(&types.find_map(into_layout)?, inner_path)?;
            Some((offset + inner_offset, found))
        })
    }
}

fn into_layout(found: Type) -> Option<Struct> {
    match found {
        Type::Struct(structure) | Type::Union(structure) => Some(structure),
        _ => None,
    }
}
