//! Waiting for whatever ends a recording.

use std::future::pending;
use std::io;
use std::os::fd::OwnedFd;
use std::time::Duration;

use profiler_capture::record::Recording;
use profiler_support::worker;
use rustix::process::{Pid, PidfdFlags, Signal, pidfd_open};
use tokio::io::Interest;
use tokio::io::unix::AsyncFd;
use tokio::time::{MissedTickBehavior, interval, sleep};

use super::signals::Signals;
use super::summary::{count, seconds};
use super::terminal;

const PROGRESS_INTERVAL: Duration = Duration::from_millis(250);
/// Each look wakes a thread, which costs as much as ten samples.
const WORKER_CHECK_INTERVAL: Duration = Duration::from_secs(4);

#[derive(Clone, Copy, PartialEq)]
pub enum End {
    Signal(Signal),
    Duration,
    Targets,
}

pub fn block_on<T>(work: impl Future<Output = anyhow::Result<T>>) -> anyhow::Result<T> {
    tokio::runtime::Builder::new_current_thread().enable_all().build()?.block_on(work)
}

/// Becomes readable when a process ends.
pub struct ProcessEnd(AsyncFd<OwnedFd>);

impl ProcessEnd {
    pub fn of(pid: u32) -> io::Result<Self> {
        let pid = Pid::from_raw(pid as i32).ok_or(io::ErrorKind::InvalidInput)?;
        let descriptor = pidfd_open(pid, PidfdFlags::empty())?;
        // SAFETY: an `OwnedFd` stays open and the same for as long as its owner lives.
        Ok(Self(unsafe { AsyncFd::register_with_interest(descriptor, Interest::READABLE) }?))
    }

    pub async fn wait(&self) {
        self.0.readable().await.ok();
    }
}

/// With no `targets`, their end is not waited for.
pub async fn until_end(
    recording: &Recording,
    signals: &mut Signals,
    duration: Option<Duration>,
    targets: &[ProcessEnd],
    shows_progress: bool,
) -> End {
    let time_is_up = async {
        match duration {
            Some(duration) => sleep(duration.saturating_sub(recording.elapsed())).await,
            None => pending().await,
        }
    };
    let targets_have_ended = async {
        for target in targets {
            target.wait().await;
        }
    };
    tokio::select! {
        biased;
        signal = signals.next() => End::Signal(signal),
        () = targets_have_ended, if !targets.is_empty() => End::Targets,
        () = time_is_up => End::Duration,
        never = show_progress(recording, duration), if shows_progress => never,
    }
}

pub async fn until_a_worker_dies() {
    while worker::dead().is_empty() {
        sleep(WORKER_CHECK_INTERVAL).await;
    }
}

async fn show_progress(recording: &Recording, duration: Option<Duration>) -> End {
    let mut redraw = interval(PROGRESS_INTERVAL);
    redraw.set_missed_tick_behavior(MissedTickBehavior::Skip);
    let limit = duration.map(|duration| format!(" of {}", seconds(duration))).unwrap_or_default();
    loop {
        redraw.tick().await;
        let ticks = recording.ticks();
        let cores = ticks.taken as f64 / f64::from(recording.frequency()) / recording.elapsed().as_secs_f64();
        let (elapsed, samples, lost) =
            (seconds(recording.elapsed()), count(ticks.taken), count(ticks.lost_ring_full));
        let used = if recording.event().is_none() { format!(" {cores:.2} cores,") } else { String::new() };
        terminal::progress(&format!("  {elapsed}{limit}, {samples} samples,{used} {lost} lost"));
    }
}
