//! Waiting for something that gives no signal of its own.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// It only ends a test that would otherwise hang, so it is far more than any wait takes, even that for a pod under emulation.
const DEADLINE: Duration = Duration::from_secs(600);

#[track_caller]
pub fn wait_until(what: &str, is_so: impl Fn() -> bool) {
    let began = Instant::now();
    while !is_so() {
        assert!(began.elapsed() < DEADLINE, "it never came to be that {what}");
        sleep(Duration::from_millis(100));
    }
}
