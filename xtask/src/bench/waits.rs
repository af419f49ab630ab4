//! What `--wall` costs, beside a recording of CPU time alone.

use std::io::{BufRead, BufReader};
use std::path::Path;
use std::process::{Child, Command, Stdio};
use std::thread::{available_parallelism, sleep};
use std::time::Duration;

use anyhow::{Context, Result};
use clap::Args;

use super::loads::{Running, shell};
use super::profiler;
use super::usage::{self, Usage};
use crate::command::Run;

const BUILD: &str =
    "chmod 777 .; gcc -O2 $SRC/round_trips.c -o round_trips; gcc -O2 $SRC/waits.c -o waits -pthread";

const PGBENCH: &str = r#"exec setpriv --reuid postgres --regid postgres --clear-groups bash -ec '
    PATH=$(echo /usr/lib/postgresql/*/bin | cut -d" " -f1):$PATH
    export PGHOST=$(mktemp -d -p $PWD)
    cd $PGHOST; exec > log 2>&1
    initdb --no-sync -A trust data
    postgres -D data -c listen_addresses= -c fsync=off -k $PGHOST &
    until pg_isready; do sleep 0.1; done
    pgbench -i -s 5 postgres; pgbench -c 8 -j 2 -T 9999 postgres'"#;

const SLEEPERS: &str = "sleep 9999 | ./waits $(yes idler | head -n 10000) > /dev/null";

#[derive(Args)]
pub struct WaitsArgs {
    /// Runs of the two threads that wake each other, each with and without the profiler.
    #[arg(long, default_value_t = 9)]
    pairs: usize,
    /// Seconds to measure each other load for, after 15 to warm up.
    #[arg(long, default_value_t = 20)]
    seconds: u64,
}

pub fn waits(args: &WaitsArgs) -> Result<()> {
    let folder = tempfile::tempdir_in("/var/tmp")?;
    let folder = folder.path();
    shell(folder, BUILD).run()?;
    // This comes first, since timing the BPF programs slows them down.
    let mut pairs = (0..args.pairs).map(|_| round_trips(folder)).collect::<Result<Vec<_>>>()?;
    pairs.sort_by(|one, other| (one[1] / one[0]).total_cmp(&(other[1] / other[0])));
    let [alone, profiled] = *pairs.get(pairs.len() / 2).context("--pairs must be at least 1")?;
    let loss = 100.0 * (1.0 - profiled / alone);
    println!(
        "Two threads on one CPU: {loss:.1}% fewer round trips, {profiled} for {alone} in the median pair.\n"
    );

    let _timing = usage::time_bpf_programs()?;
    println!("| Load | Flag | Of one core | Of the machine | In BPF | Memory |\n{}|", "|---".repeat(6));
    for (name, script) in [("PostgreSQL under `pgbench`", PGBENCH), ("10,000 sleeping threads", SLEEPERS)] {
        let mut running = Running::start(folder, script)?;
        running.release()?;
        sleep(Duration::from_secs(5));
        for flags in [&[][..], &["--wall"]] {
            println!(
                "| {name} | {} | {} |",
                flags.join(" "),
                cost(folder, flags, running.pid(), args.seconds)?
            );
        }
    }
    Ok(())
}

/// Without the profiler, and with it.
fn round_trips(folder: &Path) -> Result<[f64; 2]> {
    let run = || Ok::<_, anyhow::Error>(shell(folder, "taskset 1 ./round_trips").read()?.parse()?);
    let alone = run()?;
    let recording = start(folder, &["--wall", "-o", "out.folded"])?;
    let profiled = run()?;
    stop(recording);
    Ok([alone, profiled])
}

fn cost(folder: &Path, flags: &[&str], pid: u32, seconds: u64) -> Result<String> {
    shell(folder, "rm -rf store").run()?;
    let recording = start(folder, &[flags, &["--store", "store", "--pid", &pid.to_string()]].concat())?;
    // The first window names the threads that were asleep already, and ends within 10 s.
    sleep(Duration::from_secs(15));
    let before = Usage::of(recording.id())?;
    sleep(Duration::from_secs(seconds));
    let after = Usage::of(recording.id())?;
    let megabytes = (stop(recording) + after.other_bytes) / f64::from(1 << 20);
    let used = after.seconds() - before.seconds();
    let (of_core, in_bpf) =
        (100.0 * used / seconds as f64, 100.0 * (after.bpf_seconds - before.bpf_seconds) / used);
    let of_machine = of_core / available_parallelism()?.get() as f64;
    Ok(format!("{of_core:.2}% | {of_machine:.2}% | {in_bpf:.0}% | {megabytes:.0} MB"))
}

/// Returns once it is sampling.
fn start(folder: &Path, flags: &[&str]) -> Result<Child> {
    let mut child =
        Command::new(profiler()).args(flags).current_dir(folder).stderr(Stdio::piped()).start()?;
    let mut lines = BufReader::new(child.stderr.as_mut().context("no stderr")?).lines().map_while(Result::ok);
    lines.find(|line| line.starts_with("Profiling")).context("the profiler did not start")?;
    Ok(child)
}

/// Returns its most resident bytes.
fn stop(recording: Child) -> f64 {
    usage::signal(recording.id() as i32, libc::SIGINT);
    usage::reap(recording).1
}
