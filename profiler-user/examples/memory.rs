//! Profiles its own memory as well as its CPU time, and writes `memory.pb.gz`. It needs root.

use std::error::Error;
use std::time::Duration;

use profiler::Cpu;

#[inline(never)]
fn remember_requests() {
    let mut requests = Vec::new();
    loop {
        requests.push(vec![1u8; 256 << 10]);
        std::thread::sleep(Duration::from_millis(20));
    }
}

fn main() -> Result<(), Box<dyn Error>> {
    std::thread::spawn(remember_requests);
    let pprof = Cpu::default().with_memory().capture(Duration::from_secs(1))?;
    Ok(std::fs::write("memory.pb.gz", pprof)?)
}
