//! One run over a command or a process, into every file that is asked for.

mod gate;
mod options;
#[cfg(test)]
mod tests;

use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus};
use std::time::{Duration, Instant};

pub use options::{TracingOptions, TracingOptionsBuilder};
use profiler_capture::kernel::check_event;
use profiler_capture::record::{Options, PerfEvent, Scope};
use profiler_profiles::Blocklist;
use profiler_profiles::formats::FoldOptions;
use profiler_profiles::timeline::Timeline;
use profiler_support::files::Destination;
use rustix::event::{PollFd, PollFlags, Timespec, poll};
use rustix::process::{Pid, PidfdFlags, pidfd_open};

use super::error::Error;
use super::model::{self, Format, check_style};
use super::sampling::{Sampling, check};

impl TracingOptions {
    /// Runs the command, profiles it and its descendants from its first instruction to its end, and writes the
    /// files, whatever its status. If a file cannot be created or sampling cannot start, it is not run.
    /// Nothing reads from a [piped](std::process::Stdio::piped) output, so give it none.
    pub fn trace_command(&self, command: Command) -> Result<ExitStatus, Error> {
        let outfiles = self.prepare()?;
        let program = PathBuf::from(command.get_program());
        let (mut child, sampling) = gate::spawn(command, |pid| self.start(pid))?;
        let status = child.wait().map_err(Error::at(&program))?;
        finish(sampling, outfiles).map(|()| status)
    }

    /// Profiles a running process and its descendants until it ends or `limit` has passed, and writes the files.
    pub fn trace_pid(&self, pid: u32, limit: Option<Duration>) -> Result<(), Error> {
        let outfiles = self.prepare()?;
        let pid = Scope::process_of(pid).map_err(Error::invalid)?;
        let id = Pid::from_raw(pid as i32).ok_or_else(|| Error::invalid("0 is no PID"))?;
        let end = pidfd_open(id, PidfdFlags::empty()).map_err(|cause| Error::io(cause.into()))?;
        let sampling = self.start(pid)?;
        let deadline = limit.and_then(|limit| Instant::now().checked_add(limit));
        let left = || Timespec::try_from(deadline?.saturating_duration_since(Instant::now())).ok();
        rustix::io::retry_on_intr(|| poll(&mut [PollFd::new(&end, PollFlags::IN)], left().as_ref()))
            .map_err(|cause| Error::io(io::Error::from(cause)))?;
        finish(sampling, outfiles)
    }

    fn prepare(&self) -> Result<Vec<Outfile>, Error> {
        let graph = self.flamegraph_options.clone().unwrap_or_default();
        check_style(&self.fold(), &graph)?;
        if let Some(event) = self.options()?.event {
            check_event(event).map_err(|cause| Error::Unsupported(cause.to_string()))?;
        }
        let wanted = [
            (&self.dtrace_outfile, Format::Dtrace),
            (&self.perf_raw_outfile, Format::PerfData),
            (&self.fold_outfile, Format::Folded(self.fold())),
            (&self.flamegraph_outfile, Format::FlameGraph(self.fold(), graph)),
        ];
        let mut outfiles: Vec<Outfile> = Vec::new();
        for (path, format) in wanted.into_iter().filter_map(|(path, format)| Some((path.as_ref()?, format))) {
            let outfile = Outfile::prepare(path, format).map_err(Error::at(path))?;
            if outfiles.iter().any(|earlier| earlier.destination.collides_with(&outfile.destination)) {
                return Err(Error::invalid(format!("two outfiles are the same file: {}", path.display())));
            }
            outfiles.push(outfile);
        }
        if outfiles.is_empty() {
            return Err(Error::invalid("no outfile is set, so the profile would go nowhere"));
        }
        check(self.frequency).map(|()| outfiles)
    }

    fn start(&self, pid: u32) -> Result<Sampling, Error> {
        Sampling::start(self.options()?, &Scope { pids: vec![pid], ..Scope::default() })
    }

    fn options(&self) -> Result<Options, Error> {
        let options = Options {
            event: self.event.as_deref().map(PerfEvent::named).transpose().map_err(Error::invalid)?,
            records_memory: self.memory,
            records_waits: self.wall,
            keeps_each_tick: self.perf_raw_outfile.is_some(),
            keeps_thread_ids: self.fold().include_tid,
            ..Options::at(self.frequency)
        };
        options.check().map_err(Error::invalid)?;
        Ok(options)
    }

    fn fold(&self) -> FoldOptions {
        let [perf, dtrace] =
            [&self.fold_perf_options, &self.fold_dtrace_options].map(|it| it.clone().unwrap_or_default());
        let mut fold = FoldOptions::default();
        fold.include_pid = perf.include_pid || dtrace.include_pid;
        fold.include_tid = perf.include_tid || dtrace.include_tid;
        fold.annotate_kernel = perf.annotate_kernel && dtrace.annotate_kernel;
        fold.annotate_jit = perf.annotate_jit || dtrace.annotate_jit;
        fold.include_addresses = perf.include_addresses || dtrace.include_addresses;
        fold.include_offsets = perf.include_offsets || dtrace.include_offsets;
        fold.include_binaries = perf.include_binaries || dtrace.include_binaries;
        fold.skip_after = [perf.skip_after, dtrace.skip_after].concat();
        fold
    }
}

struct Outfile {
    path: PathBuf,
    format: Format,
    destination: Destination,
}

impl Outfile {
    fn prepare(path: &Path, format: Format) -> io::Result<Self> {
        // The program may change its folder before the file is written.
        let path = std::path::absolute(path)?;
        Ok(Self { destination: Destination::prepare(&path, false, None)?, path, format })
    }

    fn write(self, timeline: &Timeline) -> Result<(), Error> {
        // There is nowhere else to save the profile, so a FIFO's reader may take its time.
        let written =
            self.destination.write(&|file| model::write(timeline, &self.format, file), Duration::MAX);
        written.map_err(Error::at(&self.path))
    }
}

/// Tries every file, whatever happens to the others.
fn finish(sampling: Sampling, outfiles: Vec<Outfile>) -> Result<(), Error> {
    let timeline = sampling.finish(&Blocklist::default());
    let results: Vec<_> = outfiles.into_iter().map(|outfile| outfile.write(&timeline)).collect();
    results.into_iter().collect()
}
