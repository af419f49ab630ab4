//! The options of a run.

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
