//! This build's cost as a share of another build's. A machine's speed drifts, so they take turns.

use std::path::Path;

use anyhow::{Context, Result};

use super::loads::Load;
use super::profiler;
use super::run::{Figures, Runner, Tool};

pub const LOADS: [Load; 5] = [Load::Steady, Load::Churn, Load::Python, Load::Java, Load::Node];

/// Prints the median pair of each load.
pub fn compare(runner: &Runner, other: &Path, loads: &[Load], pairs: usize) -> Result<()> {
    println!(
        "| Load | CPU, warm | The other build's | Share | Memory | The other build's |\n{}|",
        "|---".repeat(6)
    );
    for &load in loads {
        let run = |binary: &Path| runner.under(Tool::Store, binary, load, 99);
        let mut runs =
            (0..pairs).map(|_| Ok([run(&profiler())?, run(other)?])).collect::<Result<Vec<_>>>()?;
        let share = |[ours, other]: &[Figures; 2]| ours.warm_percent / other.warm_percent;
        runs.sort_by(|one, next| share(one).total_cmp(&share(next)));
        let pair @ [ours, other] = runs.get(pairs / 2).context("--pairs must be at least 1")?;
        println!(
            "| {load:?} | {:.3}% | {:.3}% | {:.2} | {:.0} MB | {:.0} MB |",
            ours.warm_percent,
            other.warm_percent,
            share(pair),
            ours.megabytes,
            other.megabytes
        );
    }
    Ok(())
}
