//! Every process's mappings, from the kernel's records and, for those that began before us, from `/proc`.

use std::rc::Rc;
use std::sync::Arc;

use foldhash::HashMap;

use super::mapping::{Entry, Mapping, Space};
use super::procfs;

/// At this many, all are forgotten and read from `/proc` again when needed.
const MAX_PROCESSES: usize = 1 << 17;

#[derive(Debug, PartialEq)]
pub enum Change {
    Fork { parent: u32 },
    Exec,
    Map(Mapping),
}

/// Changes and questions must come in the order of their times, so no history is kept.
#[derive(Default)]
pub struct Processes<T>(HashMap<u32, Process<T>>);

#[derive(Clone, Default)]
pub struct Process<T> {
    /// Shared after a fork, until one side maps something.
    space: Rc<Space<T>>,
    /// Whether `space` has every mapping, and not only those made since we began to listen.
    pub is_complete: bool,
    /// 0 if unknown.
    pub parent: u32,
    /// The executable's file name.
    pub exe: Option<Arc<str>>,
    pub jit_dump: Option<Mapping>,
    gone_ns: Option<u64>,
}

impl<T: Clone + Default> Processes<T> {
    pub fn apply(&mut self, pid: u32, time_ns: u64, change: Change) {
        match change {
            Change::Fork { parent } => {
                let inherited = self.0.get(&parent).cloned().unwrap_or_default();
                *self.get(pid) = Process { parent, jit_dump: None, gone_ns: None, ..inherited };
            }
            Change::Exec => {
                let process = self.get(pid);
                *process = Process { is_complete: true, parent: process.parent, ..Process::default() };
            }
            Change::Map(mapping) => self.get(pid).map(mapping, time_ns),
        }
    }

    pub fn get(&mut self, pid: u32) -> &mut Process<T> {
        if self.0.len() >= MAX_PROCESSES && !self.0.contains_key(&pid) {
            self.forget_all();
        }
        self.0.entry(pid).or_default()
    }

    /// For when records were lost.
    pub fn forget_all(&mut self) {
        self.0.clear();
    }

    /// Forgets the processes that had ended by `handled_to_ns`, the time up to which ticks are handled.
    pub fn sweep(&mut self, handled_to_ns: u64) {
        self.0.retain(|&pid, process| {
            if process.gone_ns.is_none() && !procfs::exists(pid) {
                process.gone_ns = Some(profiler_support::clock::monotonic_ns());
            }
            process.gone_ns.is_none_or(|gone_ns| gone_ns >= handled_to_ns)
        });
    }
}

impl<T: Clone + Default> Process<T> {
    fn map(&mut self, mapping: Mapping, since_ns: u64) {
        if let Some(name) =
            mapping.file().and_then(|file| file.path.file_name()).map(|name| name.to_string_lossy())
        {
            if name.starts_with("jit-") && name.ends_with(".dump") {
                self.jit_dump = Some(mapping.clone());
            }
            // `exec` maps the executable first.
            if self.is_complete && since_ns > 0 && self.space.entries().next().is_none() {
                self.exe = Some(name.into());
            }
        }
        Rc::make_mut(&mut self.space).insert(mapping, since_ns);
    }

    /// Replaces what is known by a list from `/proc`.
    pub fn seed(&mut self, mappings: impl Iterator<Item = Mapping>) {
        self.space = Rc::default();
        self.is_complete = true;
        mappings.for_each(|mapping| self.map(mapping, 0));
    }

    /// Puts the parent's mappings under those that the process has made since the fork.
    pub fn seed_from_parent(&mut self, mappings: impl Iterator<Item = Mapping>) {
        let own = self.space.clone();
        self.seed(mappings);
        self.jit_dump = None;
        own.entries().for_each(|entry| self.map(entry.mapping.clone(), entry.since_ns));
    }

    /// `None` also if what is there was mapped after `time_ns`.
    pub fn mapping_at(&self, address: u64, time_ns: u64) -> Option<&Entry<T>> {
        self.space.get(address).filter(|entry| entry.since_ns <= time_ns)
    }
}
