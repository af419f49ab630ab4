//! Profiles itself, and prints where the time went: `cpu [OUT.pb.gz [PATTERN]...]`.

use std::collections::BTreeMap;
use std::error::Error;
use std::hint::black_box;
use std::time::Duration;

use profiler::{Cpu, Profile};

#[inline(never)]
fn fibonacci(n: u64) -> u64 {
    if n < 2 { n } else { black_box(fibonacci(n - 1)) + black_box(fibonacci(n - 2)) }
}

#[inline(never)]
fn work() {
    loop {
        black_box(fibonacci(black_box(20)));
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let (path, blocklist) =
        arguments.split_first().map_or(("cpu.pb.gz", &[][..]), |(path, rest)| (path, rest));
    std::thread::spawn(work);

    let pprof = match Cpu::new(499, blocklist).capture(Duration::from_secs(1)) {
        Err(profiler::Error::MissingPrivileges(missing)) => return Err(format!("missing {missing:?}").into()),
        other => other?,
    };
    std::fs::write(path, &pprof)?;

    let mut by_leaf = BTreeMap::<_, i64>::new();
    let profile = Profile::from_pprof(&pprof, 0)?;
    for sample in profile.samples() {
        *by_leaf.entry(sample.frames().next().unwrap_or_default().function).or_default() += sample.value();
    }
    by_leaf.iter().for_each(|(function, samples)| println!("{samples:6} {function}"));
    Ok(())
}
