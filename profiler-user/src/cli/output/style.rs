//! The flags for folding stacks and drawing flame graphs.

use anyhow::{Context, Result};
use clap::Args;
use profiler_profiles::Glob;
use profiler_profiles::formats::{FlameGraphOptions, FoldOptions, Style};

const FOLDING: &str = "Folded text and flame graphs";
const DRAWING: &str = "Flame graphs";

#[derive(Args, Clone, Debug, Default)]
pub struct StyleArguments {
    /// Keep processes apart, as COMM-PID
    #[arg(long, help_heading = FOLDING)]
    include_pid: bool,
    /// Keep threads apart, as COMM-PID/TID
    #[arg(long, help_heading = FOLDING)]
    include_tid: bool,
    /// Give each address without a name a frame of its own
    #[arg(long, help_heading = FOLDING)]
    include_addresses: bool,
    /// Keep apart the places from which a function calls
    #[arg(long, help_heading = FOLDING)]
    include_offsets: bool,
    /// Name frames BINARY`FUNCTION; the default for DTrace input
    #[arg(long, help_heading = FOLDING)]
    include_binaries: bool,
    /// Start stacks at this function, without its callers; repeatable
    #[arg(long, value_name = "GLOB", value_parser = glob, help_heading = FOLDING)]
    skip_after: Vec<String>,
    /// Leave out the _[k] after kernel frames
    #[arg(long, help_heading = FOLDING)]
    no_annotate_kernel: bool,
    /// Put _[j] after frames of generated code
    #[arg(long, help_heading = FOLDING)]
    annotate_jit: bool,
    /// The heading
    #[arg(long, value_name = "TEXT", help_heading = DRAWING)]
    title: Option<String>,
    /// A line below the heading
    #[arg(long, value_name = "TEXT", help_heading = DRAWING)]
    subtitle: Option<String>,
    /// Put the root at the bottom, not at the top
    #[arg(long, help_heading = DRAWING)]
    inverted: bool,
    /// Merge stacks from their leaves, to see who calls the hot functions
    #[arg(long, alias = "reverse", help_heading = DRAWING)]
    reversed: bool,
    /// Leave out boxes under this share of the whole
    #[arg(long, alias = "minwidth", value_name = "PERCENT", value_parser = share, help_heading = DRAWING)]
    min_width: Option<f64>,
    /// A fixed width, in place of the browser's
    #[arg(long, value_name = "PIXELS", value_parser = clap::value_parser!(u32).range(300..=100_000))]
    #[arg(help_heading = DRAWING)]
    width: Option<u32>,
    /// What to call the counts, in place of "samples"
    #[arg(long, alias = "countname", value_name = "TEXT", help_heading = DRAWING)]
    count_name: Option<String>,
}

impl StyleArguments {
    pub fn style(&self) -> Style {
        let mut fold = FoldOptions::default();
        fold.include_pid = self.include_pid;
        fold.include_tid = self.include_tid;
        fold.annotate_kernel = !self.no_annotate_kernel;
        fold.annotate_jit = self.annotate_jit;
        fold.include_addresses = self.include_addresses;
        fold.include_offsets = self.include_offsets;
        fold.include_binaries = self.include_binaries;
        fold.skip_after = self.skip_after.clone();
        let mut flame_graph = FlameGraphOptions::default();
        flame_graph.title = self.title.clone();
        flame_graph.subtitle = self.subtitle.clone();
        flame_graph.inverted = self.inverted;
        flame_graph.reversed = self.reversed;
        flame_graph.min_width = self.min_width;
        flame_graph.width = self.width;
        flame_graph.count_name = self.count_name.clone();
        Style { fold, flame_graph, binary: None }
    }
}

fn glob(text: &str) -> Result<String> {
    Glob::new(text).map(|_| text.into())
}

fn share(text: &str) -> Result<f64> {
    let percent = text.trim_end_matches('%').parse().ok();
    percent.filter(|percent| (0.0..=100.0).contains(percent)).context("expected a percentage from 0 to 100")
}
