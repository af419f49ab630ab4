//! Every process's mappings, from the kernel's records and, for those that began before us, from `/proc`.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;
use profiler_common::address::Address;
use profiler_support::clock::{self, SECOND_NS};

use super::mapping::{Entry, Mapping, Mappings};

#[derive(Debug, PartialEq)]
pub enum Change {
    Fork {
        parent: u32,
    },
    Exec,
    /// No sample of the process will follow. A source that cannot promise that leaves the end to a sweep.
    Exit,
    Map(Mapping),
}

/// Changes and questions must come in the order of their times, so no history is kept.
pub struct Processes<T> {
    by_pid: HashMap<u32, Process<T>>,
    /// At this many, all are forgotten.
    limit: usize,
}

#[derive(Clone, Default)]
pub struct Process<T> {
    /// Shared after a fork, until one side maps something.
    mappings: Rc<Mappings<T>>,
    /// Whether `mappings` has every mapping, and not only those made since we began to listen.
    pub is_complete: bool,
    /// 0 if unknown.
    pub parent: u32,
    /// When it was forked, if we saw that.
    pub forked_ns: Option<u64>,
    /// It has not called `exec` since.
    pub runs_parents_program: bool,
    /// The executable's file name.
    pub exe: Option<Arc<str>>,
    pub jit_dump: Option<Mapping>,
    life: Life,
}

/// What the sweeps have found out.
#[derive(Clone, Copy, Default)]
enum Life {
    #[default]
    Unchecked,
    Alive {
        first_look_ns: u64,
        next_look_ns: u64,
    },
    Gone {
        since_ns: u64,
    },
}

/// Each look costs a system call, so a process that has lived long gets one only this often.
const LONGEST_PAUSE_NS: u64 = 30 * SECOND_NS;

impl<T: Clone + Default> Processes<T> {
    pub fn new(limit: usize) -> Self {
        Self { by_pid: HashMap::default(), limit }
    }

    pub fn apply(&mut self, pid: u32, time_ns: u64, change: Change) {
        match change {
            Change::Fork { parent } => {
                let inherited = self.by_pid.get(&parent).cloned().unwrap_or_default();
                let (forked_ns, runs_parents_program) = (Some(time_ns), true);
                *self.get(pid) = Process {
                    parent,
                    forked_ns,
                    runs_parents_program,
                    jit_dump: None,
                    life: Life::Unchecked,
                    ..inherited
                };
            }
            Change::Exec => {
                let process = self.get(pid);
                let Process { parent, forked_ns, .. } = *process;
                *process = Process { is_complete: true, parent, forked_ns, ..Process::default() };
            }
            Change::Exit => _ = self.by_pid.remove(&pid),
            Change::Map(mapping) => self.get(pid).map(mapping, time_ns),
        }
    }

    pub fn get(&mut self, pid: u32) -> &mut Process<T> {
        if self.by_pid.len() >= self.limit && !self.by_pid.contains_key(&pid) {
            self.forget_all();
        }
        self.by_pid.entry(pid).or_default()
    }

    pub fn peek(&self, pid: u32) -> Option<&Process<T>> {
        self.by_pid.get(&pid)
    }

    /// For when records were lost.
    pub fn forget_all(&mut self) {
        self.by_pid.clear();
    }

    /// Forgets the processes that had ended by `handled_to_ns`, the time up to which samples are handled.
    pub fn sweep(&mut self, handled_to_ns: u64, has_ended: impl Fn(u32) -> bool) {
        self.by_pid.retain(|&pid, process| {
            let first_look_ns = match process.life {
                Life::Gone { since_ns } => return since_ns >= handled_to_ns,
                Life::Alive { next_look_ns, .. } if next_look_ns > handled_to_ns => return true,
                Life::Alive { first_look_ns, .. } => first_look_ns,
                Life::Unchecked => handled_to_ns,
            };
            if has_ended(pid) {
                let since_ns = clock::monotonic_ns();
                process.life = Life::Gone { since_ns };
                return since_ns >= handled_to_ns;
            }
            let pause_ns = (handled_to_ns.saturating_sub(first_look_ns) / 2).min(LONGEST_PAUSE_NS);
            process.life =
                Life::Alive { first_look_ns, next_look_ns: handled_to_ns.saturating_add(pause_ns) };
            true
        });
    }
}

impl<T: Clone + Default> Process<T> {
    fn map(&mut self, mapping: Mapping, since_ns: u64) {
        if mapping.file_name().is_some_and(|name| name.starts_with("jit-") && name.ends_with(".dump")) {
            self.jit_dump = Some(mapping.clone());
        }
        let is_first = self.is_complete && since_ns > 0 && self.mappings.entries().next().is_none();
        if let Some(name) = mapping.executable_name(is_first) {
            self.exe = Some(name);
        }
        Rc::make_mut(&mut self.mappings).insert(mapping, since_ns);
    }

    /// Replaces what is known by a list from `/proc`.
    pub fn replace_mappings(&mut self, mappings: impl Iterator<Item = Mapping>) {
        self.mappings = Rc::default();
        self.is_complete = true;
        mappings.for_each(|mapping| self.map(mapping, 0));
    }

    /// Puts the parent's mappings under those that the process has made since the fork.
    pub fn inherit_mappings(&mut self, mappings: impl Iterator<Item = Mapping>) {
        let own = self.mappings.clone();
        self.replace_mappings(mappings);
        self.jit_dump = None;
        own.entries().for_each(|entry| self.map(entry.mapping.clone(), entry.since_ns));
    }

    pub fn mappings(&self) -> impl Iterator<Item = &Mapping> {
        self.mappings.entries().map(|entry| &entry.mapping)
    }

    /// `None` also if what is there was mapped after `time_ns`.
    pub fn mapping_at(&self, address: Address, time_ns: u64) -> Option<&Entry<T>> {
        self.mappings.get(address).filter(|entry| entry.since_ns <= time_ns)
    }
}
