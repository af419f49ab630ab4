//! Writing to stderr on a thread of its own, so that a reader that has stopped cannot stop the profiler.

use std::io::{Write, stderr};
use std::sync::{Condvar, Mutex, OnceLock, PoisonError};
use std::thread;
use std::time::{Duration, Instant};

use profiler_support::sync::lock;

/// Past this, messages are counted and left out.
const MAX_QUEUED_BYTES: usize = 1 << 20;

static QUEUE: Mutex<Queue> = Mutex::new(Queue { text: String::new(), left_out: 0, writing_since: None });
static CHANGED: Condvar = Condvar::new();

struct Queue {
    text: String,
    left_out: u64,
    writing_since: Option<Instant>,
}

/// Returns at once.
pub fn write(text: &str) {
    static HAS_THREAD: OnceLock<bool> = OnceLock::new();
    let start = || thread::Builder::new().name("stderr".into()).spawn(write_queued).is_ok();
    if !HAS_THREAD.get_or_init(start) {
        // Nothing that needs threads can run either, and the user must learn why.
        stderr().write_all(text.as_bytes()).ok();
        return;
    }
    let mut queue = lock(&QUEUE);
    if queue.text.len() < MAX_QUEUED_BYTES {
        queue.text += text;
    } else {
        queue.left_out += 1;
    }
    CHANGED.notify_all();
}

/// Waits until all is written, but no longer than `timeout`.
pub fn flush(timeout: Duration) {
    let is_pending = |queue: &mut Queue| !queue.text.is_empty() || queue.writing_since.is_some();
    drop(CHANGED.wait_timeout_while(lock(&QUEUE), timeout, is_pending));
}

/// Whether one write has been going on for longer than this.
pub fn is_stuck_for(time: Duration) -> bool {
    lock(&QUEUE).writing_since.is_some_and(|since| since.elapsed() > time)
}

fn write_queued() {
    loop {
        let queue = CHANGED.wait_while(lock(&QUEUE), |queue| queue.text.is_empty());
        let mut queue = queue.unwrap_or_else(PoisonError::into_inner);
        let (mut text, left_out) = (std::mem::take(&mut queue.text), std::mem::take(&mut queue.left_out));
        queue.writing_since = Some(Instant::now());
        drop(queue);
        if left_out > 0 {
            text += &format!("warning: {left_out} messages were left out, since stderr was not being read\n");
        }
        // A closed stderr must not cost the profile.
        stderr().write_all(text.as_bytes()).ok();
        lock(&QUEUE).writing_since = None;
        CHANGED.notify_all();
    }
}
