//! Each tool on each load, in one run.

use std::path::PathBuf;
use std::time::Duration;

use anyhow::Result;
use clap::{Args, ValueEnum};

use super::loads::Load;
use super::run::{Figures, Runner, Tool};
use super::{against, profiler, sink, usage};

#[derive(Args)]
pub struct CostArgs {
    /// By default, all.
    #[arg(long, value_delimiter = ',')]
    load: Vec<Load>,
    /// By default, all.
    #[arg(long, value_delimiter = ',')]
    tool: Vec<Tool>,
    #[arg(long, value_delimiter = ',', default_value = "19,99,999")]
    hertz: Vec<u32>,
    /// Seconds to measure for, after half as many to warm up.
    #[arg(long, default_value_t = 20)]
    seconds: u64,
    /// Another build of the profiler. The two take turns, with a store at 99 Hz, and no other tool is run.
    #[arg(long, value_name = "BINARY", conflicts_with_all = ["tool", "hertz"])]
    against: Option<PathBuf>,
    /// How many turns each of the two gets on each load.
    #[arg(long, default_value_t = 3, requires = "against")]
    pairs: usize,
}

pub fn compare(args: &CostArgs) -> Result<()> {
    let _timing = usage::time_bpf_programs()?;
    let (folder, collector) = (tempfile::tempdir_in("/var/tmp")?, sink::start()?);
    Load::prepare(folder.path())?;
    let run = Runner { folder: folder.path(), collector, span: Duration::from_secs(args.seconds) };
    if let Some(other) = &args.against {
        let loads = if args.load.is_empty() { &against::LOADS[..] } else { &args.load };
        return against::compare(&run, &std::path::absolute(other)?, loads, args.pairs);
    }
    println!(
        "| Load | Hz | Tool | CPU, warm | CPU, whole run | Memory | In BPF, a tick | Whole stacks | Lost | Work |"
    );
    println!("{}|", "|---".repeat(10));
    for &load in or_all(&args.load) {
        let alone = run.alone(load)?;
        for &hertz in &args.hertz {
            for &tool in or_all(&args.tool) {
                let figures = row(&run.under(tool, &profiler(), load, hertz)?, alone);
                println!("| {load:?} | {hertz} | {tool:?} | {figures} |");
            }
        }
    }
    Ok(())
}

fn or_all<T: ValueEnum>(chosen: &[T]) -> &[T] {
    if chosen.is_empty() { T::value_variants() } else { chosen }
}

fn row(figures: &Figures, work_alone: u64) -> String {
    // Fewer units than this say nothing.
    let work_share = (work_alone >= 100).then(|| figures.work as f64 / work_alone as f64);
    let shown = |text: Option<String>| text.unwrap_or("–".into());
    let cells = [
        format!("{:.3}%", figures.warm_percent),
        format!("{:.2}%", figures.whole_percent),
        format!("{:.0} MB", figures.megabytes),
        shown(figures.tick_seconds.map(|seconds| format!("{:.1} µs", 1e6 * seconds))),
        shown(figures.whole_share.map(|share| format!("{:.1}%", 100.0 * share))),
        shown(figures.lost.map(|lost| lost.to_string())),
        shown(work_share.map(|share| format!("{:+.1}%", 100.0 * (share - 1.0)))),
    ];
    cells.join(" | ")
}
