//! How a pipeline is set up.

use profiler_code::runtimes::RuntimeKind;
use profiler_common::unwind::RuntimeId;

use crate::process::{CgroupChoice, Hierarchy};

#[derive(Default)]
pub struct Config {
    /// Keeps each sample's time and thread as well. Such a pipeline must not be cut.
    pub keeps_times: bool,
    /// Gives samples the label `tid`.
    pub keeps_thread_ids: bool,
    /// Shows a runtime's own frames between those of the program that it runs.
    pub keeps_dispatch: bool,
    /// The names of threads whose samples get no user frames.
    pub skipped_threads: &'static [&'static str],
    pub runtimes: &'static [RuntimeKind],
    pub hierarchy: Hierarchy,
    pub cgroups: CgroupChoice,
    pub limits: Limits,
    /// How many copies of a profile its receiver makes, for which the memory limit must leave room.
    pub profile_copies: u64,
}

impl Config {
    pub fn runtime(&self, id: RuntimeId) -> Option<&'static RuntimeKind> {
        self.runtimes.iter().find(|runtime| runtime.id == id)
    }
}

#[derive(Clone, Copy)]
pub struct Limits {
    /// Past this, or any of the next three, a new stack keeps only its process's name.
    pub stacks: usize,
    pub distinct_frames: usize,
    /// In all stacks together.
    pub frames: usize,
    pub tasks: usize,
    /// At this many, all are forgotten and read from the host again when needed.
    pub processes: usize,
    /// Past this many, the least recently used are closed even while their processes live.
    pub open_binaries: usize,
    pub cached_unwind_rows: usize,
}

/// A recording's limits. Together they are within what a reader of its files takes.
impl Default for Limits {
    fn default() -> Self {
        Self {
            stacks: 3 << 20,
            distinct_frames: 1 << 20,
            frames: 1 << 27,
            tasks: 1 << 20,
            processes: 1 << 17,
            open_binaries: 1024,
            cached_unwind_rows: 1 << 18,
        }
    }
}
