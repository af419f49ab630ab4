//! One tool on one load.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::{available_parallelism, sleep};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::ValueEnum;
use serde_json::Value;

use super::loads::Load;
use super::usage::{self, Usage};
use crate::command::Run;

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Tool {
    /// The profiler, writing one file at the end.
    Ours,
    /// The profiler with a store.
    Store,
    /// The profiler with a store and an OTLP exporter.
    Service,
    PerfG,
    PerfDwarf,
}

impl Tool {
    /// Returns once it is sampling.
    pub fn start(
        self,
        profiler: &Path,
        folder: &Path,
        hertz: u32,
        pid: u32,
        collector: &str,
    ) -> Result<Child> {
        let mut command = Command::new(if self.is_perf() { Path::new("perf") } else { profiler });
        match self {
            Self::Ours => command.args(["-o", "out.folded", "--stats", "stats.json"]),
            Self::Store => command.args(["--store", "store", "--stats", "stats.json"]),
            Self::Service => command.args(["--store", "store", "--otlp", collector, "--stats", "stats.json"]),
            Self::PerfG => command.args(["record", "-N", "-o", "perf.data", "-e", "cpu-clock", "-g"]),
            Self::PerfDwarf => {
                command.args(["record", "-N", "-o", "perf.data", "-e", "cpu-clock", "--call-graph", "dwarf"])
            }
        };
        command.args(["-F", &hertz.to_string(), "-p", &pid.to_string()]).current_dir(folder);
        let child = command.stderr(File::create(folder.join("log"))?).start()?;
        // perf does not say when it has begun.
        sleep(Duration::from_secs(1));
        Ok(child)
    }

    fn is_perf(self) -> bool {
        matches!(self, Self::PerfG | Self::PerfDwarf)
    }
}

/// What the profiler has written to `--stats`.
pub fn read_stats(folder: &Path) -> Result<Value> {
    Ok(serde_json::from_slice(&fs::read(folder.join("stats.json"))?)?)
}

pub struct Figures {
    /// These two are of the machine's CPU time.
    pub warm_percent: f64,
    pub whole_percent: f64,
    pub megabytes: f64,
    /// In BPF.
    pub tick_seconds: Option<f64>,
    /// Of the user stacks.
    pub whole_share: Option<f64>,
    pub lost: Option<u64>,
    pub work: u64,
}

pub struct Runner<'a> {
    pub folder: &'a Path,
    pub collector: String,
    pub span: Duration,
}

impl Runner<'_> {
    /// The work that the load does with no profiler.
    pub fn alone(&self, load: Load) -> Result<u64> {
        let mut running = load.start(self.folder)?;
        running.release()?;
        sleep(self.span / 2);
        let before = running.work_done();
        sleep(self.span);
        Ok(running.work_done() - before)
    }

    pub fn under(&self, tool: Tool, profiler: &Path, load: Load, hertz: u32) -> Result<Figures> {
        fs::remove_dir_all(self.folder.join("store")).ok();
        let mut running = load.start(self.folder)?;
        let child = tool.start(profiler, self.folder, hertz, running.pid(), &self.collector)?;
        running.release()?;
        let look = |pause| {
            sleep(pause);
            let log = || fs::read_to_string(self.folder.join("log")).unwrap_or_default();
            Usage::of(child.id()).map(|usage| (usage, running.work_done())).with_context(log)
        };
        let ((warm, work_before), (end, work)) = (look(self.span / 2)?, look(self.span)?);
        usage::signal(child.id() as i32, libc::SIGINT);
        drop(running);
        let (mut seconds, mut peak_bytes) = usage::reap(child);
        let (whole_share, lost) = if tool.is_perf() {
            let (share, (naming_seconds, naming_bytes)) = name_with_perf(self.folder)?;
            (seconds, peak_bytes) = (seconds + naming_seconds, peak_bytes.max(naming_bytes));
            (share, None)
        } else {
            let stats = read_stats(self.folder)?;
            (stats["whole_share"].as_f64(), stats["lost"].as_u64())
        };
        let machine_seconds = self.span.as_secs_f64() * available_parallelism()?.get() as f64;
        let tick_seconds = (end.bpf_seconds - warm.bpf_seconds) / (end.ticks - warm.ticks);
        Ok(Figures {
            warm_percent: 100.0 * (end.seconds() - warm.seconds()) / machine_seconds,
            whole_percent: 100.0 * (seconds + end.bpf_seconds) / (1.5 * machine_seconds),
            megabytes: (peak_bytes + end.other_bytes) / f64::from(1 << 20),
            tick_seconds: (!tool.is_perf()).then_some(tick_seconds),
            whole_share,
            lost,
            work: work - work_before,
        })
    }
}

/// The share of user stacks that reach the C library's start-up code, and what finding the names took.
fn name_with_perf(folder: &Path) -> Result<(Option<f64>, (f64, f64))> {
    const ENTRIES: [&str; 5] = [" __libc_start_", " start_thread", " _start", " _dl_start", " __clone"];
    let mut command = Command::new("perf");
    command.args(["script", "-i", "perf.data", "--no-inline", "--max-stack", "8192"]);
    command.args(["--fields", "comm,ip,sym,dso"]);
    let mut child = command.current_dir(folder).stdout(Stdio::piped()).stderr(Stdio::null()).start()?;
    let (mut user, mut whole, mut is_user, mut is_whole) = (0u32, 0u32, false, false);
    let output = BufReader::new(child.stdout.take().context("no pipe from perf")?);
    for line in output.lines().map_while(Result::ok) {
        is_user |= line.contains("(/") || line.contains("([vdso");
        is_whole |= ENTRIES.iter().any(|entry| line.contains(entry));
        if line.is_empty() {
            (user, whole) = (user + u32::from(is_user), whole + u32::from(is_user && is_whole));
            (is_user, is_whole) = (false, false);
        }
    }
    fs::remove_file(folder.join("perf.data"))?;
    Ok(((user > 0).then(|| f64::from(whole) / f64::from(user)), usage::reap(child)))
}
