//! Reads a profile in any format, for the library and the command line alike.

use std::fs::File;
use std::io::{self, Read, Seek};
use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use profiler_capture::perf_data;
use profiler_code::binary::DebugFinder;
use profiler_profiles::formats::{Input, InputKind, MAX_TEXT_FILE_BYTES, ReadOptions, spall};
use profiler_profiles::timeline::Timeline;

#[derive(Default)]
pub struct AnyFormat {
    pub options: ReadOptions,
    /// More folders with debug files, for `perf.data`.
    pub debug_dirs: Vec<PathBuf>,
    /// Whether Spall and `perf.data` keep their events. Their values are then not scaled.
    pub keeps_times: bool,
}

impl AnyFormat {
    /// Without a file it reads stdin.
    pub fn read(&self, file: Option<&File>, warnings: &mut Vec<String>) -> Result<(InputKind, Timeline)> {
        let input = match file {
            Some(file) => Input::open(file)?,
            None => Input::open(io::stdin())?,
        };
        let kind = input.kind;
        let status = file.and_then(|file| file.metadata().ok()).filter(|status| status.is_file());
        let timeline = match (kind, file) {
            (InputKind::Spall, _) => spall::read(input.into_bytes()?, self.keeps_times)?,
            (InputKind::PerfData, Some(file)) if status.is_some() && !input.is_gzipped => {
                self.read_perf_data(file)?
            }
            (InputKind::PerfData, _) => self.read_perf_data(&seekable_copy(input.into_bytes()?)?)?,
            _ => {
                let is_small = status.is_none_or(|status| status.len() <= MAX_TEXT_FILE_BYTES);
                ensure!(is_small, "it is over the limit of {} GiB", MAX_TEXT_FILE_BYTES >> 30);
                return Ok((kind, Timeline::untimed(input.read(&self.options, warnings)?)));
            }
        };
        if self.keeps_times {
            return Ok((kind, timeline));
        }
        let mut profile = timeline.into_profile();
        profile.scale(self.options.scale)?;
        Ok((kind, Timeline::untimed(profile)))
    }

    fn read_perf_data(&self, mut file: &File) -> Result<Timeline> {
        file.rewind()?;
        perf_data::read(file, DebugFinder::new(self.debug_dirs.clone(), None).into(), self.keeps_times)
    }
}

/// Copies a stream to a file without a name, in which a reader can seek.
fn seekable_copy(source: impl Read) -> Result<File> {
    let mut file = tempfile::tempfile().context("cannot make a temporary file for it")?;
    let (limit, limit_gib) = (MAX_TEXT_FILE_BYTES, MAX_TEXT_FILE_BYTES >> 30);
    let length = io::copy(&mut source.take(limit + 1), &mut file)?;
    ensure!(length <= limit, "it is over the limit of {limit_gib} GiB for a stream");
    Ok(file)
}
