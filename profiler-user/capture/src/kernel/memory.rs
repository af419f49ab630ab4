//! The hooks that follow resident memory, and the iterator that lists the processes in scope.

use std::fs;
use std::os::fd::{AsFd, AsRawFd};

use anyhow::{Context, Result};
use aya::programs::ProgramFd;
use profiler_common::memory::ProcessRecord;
use profiler_support::clock;

use super::programs::Programs;
use super::{iterator, ring};
use crate::pipeline::ProcessList;
use crate::process::procfs;

/// Each program with its tracepoint. Memory is sampled only once it would be seen to be given back.
const HOOKS: [(&str, &str); 2] = [("on_syscall_exit", "sys_exit"), ("on_page_alloc", "mm_page_alloc")];

pub struct BpfMemory {
    /// For perf's page fault events.
    pub on_fault: ProgramFd,
    on_syscall_exit: ProgramFd,
    iterator: ProgramFd,
}

impl BpfMemory {
    pub fn load(programs: &mut Programs) -> Result<Self> {
        programs.load("on_page_alloc")?;
        Ok(Self {
            on_fault: programs.load("on_fault")?,
            on_syscall_exit: programs.load("on_syscall_exit")?,
            iterator: programs.load("list_processes")?,
        })
    }

    /// A kernel that preempts the program at the end of a system call skips its other runs on that CPU meanwhile.
    pub fn skipped_calls(&self) -> Option<u64> {
        let path = format!("/proc/self/fdinfo/{}", self.on_syscall_exit.as_fd().as_raw_fd());
        let text = fs::read_to_string(path).ok()?;
        text.lines().find_map(|line| line.strip_prefix("recursion_misses:"))?.trim().parse().ok()
    }

    pub fn start(&self, programs: &mut Programs) -> Result<()> {
        HOOKS.into_iter().try_for_each(|(name, tracepoint)| programs.attach(name, tracepoint))
    }

    pub fn stop(&self, programs: &mut Programs) {
        HOOKS.into_iter().rev().for_each(|(name, _)| programs.unload(name));
    }

    pub fn list(&self) -> Result<ProcessList> {
        let (time_ns, mut processes) = (clock::monotonic_ns(), Vec::new());
        iterator::read(&self.iterator, None, |record: &ProcessRecord| {
            processes.extend(ring::process(record))
        })
        .context("cannot list the processes")?;
        processes.dedup_by_key(|process| process.tick.pid);
        // Recent kernels add up each CPU's part of the count for `/proc`, which a BPF program cannot do.
        for tick in processes.iter_mut().map(|process| &mut process.tick) {
            tick.weight = procfs::anonymous_bytes(tick.tid).unwrap_or(tick.weight);
        }
        Ok(ProcessList { time_ns, processes })
    }
}
