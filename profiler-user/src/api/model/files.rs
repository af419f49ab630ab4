//! Reading and writing the public profile.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use profiler_capture::perf_data;
use profiler_profiles as inner;
use profiler_profiles::formats::{self, FlameGraphOptions, FoldOptions, Style, read_pprof, spall};
use profiler_profiles::timeline::Timeline;

use super::profile::Profile;
use crate::any_format::AnyFormat;
use crate::api::Error;

/// A format to write.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub enum Format {
    /// pprof, gzipped.
    Pprof,
    /// Folded stacks.
    Folded(FoldOptions),
    /// A flame graph in SVG.
    FlameGraph(FoldOptions, FlameGraphOptions),
    /// DTrace's aggregation text.
    Dtrace,
    /// A Spall timeline, with the samples end to end.
    Spall,
    /// `perf.data`, with the samples end to end.
    PerfData,
}

impl Profile {
    /// One sample type of a pprof profile, gzipped or not. Samples whose value in it is 0 are left out.
    pub fn from_pprof(bytes: &[u8], sample_index: usize) -> Result<Self, Error> {
        let source = read_pprof(bytes).map_err(unreadable)?;
        if sample_index >= source.metadata.sample_types.len() {
            let types = source.metadata.type_names();
            return Err(Error::invalid(format!("there is no sample index {sample_index} among {types}")));
        }
        Self::of_column(&source, sample_index)
    }

    /// One for each sample type of a pprof profile, at its index, even if it has no samples.
    pub fn all_from_pprof(bytes: &[u8]) -> Result<Vec<Self>, Error> {
        Self::all_columns(&read_pprof(bytes).map_err(unreadable)?)
    }

    /// One for each sample type of a file in any format that the `profiler` command reads, told by its content.
    /// The last is the one that viewers show. Warnings go to the `log` crate.
    pub fn read(path: impl AsRef<Path>) -> Result<Vec<Self>, Error> {
        let path = path.as_ref();
        if path.is_dir() {
            return Err(Error::at(path)(io::ErrorKind::IsADirectory.into()));
        }
        let (file, mut warnings) = (File::open(path).map_err(Error::at(path))?, Vec::new());
        let read = AnyFormat::default().read(Some(&file), &mut warnings);
        let (_, timeline) = read.map_err(|cause| unreadable(cause.context(path.display().to_string())))?;
        warnings.iter().for_each(|warning| log::warn!("{warning}"));
        Self::all_columns(&timeline.profile)
    }

    /// Writes the values, not the diff values. It buffers and flushes by itself.
    pub fn write(&self, format: &Format, mut out: impl Write) -> Result<(), Error> {
        match format {
            Format::Folded(fold) => check_style(fold, &FlameGraphOptions::default())?,
            Format::FlameGraph(fold, graph) => check_style(fold, graph)?,
            _ => {}
        }
        // Text formats and perf.data count samples, whatever they weigh.
        let mut profile = self.inner.clone();
        if *format != Format::Pprof {
            profile.weigh_by_time();
        }
        write(&Timeline::untimed(profile), format, &mut out).map_err(Error::io)
    }

    fn all_columns(source: &inner::Profile) -> Result<Vec<Self>, Error> {
        (0..source.metadata.sample_types.len()).map(|column| Self::of_column(source, column)).collect()
    }
}

/// The writers would pass over what this refuses.
pub fn check_style(fold: &FoldOptions, graph: &FlameGraphOptions) -> Result<(), Error> {
    for pattern in &fold.skip_after {
        inner::Glob::new(pattern).map_err(|cause| Error::invalid(format!("skip_after: {cause}")))?;
    }
    match graph.min_width.filter(|percent| !(0.0..=100.0).contains(percent)) {
        Some(percent) => Err(Error::invalid(format!("min_width must be from 0 to 100, not {percent}"))),
        None => Ok(()),
    }
}

pub fn write(timeline: &Timeline, format: &Format, out: &mut impl Write) -> io::Result<()> {
    let parts = std::slice::from_ref(timeline);
    let (format, fold, flame_graph) = match format.clone() {
        Format::Pprof => (formats::Format::Pprof, None, None),
        Format::Folded(fold) => (formats::Format::Folded, Some(fold), None),
        Format::FlameGraph(fold, graph) => (formats::Format::Svg, Some(fold), Some(graph)),
        Format::Dtrace => (formats::Format::Dtrace, None, None),
        Format::Spall => {
            let mut out = io::BufWriter::new(out);
            return spall::write(parts, &mut out).and_then(|()| out.flush());
        }
        Format::PerfData => return perf_data::write(parts, out),
    };
    let style =
        Style { fold: fold.unwrap_or_default(), flame_graph: flame_graph.unwrap_or_default(), binary: None };
    format.write_styled(&timeline.to_profile(), &style, out)
}

fn unreadable(cause: anyhow::Error) -> Error {
    Error::InvalidProfile(format!("{cause:#}"))
}
