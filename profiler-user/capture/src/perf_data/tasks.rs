//! The names of processes and threads, which perf's samples lack, as of the last record.

use std::collections::VecDeque;
use std::sync::Arc;

use anyhow::{Result, ensure};
use foldhash::HashMap;

use crate::process::{Change, Mapping};

/// A task still runs for a moment after the record of its end, so the last ones to end are kept.
const KEPT_ENDED: usize = 4096;
pub const MAX_TASKS: usize = 1 << 22;
const MAX_MAPPINGS: usize = 1 << 24;

#[derive(Default)]
pub struct TaskNames {
    pub comm: Option<Arc<str>>,
    pub thread: Option<Arc<str>>,
    pub exe: Option<Arc<str>>,
}

#[derive(Default)]
pub struct Tasks {
    /// What the pipeline must be told of processes, each after its PID.
    pub changes: Vec<(u32, Change)>,
    processes: HashMap<u32, Process>,
    threads: HashMap<u32, Thread>,
    ended: VecDeque<u32>,
    /// Of all processes, with one that is shared after a fork counted for each.
    mappings: usize,
}

#[derive(Clone, Default)]
struct Process {
    mappings: usize,
    comm: Option<Arc<str>>,
    exe: Option<Arc<str>>,
    threads: usize,
}

struct Thread {
    pid: u32,
    name: Option<Arc<str>>,
    has_ended: bool,
}

impl Tasks {
    pub fn name(&mut self, pid: u32, tid: u32, name: &[u8], is_exec: bool) {
        let name: Option<Arc<str>> = Some(String::from_utf8_lossy(name).into());
        self.start_thread(pid, tid, name.clone());
        if is_exec {
            self.replace_image(pid, Process::default(), Change::Exec);
        }
        if pid == tid {
            self.processes.entry(pid).or_default().comm = name;
        }
    }

    pub fn fork(&mut self, (pid, tid): (u32, u32), (parent, parent_tid): (u32, u32), inherits: bool) {
        let name = self.threads.get(&parent_tid).filter(|_| inherits).and_then(|thread| thread.name.clone());
        if pid == tid {
            let image = self.processes.get(&parent).filter(|_| inherits).cloned().unwrap_or_default();
            let change = if inherits { Change::Fork { parent } } else { Change::Exec };
            self.replace_image(pid, Process { comm: name.clone(), ..image }, change);
        }
        self.start_thread(pid, tid, name);
    }

    pub fn exit(&mut self, pid: u32, tid: u32) {
        if let Some(thread) = self.threads.get_mut(&tid).filter(|thread| thread.pid == pid) {
            thread.has_ended = true;
            self.ended.push_back(tid);
        }
        if self.ended.len() > KEPT_ENDED
            && let Some(tid) = self.ended.pop_front()
            && self.threads.get(&tid).is_some_and(|thread| thread.has_ended)
            && let Some(thread) = self.threads.remove(&tid)
        {
            self.leave(thread.pid);
        }
    }

    pub fn map(&mut self, pid: u32, mapping: Mapping, is_in_order: bool) {
        let process = self.processes.entry(pid).or_default();
        if let Some(name) = mapping.executable_name(is_in_order && process.mappings == 0) {
            process.exe = Some(name);
        }
        process.mappings += 1;
        self.mappings += 1;
        self.changes.push((pid, Change::Map(mapping)));
    }

    /// For a process that was running before the first record, so that no later mapping is taken for its executable.
    pub fn set_exe(&mut self, pid: u32, exe: Option<Arc<str>>) {
        let process = self.processes.entry(pid).or_default();
        process.exe = exe;
        process.mappings += 1;
        self.mappings += 1;
    }

    pub fn knows(&self, pid: u32, tid: u32) -> bool {
        self.threads.get(&tid).is_some_and(|thread| thread.pid == pid)
    }

    pub fn names(&self, pid: u32, tid: u32) -> TaskNames {
        let process = self.processes.get(&pid);
        let thread = self.threads.get(&tid).filter(|thread| thread.pid == pid).and_then(|it| it.name.clone());
        // The idle task has no records.
        let comm = process.and_then(|process| process.comm.clone()).or((pid == 0).then(|| "swapper".into()));
        TaskNames { comm: comm.or(thread.clone()), thread, exe: process.and_then(|it| it.exe.clone()) }
    }

    pub fn check_size(&self) -> Result<()> {
        let tasks = self.threads.len().max(self.processes.len());
        ensure!(tasks <= MAX_TASKS, "it is over the limit of {MAX_TASKS} threads at once");
        ensure!(self.mappings <= MAX_MAPPINGS, "it is over the limit of {MAX_MAPPINGS} mappings at once");
        Ok(())
    }

    fn start_thread(&mut self, pid: u32, tid: u32, name: Option<Arc<str>>) {
        self.processes.entry(pid).or_default().threads += 1;
        if let Some(earlier) = self.threads.insert(tid, Thread { pid, name, has_ended: false }) {
            self.leave(earlier.pid);
        }
    }

    fn leave(&mut self, pid: u32) {
        let Some(process) = self.processes.get_mut(&pid) else { return };
        process.threads -= 1;
        if process.threads == 0 {
            self.mappings -= process.mappings;
            self.processes.remove(&pid);
            self.changes.push((pid, Change::Exit));
        }
    }

    fn replace_image(&mut self, pid: u32, image: Process, change: Change) {
        self.changes.push((pid, change));
        let process = self.processes.entry(pid).or_default();
        self.mappings = self.mappings - process.mappings + image.mappings;
        *process = Process { threads: process.threads, ..image };
    }
}
