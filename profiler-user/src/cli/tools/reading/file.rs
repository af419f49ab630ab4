//! Reads one file of any format.

use std::fs::File;
use std::io::{self, IsTerminal};

use anyhow::{Result, ensure};
use profiler_profiles::Profile;
use profiler_profiles::formats::InputKind;
use profiler_profiles::timeline::{Events, Timeline};
use profiler_support::files::open_regular;

use super::search::Source;
use crate::any_format::AnyFormat;

pub struct Loaded {
    pub kind: InputKind,
    pub profile: Profile,
    /// Untimed unless the reader keeps times.
    pub events: Events,
    /// Before any filter.
    pub is_difference: bool,
    /// How many were taken, before any filter or `--scale`. 0 if the file does not say.
    pub samples: f64,
    /// Whether it had no samples, before any filter.
    pub is_idle: bool,
}

impl Loaded {
    /// A pipe may never end, so it is read only where the user has named it.
    pub(super) fn read(reader: &AnyFormat, source: &Source, may_be_pipe: bool) -> Result<Self> {
        let file = if source.is_stdin() {
            ensure!(!io::stdin().is_terminal(), "it is a terminal; pipe a profile in, or name a file");
            None
        } else if may_be_pipe {
            Some(File::open(&source.path)?)
        } else {
            Some(open_regular(&source.path)?)
        };
        let mut warnings = Vec::new();
        let (kind, Timeline { profile, events }) = reader.read(file.as_ref(), &mut warnings)?;
        warnings.iter().for_each(|warning| log::warn!("{}: {warning}", source.name()));
        let (is_difference, is_idle) = (profile.is_difference(), profile.samples.is_empty());
        Ok(Self { kind, is_difference, is_idle, profile, events, samples: 0.0 })
    }
}
