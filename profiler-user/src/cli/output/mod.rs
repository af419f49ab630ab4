//! Where results go: checked before a recording starts, and written when it ends.

mod style;
mod target;
#[cfg(test)]
mod tests;

use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::path::{Path, PathBuf};
use std::time::Duration;
use std::{panic, thread};

use anyhow::{Context, Result, anyhow, bail};
use profiler_capture::perf_data;
use profiler_code::binary::copies::file_on_disk;
use profiler_profiles::formats::{Format, Style, chrome, firefox, is_refusal, spall};
use profiler_profiles::timeline::Timeline;
use profiler_profiles::{Profile, printable};
use profiler_service::windows::{Checkpoint, TotalPlan};
use profiler_support::files::{Destination, Entry, Fill, Owner};
pub use style::StyleArguments;
pub use target::Target;

const DEFAULT_FORMATS: [Format; 3] = [Format::Pprof, Format::Folded, Format::Svg];
/// After this long without a reader, a FIFO's content is saved elsewhere.
const FIFO_TIMEOUT: Duration = Duration::from_secs(2);

#[derive(Debug)]
pub struct Outputs {
    outputs: Vec<Output>,
    owner: Owner,
    rescue_folders: Vec<PathBuf>,
    pub style: Style,
}

#[derive(Debug)]
pub enum Written {
    Saved(PathBuf),
    Stdout,
    /// `rescued` is where the same content was saved instead.
    Failed {
        path: PathBuf,
        cause: io::Error,
        rescued: Option<PathBuf>,
    },
}

#[derive(Debug)]
struct Output {
    path: PathBuf,
    /// `None` for the stats.
    format: Option<Format>,
    destination: Destination,
}

impl Outputs {
    /// Refuses what could not be written, and changes nothing on disk. `owner` is whoever called sudo.
    pub fn prepare(targets: &[Target], stats: Option<&Path>, owner: Owner) -> Result<Self> {
        Self::prepare_with_defaults_in(None, targets, stats, owner)
    }

    /// With no targets, the profile goes to `folder` as pprof, folded text and a flame graph.
    pub fn prepare_with_defaults_in(
        folder: Option<&Path>,
        targets: &[Target],
        stats: Option<&Path>,
        owner: Owner,
    ) -> Result<Self> {
        let mut outputs =
            Self { outputs: Vec::new(), owner, rescue_folders: rescue_folders(), style: Style::default() };
        if let Some(folder) = folder.filter(|_| targets.is_empty()) {
            for format in DEFAULT_FORMATS {
                let path = folder.join(format!("profile{}", format.endings()[0]));
                outputs.add(&path, Some(format), true)?;
            }
        }
        for target in targets {
            outputs.add(&target.path, Some(target.format), false)?;
        }
        if let Some(path) = stats {
            outputs.add(path, None, false)?;
        }
        Ok(outputs)
    }

    fn add(&mut self, path: &Path, format: Option<Format>, keeps_earlier: bool) -> Result<()> {
        let destination = Destination::prepare(path, keeps_earlier, self.owner)
            .map_err(|cause| anyhow!("cannot write {}: {cause}", shown(path)))?;
        if let Some(binary @ (Format::Pprof | Format::Spall | Format::PerfData)) = format
            && destination.is_terminal()
        {
            let (name, path) = (binary.name(), shown(path));
            bail!("will not write binary {name} data to a terminal; redirect {path}, or name a file");
        }
        for earlier in &self.outputs {
            if earlier.destination.is_stdout() && destination.is_stdout() {
                bail!("only one output can go to stdout");
            }
            if earlier.destination.collides_with(&destination) {
                bail!("two outputs go to the same file: {} and {}", shown(&earlier.path), shown(path));
            }
        }
        self.outputs.push(Output { path: path.to_owned(), format, destination });
        Ok(())
    }

    /// Whether an output can keep each sample's time.
    pub fn needs_times(&self) -> bool {
        self.formats().any(Format::has_times)
    }

    fn formats(&self) -> impl Iterator<Item = Format> {
        self.outputs.iter().filter_map(|output| output.format)
    }

    /// How many copies of a profile are made while it is written.
    pub fn profile_copies(&self) -> u64 {
        let copies = self.formats().map(|format| format.profile_copies(&self.style));
        copies.sum::<u64>() + u64::from(self.needs_times())
    }

    /// For what must be on disk while the recording runs. The outputs' own folder comes first, since in a container
    /// the others may be read-only, in memory, or gone after a kill.
    fn scratch_folders(&self) -> Vec<PathBuf> {
        let files =
            self.outputs.iter().filter(|output| matches!(output.destination, Destination::Regular { .. }));
        let own = files.filter_map(|output| Some(Path::new(".").join(output.path.parent()?)));
        own.take(1).chain(self.rescue_folders.iter().cloned()).collect()
    }

    /// `None` if no profile is to be written.
    pub fn checkpoint(&self) -> Option<Checkpoint> {
        self.formats().next().map(|_| Checkpoint::new(&self.scratch_folders(), self.owner))
    }

    /// How a recording that is cut into windows sums them for these outputs. `None` if no profile is to be written.
    pub fn total_plan(&self) -> Option<TotalPlan> {
        self.formats().next()?;
        // A file in memory would count toward the memory limit.
        let spill_file = self.scratch_folders().iter().find_map(|folder| file_on_disk(folder, 0));
        Some(TotalPlan { spill_file, profile_copies: self.profile_copies() })
    }

    /// Refuses, before any output is touched, to write a file that could not be read again.
    pub fn check_limits(&self, profile: &Profile) -> Result<()> {
        for Output { path, format, .. } in &self.outputs {
            let Some(format) = format else { continue };
            format.check_limits(profile, &self.style.fold).with_context(|| {
                let path = path.display();
                format!("{path} would be too large; choose less with --where or --since, or another format")
            })?;
        }
        Ok(())
    }

    /// Tries every output, whatever happens to the others. Results are in the order given, stats last.
    /// The formats that keep times are written from `parts` if there are any, and all else from `profile`.
    pub fn write(&self, profile: &Profile, parts: &[Timeline], stats_json: Option<&str>) -> Vec<Written> {
        let untimed = (parts.is_empty() && self.needs_times()).then(|| Timeline::untimed(profile.clone()));
        let parts = if parts.is_empty() { untimed.as_slice() } else { parts };
        self.write_each(stats_json, |format, out| match format {
            Format::Spall => spall::write(parts, out),
            Format::Firefox => firefox::write(parts, out),
            Format::Chrome => chrome::write(parts, out),
            Format::PerfData => perf_data::write(parts, out),
            _ => format.write_styled(profile, &self.style, out),
        })
    }

    /// The page is written from the base and the new side, and the other formats from their difference.
    pub fn write_comparison(&self, difference: &Profile, sides: [&Profile; 2]) -> Vec<Written> {
        self.write_each(None, |format, out| match format {
            Format::Html => self.style.write_comparison(sides, out),
            _ => format.write_styled(difference, &self.style, out),
        })
    }

    fn write_each(
        &self,
        stats_json: Option<&str>,
        write_as: impl Fn(Format, &mut BufWriter<&mut File>) -> io::Result<()> + Sync,
    ) -> Vec<Written> {
        let fill = |format, file: &mut File| {
            let mut out = BufWriter::with_capacity(256 << 10, file);
            write_as(format, &mut out).and_then(|()| out.flush())
        };
        let write = &|output: &Output| match output.format {
            Some(format) => Some(self.write_one(output, format.endings()[0], &|file| fill(format, file))),
            None => {
                let line = format!("{}\n", stats_json?.trim_end());
                Some(self.write_one(output, ".json", &|file| file.write_all(line.as_bytes())))
            }
        };
        // The user is waiting, so files are written side by side. Streams may share a terminal: they take turns.
        thread::scope(|scope| {
            let threads: Vec<_> = (self.outputs.iter())
                .map(|output| {
                    let is_file = matches!(output.destination, Destination::Regular { .. });
                    is_file.then(|| thread::Builder::new().spawn_scoped(scope, || write(output)).ok())?
                })
                .collect();
            let written = self.outputs.iter().zip(threads).filter_map(|(output, thread)| match thread {
                Some(thread) => thread.join().unwrap_or_else(|panic| panic::resume_unwind(panic)),
                None => write(output),
            });
            written.collect()
        })
    }

    fn write_one(&self, output: &Output, ending: &str, fill: Fill) -> Written {
        let (path, is_stdout) = (output.path.clone(), output.destination.is_stdout());
        match output.destination.write(fill, FIFO_TIMEOUT) {
            Ok(()) if is_stdout => Written::Stdout,
            Ok(()) => Written::Saved(path),
            // The reader has seen all it wants, as `head` does.
            Err(cause) if is_stdout && cause.kind() == io::ErrorKind::BrokenPipe => Written::Stdout,
            Err(cause) if is_refusal(&cause) => Written::Failed { path, cause, rescued: None },
            Err(cause) => Written::Failed { path, cause, rescued: self.rescue(ending, fill) },
        }
    }

    /// Saves what could not be written where it was meant to go, in the first folder that works.
    fn rescue(&self, ending: &str, fill: Fill) -> Option<PathBuf> {
        let name = format!("profile-{:08x}{ending}", fastrand::u32(..));
        let mut paths = self.rescue_folders.iter().filter_map(|it| std::path::absolute(it.join(&name)).ok());
        paths.find(|path| Entry::find(path, self.owner).and_then(|entry| entry.replace(false, fill)).is_ok())
    }
}

fn rescue_folders() -> Vec<PathBuf> {
    let chosen = std::env::var_os("TMPDIR").filter(|folder| !folder.is_empty()).map(PathBuf::from);
    chosen.into_iter().chain(["/tmp", "/var/tmp", "/dev/shm"].map(PathBuf::from)).collect()
}

fn shown(path: &Path) -> String {
    if path == Path::new("-") { "stdout".into() } else { printable(&path.to_string_lossy()).into() }
}
