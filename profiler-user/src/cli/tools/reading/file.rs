//! Reads one file of any format.

use std::fs::File;
use std::io::{self, ErrorKind, IsTerminal, Read, Seek};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use profiler_capture::replay;
use profiler_code::binary::DebugFinder;
use profiler_profiles::Profile;
use profiler_profiles::formats::{Input, InputKind, MAX_TEXT_FILE_BYTES, spall};
use profiler_profiles::timeline::{Events, Timeline};
use profiler_service::store::{ALL_TIME, open_regular};

use super::{Reader, Source};

pub struct Loaded {
    pub kind: InputKind,
    pub profile: Profile,
    /// Untimed unless the reader keeps times.
    pub events: Events,
    /// Before any filter.
    pub is_difference: bool,
    /// How many were taken, before any filter or `--scale`. 0 if the file does not say.
    pub samples: f64,
}

impl Loaded {
    fn new(kind: InputKind, profile: Profile, events: Events) -> Self {
        Self { kind, is_difference: profile.is_difference(), profile, events, samples: 0.0 }
    }
}

impl Reader {
    /// With every flag applied, but for what `select` does. `None` if the profile is from another time, or is
    /// a window that is gone or damaged.
    pub fn load(&self, source: &Source) -> Result<Option<Loaded>> {
        match self.read(source, !source.is_window) {
            Err(cause) if source.is_window => {
                if cause.downcast_ref::<io::Error>().is_none_or(|cause| cause.kind() != ErrorKind::NotFound) {
                    log::warn!("passed over the window {}: {cause:#}", source.name());
                }
                Ok(None)
            }
            read => self.shape(source, read.with_context(|| format!("cannot read {}", source.name()))?),
        }
    }

    /// The same for a file that was found earlier, whose damage is the caller's to report.
    pub fn load_found(&self, path: &Path) -> Result<Option<Loaded>> {
        let source = Source { path: path.into(), is_window: false, argument: 0 };
        self.shape(&source, self.read(&source, false)?)
    }

    /// A pipe may never end, so it is read only where the user has named it.
    fn read(&self, source: &Source, may_be_pipe: bool) -> Result<Loaded> {
        let file = match may_be_pipe {
            _ if source.is_stdin() => None,
            true => Some(File::open(&source.path)?),
            false => Some(open_regular(&source.path)?),
        };
        let input = match &file {
            Some(file) => Input::open(file)?,
            None => {
                ensure!(!io::stdin().is_terminal(), "it is a terminal; pipe a profile in, or name a file");
                Input::open(io::stdin())?
            }
        };
        let (kind, mut warnings) = (input.kind, Vec::new());
        let status = file.as_ref().and_then(|file| file.metadata().ok()).filter(|status| status.is_file());
        let timeline = match (kind, &file) {
            (InputKind::Spall, _) => spall::read(input.into_bytes()?, self.keeps_times)?,
            (InputKind::PerfData, Some(file)) if status.is_some() && !input.is_gzipped => {
                self.read_perf_data(file)?
            }
            (InputKind::PerfData, _) => self.read_perf_data(&set_aside(input.into_bytes()?)?)?,
            _ => {
                let is_small = status.is_none_or(|status| status.len() <= MAX_TEXT_FILE_BYTES);
                ensure!(is_small, "it is over the limit of {} GiB", MAX_TEXT_FILE_BYTES >> 30);
                let profile = input.read(&self.options, &mut warnings)?;
                warnings.iter().for_each(|warning| log::warn!("{}: {warning}", source.name()));
                return Ok(Loaded::new(kind, profile, Events::Untimed));
            }
        };
        if self.keeps_times {
            return Ok(Loaded::new(kind, timeline.profile, timeline.events));
        }
        let mut profile = timeline.into_profile();
        profile.scale(self.options.scale).map(|()| Loaded::new(kind, profile, Events::Untimed))
    }

    fn read_perf_data(&self, mut file: &File) -> Result<Timeline> {
        file.rewind()?;
        replay::read(file, &DebugFinder::new(self.arguments.debug_dir.clone(), None), self.keeps_times)
    }

    fn shape(&self, source: &Source, mut loaded: Loaded) -> Result<Option<Loaded>> {
        let profile = &mut loaded.profile;
        loaded.samples = profile.sample_count().unwrap_or(0) as f64 / self.options.scale;
        let (start, length) = (profile.metadata.start_ns, profile.metadata.duration_ns.max(1));
        if self.range != ALL_TIME && start == 0 {
            log::warn!(
                "{} does not say when it was taken, so --since and --until do not apply",
                source.name()
            );
        } else if self.range != ALL_TIME
            && (start >= self.range.end || start.saturating_add(length) <= self.range.start)
        {
            return Ok(None);
        }
        if self.needs_processes && matches!(loaded.kind, InputKind::Folded | InputKind::Dtrace) {
            profile.take_roots_as_processes();
        }
        self.filter(profile);
        // Other types are chosen early, so that profiles which share only that one can be summed.
        let name = self.arguments.sample_type.as_deref().and_then(|name| name.split('/').next());
        if name.is_some_and(|name| !["samples", "cpu"].contains(&name)) {
            self.select(profile).with_context(|| format!("cannot use {}", source.name()))?;
        }
        let mut seen = self.seen();
        if !seen.kinds.contains(&loaded.kind) {
            seen.kinds.push(loaded.kind);
        }
        Ok(Some(loaded))
    }
}

/// Copies a stream to a file without a name, in which a reader can seek.
fn set_aside(source: impl Read) -> Result<File> {
    let mut file = tempfile::tempfile().context("cannot make a temporary file for it")?;
    let length = io::copy(&mut source.take(MAX_TEXT_FILE_BYTES + 1), &mut file)?;
    ensure!(
        length <= MAX_TEXT_FILE_BYTES,
        "it is over the limit of {} GiB for a stream",
        MAX_TEXT_FILE_BYTES >> 30
    );
    Ok(file)
}
