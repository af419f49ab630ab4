//! The threads of a recording.

use std::time::Duration;
use std::{io, thread};

use profiler_support::worker;

/// The names of all that it starts.
pub const OWN_THREADS: [&str; 5] =
    ["profiler-counts", "profiler-drain", "profiler-name", "profiler-open", "profiler-stacks"];

/// How long the end waits for threads that show no progress, as on a file system that hangs. Once one has died, the
/// others may be waiting for it.
pub fn stall_limit() -> Duration {
    Duration::from_secs(if worker::dead().is_empty() { 30 } else { 2 })
}

/// An urgent thread must get to a short-lived process before it is gone, even on a busy machine.
pub fn spawn(name: &str, is_urgent: bool, work: impl FnOnce() + Send + 'static) -> io::Result<()> {
    const NICE: i32 = -15;
    worker::spawn(thread::Builder::new().name(name.into()), move || {
        if is_urgent {
            // Without CAP_SYS_NICE it runs like any other.
            rustix::process::setpriority_process(Some(rustix::thread::gettid()), NICE).ok();
        }
        work();
    })?;
    Ok(())
}
