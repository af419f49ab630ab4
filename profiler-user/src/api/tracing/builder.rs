//! Sets the options one by one.

use std::path::PathBuf;

use profiler_profiles::formats::{FlameGraphOptions, FoldOptions};

use super::options::TracingOptions;

impl TracingOptions {
    /// Starts from the defaults: 99 Hz, and no file.
    pub fn builder() -> TracingOptionsBuilder {
        TracingOptionsBuilder::default()
    }
}

/// From [`TracingOptions::builder`]. Each method sets the field of its name.
#[derive(Clone, Debug, Default)]
#[must_use]
pub struct TracingOptionsBuilder(TracingOptions);

impl TracingOptionsBuilder {
    /// Sets [`TracingOptions::frequency`].
    pub fn frequency(self, hertz: u32) -> Self {
        Self(TracingOptions { frequency: hertz, ..self.0 })
    }

    /// Sets [`TracingOptions::dtrace_outfile`].
    pub fn dtrace_outfile(self, path: impl Into<PathBuf>) -> Self {
        Self(TracingOptions { dtrace_outfile: Some(path.into()), ..self.0 })
    }

    /// Sets [`TracingOptions::perf_raw_outfile`].
    pub fn perf_raw_outfile(self, path: impl Into<PathBuf>) -> Self {
        Self(TracingOptions { perf_raw_outfile: Some(path.into()), ..self.0 })
    }

    /// Sets [`TracingOptions::fold_outfile`].
    pub fn fold_outfile(self, path: impl Into<PathBuf>) -> Self {
        Self(TracingOptions { fold_outfile: Some(path.into()), ..self.0 })
    }

    /// Sets [`TracingOptions::fold_dtrace_options`].
    pub fn fold_dtrace_options(self, options: FoldOptions) -> Self {
        Self(TracingOptions { fold_dtrace_options: Some(options), ..self.0 })
    }

    /// Sets [`TracingOptions::fold_perf_options`].
    pub fn fold_perf_options(self, options: FoldOptions) -> Self {
        Self(TracingOptions { fold_perf_options: Some(options), ..self.0 })
    }

    /// Sets [`TracingOptions::flamegraph_outfile`].
    pub fn flamegraph_outfile(self, path: impl Into<PathBuf>) -> Self {
        Self(TracingOptions { flamegraph_outfile: Some(path.into()), ..self.0 })
    }

    /// Sets [`TracingOptions::flamegraph_options`].
    pub fn flamegraph_options(self, options: FlameGraphOptions) -> Self {
        Self(TracingOptions { flamegraph_options: Some(options), ..self.0 })
    }

    /// The options. They are checked when a run starts.
    pub fn build(self) -> TracingOptions {
        self.0
    }
}
