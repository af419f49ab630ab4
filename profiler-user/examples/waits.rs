//! Profiles its own waits as well as its CPU time, and writes `waits.pb.gz`. It needs root.

use std::error::Error;
use std::time::Duration;

use profiler::Cpu;

#[inline(never)]
fn poll_for_news() {
    loop {
        std::thread::sleep(Duration::from_millis(10));
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    std::thread::spawn(poll_for_news);
    let pprof = Cpu::default().with_wall_time().capture(Duration::from_secs(1))?;
    Ok(std::fs::write("waits.pb.gz", pprof)?)
}
