//! The formats that can be written, and the way to each writer.

use std::io::{self, BufWriter, Write};

use super::fold::FoldOptions;
use super::svg::FlameGraphOptions;
use super::{dtrace, folded, html, llvm, pprof, svg};
use crate::profile::Profile;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    Pprof,
    Folded,
    Svg,
    Html,
    Dtrace,
    Spall,
    PerfData,
    Firefox,
    Chrome,
    Llvm,
}

/// The choices that the formats leave to the user.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Style {
    pub fold: FoldOptions,
    pub flame_graph: FlameGraphOptions,
    /// The binary that LLVM's sample profile describes; by default, the busiest program.
    pub binary: Option<String>,
}

impl Style {
    /// The page with each side's own time and notes, which a difference lacks.
    pub fn write_comparison(&self, sides: [&Profile; 2], out: &mut impl Write) -> io::Result<()> {
        let [base, new] = sides.map(|side| self.fold.apply(side));
        html::write_comparison(&base, &new, out)
    }
}

impl Format {
    pub const ALL: [Self; 10] = [
        Self::Pprof,
        Self::Folded,
        Self::Svg,
        Self::Html,
        Self::Dtrace,
        Self::Spall,
        Self::PerfData,
        Self::Firefox,
        Self::Chrome,
        Self::Llvm,
    ];

    fn name_and_endings(self) -> (&'static str, &'static [&'static str]) {
        match self {
            Self::Pprof => ("pprof", &[".pb.gz", ".pprof"]),
            Self::Folded => ("folded", &[".folded", ".collapsed"]),
            Self::Svg => ("svg", &[".svg"]),
            Self::Html => ("html", &[".html"]),
            Self::Dtrace => ("dtrace", &[".stacks"]),
            Self::Spall => ("spall", &[".spall"]),
            Self::PerfData => ("perf", &[".data"]),
            Self::Firefox => ("firefox", &[".firefox.json"]),
            Self::Chrome => ("chrome", &[".trace.json"]),
            Self::Llvm => ("llvm", &[".llvm"]),
        }
    }

    pub fn name(self) -> &'static str {
        self.name_and_endings().0
    }

    /// The usual one first.
    pub fn endings(self) -> &'static [&'static str] {
        self.name_and_endings().1
    }

    /// Whether it is written from timelines, by the `write` of its own module, and not by [`Self::write`].
    pub fn has_times(self) -> bool {
        self.has_lanes() || self == Self::PerfData
    }

    /// Whether each input gets lanes of its own, so that inputs with unlike sample types can meet in it.
    pub fn has_lanes(self) -> bool {
        matches!(self, Self::Spall | Self::Firefox | Self::Chrome)
    }

    /// How much more memory writing takes, in copies of the profile.
    pub fn profile_copies(self, style: &Style) -> u64 {
        match self {
            Self::Pprof | Self::Spall | Self::Chrome => 0,
            Self::Firefox | Self::Llvm => 1,
            // It has eight bytes for each frame.
            Self::PerfData => 2,
            _ => style.fold.changes_profile().into(),
        }
    }

    /// Buffers and flushes by itself. The same profile always gives the same bytes.
    pub fn write(self, profile: &Profile, out: &mut impl Write) -> io::Result<()> {
        self.write_styled(profile, &Style::default(), out)
    }

    pub fn write_styled(self, profile: &Profile, style: &Style, out: &mut impl Write) -> io::Result<()> {
        let mut out = BufWriter::with_capacity(256 << 10, out);
        match self {
            Self::Pprof => pprof::write(profile, &mut out),
            Self::Folded => folded::write(&style.fold.apply(profile), &style.fold, &mut out),
            Self::Svg => svg::write(&style.fold.apply(profile), &style.flame_graph, &mut out),
            Self::Html => html::write(&style.fold.apply(profile), &mut out),
            Self::Dtrace => {
                let fold = FoldOptions { include_binaries: false, ..style.fold.clone() };
                dtrace::write(&fold.apply(profile), &mut out)
            }
            Self::Llvm => llvm::write(profile, style.binary.as_deref(), &mut out),
            _ => Err(io::ErrorKind::Unsupported.into()),
        }?;
        out.flush()
    }
}
