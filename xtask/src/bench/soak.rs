//! A long run under churn with a store and an exporter, during which the profiler is stopped for a while.

use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;

use super::cost::{Tool, read_stats};
use super::loads::Load;
use super::sink;
use super::usage::{self, Usage};

const WARM_MINUTES: usize = 5;
const HALF_MINUTE: Duration = Duration::from_secs(30);
/// The most that the second half of the warm time may have over the first.
const GROWTH: f64 = 1.1;

#[derive(Args)]
pub struct SoakArgs {
    #[arg(long, default_value_t = 30, value_parser = clap::value_parser!(u16).range(7..))]
    minutes: u16,
}

pub fn soak(args: &SoakArgs) -> Result<()> {
    let (folder, collector) = (tempfile::tempdir_in("/var/tmp")?, sink::start()?);
    let mut running = Load::Churn.start(folder.path())?;
    let child = Tool::Service.start(folder.path(), 99, running.pid(), &collector)?;
    running.release()?;
    let (pid, mut looks) = (child.id() as i32, Vec::new());
    for minute in 1..=args.minutes {
        if minute == 2 {
            usage::signal(pid, libc::SIGSTOP);
        }
        sleep(HALF_MINUTE);
        usage::signal(pid, libc::SIGCONT);
        sleep(HALF_MINUTE);
        let usage = Usage::of(child.id())?;
        let megabytes = (usage.resident_bytes + usage.map_bytes) / f64::from(1 << 20);
        println!("minute {minute}: {megabytes:.1} MB, {} descriptors", usage.descriptors);
        looks.push([megabytes, usage.descriptors as f64]);
    }
    usage::signal(pid, libc::SIGTERM);
    usage::reap(child);

    let stats = read_stats(folder.path())?;
    let count = |key: &str| stats[key].as_u64().unwrap_or(0);
    let [ticks, recorded, lost] = ["ticks", "recorded", "lost"].map(count);
    println!("{ticks} ticks, {recorded} recorded, {lost} lost; {}", stats["collectors"]);
    let parts: u64 = ["recorded", "idle", "out_of_scope", "blocked", "lost"].map(count).iter().sum();
    ensure!(ticks == parts && recorded > 0, "not every tick is accounted for");
    let warm = &looks[WARM_MINUTES..];
    let (earlier, later) = warm.split_at(warm.len() / 2);
    for (column, name) in ["memory", "the number of descriptors"].into_iter().enumerate() {
        let most = |looks: &[[f64; 2]]| looks.iter().map(|look| look[column]).fold(0.0, f64::max);
        ensure!(most(later) <= GROWTH * most(earlier), "{name} has grown");
    }
    Ok(())
}
