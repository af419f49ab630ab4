//! How a pipeline is set up.

use anyhow::{Result, ensure};
use profiler_code::runtimes::RuntimeKind;
use profiler_common::unwind::RuntimeId;
use profiler_profiles::ValueType;

use super::perf_event::PerfEvent;
use crate::process::{CgroupChoice, Hierarchy};

/// What the user chooses about a recording.
#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub frequency: u32,
    /// It takes the place of the CPU clock.
    pub event: Option<PerfEvent>,
    /// Keeps each tick's time and thread. Such a recording must not be cut.
    pub keeps_each_tick: bool,
    /// Records time off the CPU too.
    pub records_waits: bool,
    /// Adds who ended each wait.
    pub records_wakers: bool,
    /// Records the memory that each stack makes resident too.
    pub records_memory: bool,
    /// Gives samples the label `tid`.
    pub keeps_thread_ids: bool,
    /// Nobody has asked for that label, so new stacks go without it once the profile is large.
    pub may_drop_thread_ids: bool,
    /// Shows an interpreter's own frames between the interpreted ones.
    pub keeps_dispatch: bool,
    /// Holds each executed file for a moment, in case it is deleted. That adds to the cost of every `execve`.
    pub holds_executed_files: bool,
    /// In bytes.
    pub memory_limit: Option<u64>,
    /// How many copies of a profile its receiver makes, for which the limit must leave room.
    pub profile_copies: u64,
    /// Its own threads' ticks then get no frames, and those threads no priority over the rest.
    pub is_of_own_process: bool,
}

impl Options {
    pub fn at(frequency: u32) -> Self {
        Self { frequency, ..Self::default() }
    }

    /// Refuses what cannot be recorded together.
    pub fn check(&self) -> Result<()> {
        // Both need the clock's ticks. A counter's NMI would also find the scratch memory in use by a wait.
        ensure!(
            self.event.is_none() || !(self.records_waits || self.records_memory),
            "--event cannot be combined with --wall or --memory"
        );
        ensure!(
            !self.keeps_each_tick || !(self.records_memory || self.event.is_some()),
            "a timeline cannot be recorded together with --memory or --event, whose samples have no length in time"
        );
        Ok(())
    }

    /// What the weights of each event measure. A stack's event is an index into these.
    pub fn event_types(&self) -> Vec<ValueType> {
        let mut types = vec![self.event.map_or(ValueType::cpu(), PerfEvent::sample_type)];
        if self.records_waits {
            types.push(ValueType::off_cpu());
        }
        if self.records_memory {
            types.extend([ValueType::alloc_space(), ValueType::inuse_space()]);
        }
        types
    }

    pub fn allocated_event(&self) -> u8 {
        1 + u8::from(self.records_waits)
    }

    pub fn in_use_event(&self) -> u8 {
        self.allocated_event() + 1
    }

    /// Something among them that only the BPF sampler can record, in words.
    pub fn needs_bpf(&self) -> Option<&'static str> {
        let waits = self.records_waits.then_some("time off the CPU (--wall)");
        waits
            .or(self.records_memory.then_some("memory (--memory)"))
            .or(self.event.map(|_| "another event (--event)"))
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SamplerKind {
    #[default]
    Bpf,
    Perf,
}

#[derive(Default)]
pub struct Config {
    pub options: Options,
    pub sampler: SamplerKind,
    /// The names of threads whose samples get no user frames.
    pub skipped_threads: &'static [&'static str],
    /// The process that starts the COMMAND. Its child is out of scope until it calls `exec`.
    pub launcher: Option<u32>,
    /// The processes that the user has named by their PIDs.
    pub target_pids: Vec<u32>,
    pub runtimes: &'static [RuntimeKind],
    pub hierarchy: Hierarchy,
    pub cgroups: CgroupChoice,
    pub limits: Limits,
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
