//! The running kernel's structure layouts. Rust BPF has no relocations, so they become constants.

use std::fs::File;
use std::io::Write;
use std::os::fd::AsRawFd;

use anyhow::{Context, Result};
use btf_rs::{Backend, Btf, Struct, Type};
use foldhash::HashMap;
use profiler_common::maple;
use profiler_common::settings::Offsets;
use rustix::fs::{MemfdFlags, memfd_create};

pub const BTF_PATH: &str = "/sys/kernel/btf/vmlinux";

pub struct KernelTypes {
    btf: Btf,
    /// The structures and enumerations. A look-up by name in `btf` would read all types again.
    ids: HashMap<String, Vec<u32>>,
}

impl KernelTypes {
    pub fn load() -> Result<Self> {
        // A mapped file is parsed only as far as it is needed. Older kernels cannot map theirs, so it is copied.
        let from_copy = || -> Result<Btf> {
            let mut copy = File::from(memfd_create("btf", MemfdFlags::CLOEXEC)?);
            copy.write_all(&std::fs::read(BTF_PATH)?)?;
            Ok(Btf::from_file_with_backend(format!("/proc/self/fd/{}", copy.as_raw_fd()), Backend::Mmap)?)
        };
        let btf = Btf::from_file_with_backend(BTF_PATH, Backend::Mmap).or_else(|_| from_copy());
        let btf = btf.with_context(|| format!("cannot read {BTF_PATH}"))?;
        let mut ids = HashMap::<_, Vec<_>>::default();
        for (id, found) in (1..).map_while(|id| Some((id, btf.resolve_type_by_id(id).ok()?))) {
            let named = found.as_btf_type().filter(|_| matches!(found, Type::Struct(_) | Type::Enum(_)));
            if let Some(name) = named.and_then(|named| btf.resolve_name(named).ok()) {
                ids.entry(name).or_default().push(id);
            }
        }
        Ok(Self { btf, ids })
    }

    pub fn offsets(&self) -> Result<Offsets> {
        // Where a member has had several names, they are separated by `|`.
        let at = |structure: &str, paths: &str| {
            let found = paths.split('|').find_map(|path| self.offset(structure, path));
            found.with_context(|| format!("this kernel's struct {structure} has no member {paths}"))
        };
        let has_cgroups = at("task_struct", "cgroups").is_ok();
        let cgroup_at = |structure, paths| if has_cgroups { at(structure, paths) } else { Ok(0) };
        Ok(Offsets {
            task_flags: at("task_struct", "flags")?,
            task_mm: at("task_struct", "mm")?,
            task_pid: at("task_struct", "pid")?,
            task_leader: at("task_struct", "group_leader")?,
            task_thread_pid: at("task_struct", "thread_pid")?,
            task_comm: at("task_struct", "comm")?,
            task_start_time: at("task_struct", "start_time")?,
            task_exec_id: at("task_struct", "self_exec_id")?,
            task_thread_pointer: at("task_struct", "thread.fsbase|thread.uw.tp_value")?,
            task_run_delay: at("task_struct", "sched_info.run_delay").unwrap_or(0),
            task_cgroups: cgroup_at("task_struct", "cgroups")?,
            css_set_cgroup: cgroup_at("css_set", "dfl_cgrp")?,
            cgroup_level: cgroup_at("cgroup", "level")?,
            cgroup_ancestors: cgroup_at("cgroup", "ancestors")?,
            cgroup_node: cgroup_at("cgroup", "kn")?,
            node_name: cgroup_at("kernfs_node", "name")?,
            pid_level: at("pid", "level")?,
            pid_numbers: at("pid", "numbers")?,
            upid_size: self.structures("upid").next().context("this kernel has no struct upid")?.size()
                as u32,
            upid_namespace: at("upid", "ns")?,
            namespace_inode: at("pid_namespace", "ns.inum")?,
            mm_tree_root: at("mm_struct", "mm_mt.ma_root").unwrap_or(0),
            mm_version: at("mm_struct", "mm_lock_seq").unwrap_or(0),
            mm_start_stack: at("mm_struct", "start_stack")?,
            mm_vdso: at("mm_struct", "context.vdso")?,
            mm_exe_file: at("mm_struct", "exe_file")?,
            vma_start: at("vm_area_struct", "vm_start")?,
            vma_end: at("vm_area_struct", "vm_end")?,
            vma_mm: at("vm_area_struct", "vm_mm")?,
            vma_flags: at("vm_area_struct", "vm_flags|flags")?,
            vma_page_offset: at("vm_area_struct", "vm_pgoff")?,
            vma_file: at("vm_area_struct", "vm_file")?,
            file_inode: at("file", "f_inode")?,
            file_dentry: at("file", "f_path.dentry")?,
            dentry_name: at("dentry", "d_name.name")?,
            inode_superblock: at("inode", "i_sb")?,
            inode_number: at("inode", "i_ino")?,
            inode_size: at("inode", "i_size")?,
            inode_change_seconds: at("inode", "i_ctime_sec|__i_ctime.tv_sec|i_ctime.tv_sec")?,
            inode_change_nanoseconds: at("inode", "i_ctime_nsec|__i_ctime.tv_nsec|i_ctime.tv_nsec")?,
            inode_modify_seconds: at("inode", "i_mtime_sec|__i_mtime.tv_sec|i_mtime.tv_sec")?,
            inode_modify_nanoseconds: at("inode", "i_mtime_nsec|__i_mtime.tv_nsec|i_mtime.tv_nsec")?,
        })
    }

    /// Whether memory regions are kept in a tree of exactly the shape that [`maple`] reads.
    pub fn has_maple_tree(&self) -> bool {
        let nodes = [("maple_range_64", maple::PIVOTS), ("maple_arange_64", maple::GAP_RANGE_PIVOTS)];
        let kinds = [
            ("maple_leaf_64", maple::LEAF),
            ("maple_range_64", maple::RANGE),
            ("maple_arange_64", maple::GAP_RANGE),
        ];
        self.offset("mm_struct", "mm_mt.ma_root").is_some()
            && nodes.into_iter().all(|(node, pivots)| {
                (self.offset(node, "pivot"), self.offset(node, "slot"))
                    == (Some(8), Some(8 + 8 * pivots as u32))
            })
            && kinds.into_iter().all(|(kind, value)| self.constant("maple_type", kind) == Some(value))
    }

    fn types(&self, name: &str) -> impl Iterator<Item = Type> {
        self.ids.get(name).into_iter().flatten().filter_map(|&id| self.btf.resolve_type_by_id(id).ok())
    }

    fn structures(&self, name: &str) -> impl Iterator<Item = Struct> {
        self.types(name).filter_map(into_structure)
    }

    fn constant(&self, enumeration: &str, name: &str) -> Option<u64> {
        self.types(enumeration).find_map(|found| {
            let Type::Enum(found) = found else { return None };
            let member = found
                .members
                .iter()
                .find(|member| self.btf.resolve_name(*member).is_ok_and(|it| it == name))?;
            Some(member.val().into())
        })
    }

    fn offset(&self, structure: &str, path: &str) -> Option<u32> {
        self.structures(structure).find_map(|structure| self.offset_in(&structure, path))
    }

    /// Looks through members without a name, as C does.
    fn offset_in(&self, structure: &Struct, path: &str) -> Option<u32> {
        let (first, rest) = path.split_once('.').map_or((path, None), |(first, rest)| (first, Some(rest)));
        structure.members.iter().find_map(|member| {
            let name = self.btf.resolve_name(member).unwrap_or_default();
            let inner_path = match (name.as_str(), rest) {
                ("", _) => path,
                (name, _) if name != first => return None,
                (_, None) => return Some(member.bit_offset() / 8),
                (_, Some(rest)) => rest,
            };
            let inner = self
                .btf
                .chained_type_iter(member)
                .take_while(|it| !matches!(it, Type::Ptr(_)))
                .find_map(into_structure)?;
            Some(member.bit_offset() / 8 + self.offset_in(&inner, inner_path)?)
        })
    }
}

fn into_structure(found: Type) -> Option<Struct> {
    match found {
        Type::Struct(structure) | Type::Union(structure) => Some(structure),
        _ => None,
    }
}
