//! Whether one core keeps up with the ticks of a large machine. This one's CPUs make as many, by ticking faster.

use std::process::Command;
use std::thread::{available_parallelism, sleep};
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;

use super::loads::Load;
use super::run::{Tool, read_stats};
use super::usage::{self, Usage};
use super::{profiler, sink};
use crate::command::Run;

#[derive(Args)]
pub struct FeedArgs {
    /// How many CPUs at 99 Hz to stand for.
    #[arg(long, default_value_t = 256)]
    cpus: u32,
    #[arg(long, default_value_t = 30)]
    seconds: u64,
}

pub fn feed(args: &FeedArgs) -> Result<()> {
    let (folder, collector) = (tempfile::tempdir_in("/var/tmp")?, sink::start()?);
    Load::prepare(folder.path())?;
    let hertz = (99 * args.cpus).div_ceil(available_parallelism()?.get() as u32);
    println!("| Load | Ticks a second | Of one core | Memory | Lost |\n{}|", "|---".repeat(5));
    let mut all_lost = 0;
    for load in [Load::Steady, Load::NewStacks, Load::Churn] {
        let mut running = load.start(folder.path())?;
        let child = Tool::Service.start(&profiler(), folder.path(), hertz, running.pid(), &collector)?;
        Command::new("taskset").args(["--all-tasks", "--pid", "1", &child.id().to_string()]).read()?;
        running.release()?;
        let before = Usage::of(child.id())?;
        sleep(Duration::from_secs(args.seconds));
        let after = Usage::of(child.id())?;
        usage::signal(child.id() as i32, libc::SIGINT);
        drop(running);
        let (_, peak_bytes) = usage::reap(child);
        let stats = read_stats(folder.path())?;
        let count = |key: &str| stats[key].as_u64().unwrap_or(0);
        println!(
            "| {load:?} | {} | {:.0}% | {:.0} MB | {} |",
            1_000_000_000 * count("ticks") / count("duration_ns").max(1),
            100.0 * (after.process_seconds - before.process_seconds) / args.seconds as f64,
            (peak_bytes + after.other_bytes) / f64::from(1 << 20),
            count("lost"),
        );
        all_lost += count("lost");
    }
    ensure!(all_lost == 0, "the profiler fell behind");
    Ok(())
}
