//! Every flag. Scripts rely on these names.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use clap::{Args, Parser, Subcommand};
use profiler_capture::kernel::doctor::SamplerChoice;
use profiler_capture::record::PerfEvent;
use profiler_profiles::Glob;

use super::help::EXAMPLES;
use super::output::Target;
use super::values;

/// Shows where this machine's CPU time goes, from the kernel up to the application.
///
/// Records until Ctrl-C, SIGTERM, --duration or the target's end. Without --output it then writes profile.svg,
/// profile.pb.gz and profile.folded.
#[derive(Parser)]
#[command(name = "profiler", version, args_conflicts_with_subcommands = true, after_help = EXAMPLES)]
pub struct Arguments {
    #[command(subcommand)]
    pub command: Option<Command>,
    #[command(flatten)]
    pub record: RecordArguments,
    /// Show what the profiler and its BPF programs are doing
    #[arg(short, long, global = true, action = clap::ArgAction::Count)]
    pub verbose: u8,
}

const EVENTS: &str = "What to record (by default, CPU time)";
const SCOPE: &str = "Scope (these add up; by default, everything)";

#[derive(Subcommand)]
pub enum Command {
    /// Check what this kernel and these privileges allow, and name the fix for each thing missing
    Doctor(DoctorArguments),
    #[command(flatten)]
    Tools(Box<super::tools::Command>),
}

#[derive(Args)]
pub struct RecordArguments {
    #[command(flatten)]
    pub kernel: DoctorArguments,
    /// Stop after this long: 30, 30s, 500ms, 5m, 1h
    #[arg(short, long, value_name = "TIME", value_parser = values::duration, allow_hyphen_values = true)]
    pub duration: Option<Duration>,
    /// Record time off the CPU too, so that each thread's stacks add up to the time on the clock
    #[arg(long, help_heading = EVENTS)]
    pub wall: bool,
    /// With --wall, also record who ended each wait
    #[arg(long, requires = "wall", help_heading = EVENTS)]
    pub wakers: bool,
    /// Record the memory that each stack makes resident too, and how much of it is still in use
    #[arg(long, help_heading = EVENTS)]
    pub memory: bool,
    /// Sample on this perf event in place of the CPU clock: page-faults, major-faults, context-switches,
    /// cpu-migrations, cycles, instructions, cache-misses or branch-misses
    #[arg(short, long, value_name = "NAME", value_parser = PerfEvent::named, help_heading = EVENTS)]
    #[arg(conflicts_with_all = ["wall", "memory"])]
    pub event: Option<PerfEvent>,
    /// Profile these processes and their descendants, present and future
    #[arg(short, long, value_name = "PID[,PID]", value_delimiter = ',', value_parser = values::pid)]
    #[arg(allow_negative_numbers = true, help_heading = SCOPE)]
    pub pid: Vec<u32>,
    /// Leave out the descendants of --pid
    #[arg(long, requires = "pid", help_heading = SCOPE)]
    pub no_children: bool,
    /// Profile processes by name, also those that start later
    #[arg(long, value_name = "GLOB", value_parser = Glob::new, help_heading = SCOPE)]
    pub comm: Vec<Glob>,
    /// Profile a cgroup and all below it; with or without the mount point
    #[arg(long, value_name = "PATH", help_heading = SCOPE)]
    pub cgroup: Vec<String>,
    /// Profile a container, by its name or the start of its id
    #[arg(long, value_name = "ID_OR_NAME", help_heading = SCOPE)]
    pub container: Vec<String>,
    /// Profile a systemd unit, also after it restarts
    #[arg(long, value_name = "NAME", help_heading = SCOPE)]
    pub unit: Vec<String>,
    /// One more folder with debug files; repeatable
    #[arg(long, value_name = "DIR", help_heading = "Frames")]
    pub debug_dir: Vec<PathBuf>,
    /// Remove a function's frames (GLOB), a binary's (lib:GLOB), or a process's samples (comm:GLOB); repeatable
    #[arg(long, value_name = "PATTERN", value_parser = values::blocklist_pattern, help_heading = "Frames")]
    pub blocklist: Vec<String>,
    /// Read --blocklist patterns, one a line; repeatable
    #[arg(long, value_name = "FILE", help_heading = "Frames")]
    pub blocklist_file: Vec<PathBuf>,
    /// Keep an interpreter's own frames, such as _PyEval_EvalFrameDefault, between the interpreted ones
    #[arg(long, help_heading = "Frames")]
    pub keep_dispatch_frames: bool,
    /// Write here; repeatable. The ending gives the format: .svg, .html, .pb.gz, .folded, .spall, .data, .stacks.
    /// So does a prefix, such as firefox: or chrome: for a timeline, or llvm: for a compiler. `-` is stdout
    #[arg(short, long, value_name = "[FORMAT:]FILE", help_heading = "Output")]
    pub output: Vec<Target>,
    /// Write only this sample type to the outputs, such as cpu or off_cpu with --wall, or alloc_space with --memory
    #[arg(long, value_name = "NAME", help_heading = "Output")]
    pub sample_type: Option<String>,
    /// Set a label on every sample; repeatable
    #[arg(long, value_name = "KEY=VALUE", value_parser = values::label, help_heading = "Output")]
    pub label: Vec<(String, String)>,
    /// Remove a label from every sample; repeatable
    #[arg(long, value_name = "KEY", help_heading = "Output")]
    pub drop_label: Vec<String>,
    /// Write the account of every tick as JSON
    #[arg(long, value_name = "FILE", help_heading = "Output")]
    pub stats: Option<PathBuf>,
    #[command(flatten)]
    pub style: super::output::StyleArguments,
    /// The length of one window for the store, the page and collectors
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = values::interval)]
    #[arg(allow_hyphen_values = true, help_heading = "Service")]
    pub interval: Duration,
    #[command(flatten)]
    pub service: super::service::ServiceArguments,
    #[command(flatten)]
    pub collectors: super::collectors::CollectorArguments,
    /// Keep resident memory plus BPF maps below this, such as 128M; by default, our cgroup's limit or half the machine's memory
    #[arg(long, value_name = "SIZE", value_parser = values::memory_limit, help_heading = "Service")]
    #[arg(allow_hyphen_values = true)]
    pub memory_limit: Option<u64>,
    /// Read flags from this TOML file. A flag wins over PROFILER_<FLAG> in the environment, which wins over it
    #[arg(long, value_name = "FILE", help_heading = "Service")]
    pub config: Option<PathBuf>,
    /// Run this, as the user who called sudo, and profile it and its children
    #[arg(last = true, value_name = "COMMAND")]
    pub command: Vec<OsString>,
}

#[derive(Args)]
pub struct DoctorArguments {
    /// Ticks a second on each CPU
    #[arg(short = 'F', long, value_name = "HZ", default_value_t = 99, value_parser = values::frequency)]
    #[arg(allow_negative_numbers = true)]
    pub freq: u32,
    /// How to sample: auto, the default, takes BPF where it can be used, and else perf events alone
    #[arg(long, value_name = "auto|bpf|perf")]
    pub sampler: Option<SamplerChoice>,
    /// Go on although the kernel's version is known to be unsafe
    #[arg(long)]
    pub skip_kernel_check: bool,
}
