//! The waits at the end of a recording. A long one says what it is for, and Ctrl-C cuts it short.

use std::collections::BTreeSet;
use std::process::Child;
use std::thread::JoinHandle;
use std::time::{Duration, Instant};
use std::{io, thread};

use anyhow::Result;
use profiler_capture::record::Stopped;
use profiler_code::binary::DebugFinder;
use rustix::process::{Pid, Signal, kill_process};
use tokio::time::timeout;

use super::signals::Signals;
use super::summary::count;
use super::watch::{End, ProcessEnd};
use super::{child, fetch, terminal};

/// How long a wait may block before it looks for a signal.
pub const POLL_INTERVAL: Duration = Duration::from_millis(50);
/// How long the end of a recording waits for debuginfod.
const FETCH_LIMIT: Duration = Duration::from_secs(10);
/// A service that is told to stop is killed soon after, so its last window waits no longer for names.
const HURRY: Duration = Duration::from_secs(3);
/// How long a COMMAND gets to end by itself before it is killed.
const GRACE: Duration = Duration::from_secs(5);
/// A task may name frames, and the DWARF parser recurses.
const TASK_STACK_BYTES: usize = 16 << 20;

/// Returns its exit status, or 0 if it was ended only because the time was up.
pub async fn end_command(
    child: &mut Child,
    child_end: &ProcessEnd,
    end: End,
    signals: &mut Signals,
) -> Result<u8> {
    let steps = match end {
        End::Targets => Vec::new(),
        End::Duration => vec![(Duration::ZERO, Signal::TERM), (GRACE, Signal::KILL)],
        // A terminal's Ctrl-C has reached the command as well, and a second one may cut its clean-up short.
        End::Signal(Signal::INT) if terminal::is_in_foreground() => {
            vec![(GRACE, Signal::TERM), (GRACE, Signal::KILL)]
        }
        End::Signal(signal) => {
            vec![(Duration::ZERO, signal), (GRACE / 5, Signal::TERM), (GRACE, Signal::KILL)]
        }
    };
    let pid = Pid::from_child(child);
    let take_steps = async {
        for (delay, signal) in steps {
            if timeout(delay, child_end.wait()).await.is_err() {
                kill_process(pid, signal).ok();
            }
        }
    };
    tokio::select! {
        biased;
        () = take_steps => {}
        () = signals.until_user_gives_up("Waiting for the command to end; Ctrl-C kills it.") => {
            kill_process(pid, Signal::KILL).ok();
            terminal::say("Killed the command.");
        }
    }
    // Even SIGKILL does not end a process that waits for a file system that hangs.
    let status = match timeout(GRACE / 5, child_end.wait()).await {
        Ok(()) => child::status_of(child.wait()?),
        Err(_) => 128 + Signal::KILL.as_raw() as u8,
    };
    Ok(if end == End::Duration { 0 } else { status })
}

/// Returns the build ids whose debug files were fetched.
pub async fn wait_for_names(
    stopped: &mut Stopped,
    finder: &DebugFinder,
    signals: &mut Signals,
    is_hurried: bool,
) -> BTreeSet<String> {
    let began = Instant::now();
    let work_left = || {
        if stopped.wait(POLL_INTERVAL) || is_hurried && began.elapsed() > HURRY {
            return None;
        }
        let (samples, lookups) = (count(stopped.samples_left()), count(stopped.lookups_left()));
        Some(format!("samples to unwind: {samples}, symbol lookups left: {lookups}"))
    };
    let notice = "Waiting for the last stacks and names; Ctrl-C saves what there is.";
    let is_done = signals.wait_with_progress(notice, work_left).await;
    // A user who has cut that wait short does not want another.
    let limit = if is_done { FETCH_LIMIT } else { Duration::ZERO };
    match finder.debuginfod.as_ref().filter(|_| !is_hurried) {
        Some(client) => fetch::wait(client, signals, Some(limit)).await,
        None => BTreeSet::new(),
    }
}

/// Work that runs on a thread, so that Ctrl-C is still heard during a write to a pipe that nobody reads, for example.
pub struct Task<T>(JoinHandle<T>);

impl<T: Send + 'static> Task<T> {
    pub fn start(work: impl FnOnce() -> T + Send + 'static) -> io::Result<Self> {
        thread::Builder::new().name("ending".into()).stack_size(TASK_STACK_BYTES).spawn(work).map(Self)
    }

    pub fn is_done(&self) -> bool {
        self.0.is_finished()
    }

    /// Returns `None` if the user has given up, or the work has panicked.
    pub async fn join(self, signals: &mut Signals, notice: &str) -> Option<T> {
        signals.wait_for(notice, || self.is_done()).await;
        if self.is_done() { self.0.join().ok() } else { None }
    }
}
