//! A long run with everything on, while processes of every runtime come and go. During it, the profiler is stopped for a while.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use clap::Args;

use super::loads::Running;
use super::run::read_stats;
use super::usage::{self, Usage};
use super::{profiler, sink};
use crate::command::{Run, at_root};

const CHURN: &str = r#"export DOTNET_SYSTEM_GLOBALIZATION_INVARIANT=1
    busy() { timeout 0.5 "$@" || true; sleep 0.5; }
    while :; do
        busy gcc -O2 $SRC/branching.c -o app
        busy gofmt -l "$(go env GOROOT)/src/"
        busy /usr/bin/python3 $SRC/busy.py
        busy javac -d . $SRC/Busy.java
        busy node $SRC/busy.js
        busy ruby -e 'loop { (1..9999).map { |n| n.to_s }.sort }'
        busy php -r 'while (1) { $a = array_map(fn($n) => "$n", range(1, 9999)); sort($a); }'
        busy perl -e 'while (1) { @a = sort map { rand } 1..9999 }'
        busy "$DOTNET/dotnet" "$DOTNET"/sdk/*/Roslyn/bincore/csc.dll $SRC/Shop.cs
    done > /dev/null 2>&1"#;

const WARM_MINUTES: usize = 10;
const HALF_MINUTE: Duration = Duration::from_secs(30);
/// The most that the second half of the warm time may have over the first.
const GROWTH: f64 = 1.1;

#[derive(Args)]
pub struct SoakArgs {
    #[arg(long, default_value_t = 60, value_parser = clap::value_parser!(u16).range(12..))]
    minutes: u16,
}

pub fn soak(args: &SoakArgs) -> Result<()> {
    let (folder, collector) = (tempfile::tempdir_in("/var/tmp")?, sink::start()?);
    let sdk = at_root("scripts/fetch").args(["dotnet-sdk", "10"]).read()?;
    let mut running = Running::start(folder.path(), &format!("DOTNET='{sdk}/lib/dotnet'; {CHURN}"))?;
    let child = Command::new(profiler())
        .args(["--wall", "--memory", "--store", "store", "--otlp", &collector, "--stats", "stats.json"])
        .args(["--pid", &running.pid().to_string()])
        .current_dir(&folder)
        .start()?;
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
        let megabytes = (usage.resident_bytes + usage.other_bytes) / f64::from(1 << 20);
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
