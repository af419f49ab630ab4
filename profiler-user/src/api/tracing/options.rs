//! The options of a run, and their builder.

use std::path::PathBuf;

use profiler_profiles::formats::{FlameGraphOptions, FoldOptions};

/// What to record, and the files to write. Neither perf nor DTrace has to be installed.
///
/// ```no_run
/// let options = profiler::TracingOptions::builder()
///     .frequency(499)
///     .fold_outfile("make.folded")
///     .flamegraph_outfile("make.svg")
///     .build();
/// let status = options.trace_command(std::process::Command::new("make"))?;
/// # Ok::<(), profiler::Error>(())
/// ```
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct TracingOptions {
    /// Samples a second on each CPU; 99 by default.
    pub frequency: u32,
    /// Records time off the CPU too, as `--wall` does.
    pub wall: bool,
    /// Records the memory that each stack makes resident too, as `--memory` does.
    pub memory: bool,
    /// Samples on the perf event of this name in place of the CPU clock, as `--event` does.
    pub event: Option<String>,
    /// Gets the stacks as DTrace's aggregation text.
    pub dtrace_outfile: Option<PathBuf>,
    /// Gets every sample, with its time and thread, as `perf.data`. Only its owner may read it.
    pub perf_raw_outfile: Option<PathBuf>,
    /// Gets the folded stacks.
    pub fold_outfile: Option<PathBuf>,
    /// How stacks are folded, for `fold_outfile` and `flamegraph_outfile`. There is only one sampler, so a field
    /// takes effect if it differs from its default here or in `fold_perf_options`.
    pub fold_dtrace_options: Option<FoldOptions>,
    /// See `fold_dtrace_options`.
    pub fold_perf_options: Option<FoldOptions>,
    /// Gets the flame graph, as SVG.
    pub flamegraph_outfile: Option<PathBuf>,
    /// How the flame graph is drawn.
    pub flamegraph_options: Option<FlameGraphOptions>,
}

impl Default for TracingOptions {
    fn default() -> Self {
        Self {
            frequency: 99,
            wall: false,
            memory: false,
            event: None,
            dtrace_outfile: None,
            perf_raw_outfile: None,
            fold_outfile: None,
            fold_dtrace_options: None,
            fold_perf_options: None,
            flamegraph_outfile: None,
            flamegraph_options: None,
        }
    }
}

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

    /// Sets [`TracingOptions::wall`].
    pub fn wall(self, wall: bool) -> Self {
        Self(TracingOptions { wall, ..self.0 })
    }

    /// Sets [`TracingOptions::memory`].
    pub fn memory(self, memory: bool) -> Self {
        Self(TracingOptions { memory, ..self.0 })
    }

    /// Sets [`TracingOptions::event`].
    pub fn event(self, name: impl Into<String>) -> Self {
        Self(TracingOptions { event: Some(name.into()), ..self.0 })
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
