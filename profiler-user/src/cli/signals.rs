//! The signals that end a recording, and the waits that Ctrl-C can cut short.

use std::io;
use std::time::{Duration, Instant};

use rustix::process::Signal;
use tokio::signal::unix::{self, SignalKind};
use tokio::time::{sleep, timeout};

use super::summary::seconds;
use super::terminal;

/// A wait that is shorter than this is not mentioned.
const QUIET: Duration = Duration::from_secs(1);
const POLL_INTERVAL: Duration = Duration::from_millis(10);

/// While this exists, and after, these signals no longer end the profiler.
pub struct Signals {
    /// `None` while Ctrl-C still ends the profiler at once.
    interrupt: Option<unix::Signal>,
    terminate: unix::Signal,
    /// `None` under `nohup`.
    hangup: Option<unix::Signal>,
}

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let mut signals = Self::catch_all_but_interrupt()?;
        signals.catch_interrupt()?;
        Ok(signals)
    }

    /// For a start-up, which has nothing to save and may block for long.
    pub fn catch_all_but_interrupt() -> io::Result<Self> {
        // A file-size limit must fail a write, so that the profile is saved elsewhere, and not kill us.
        drop(unix::signal(SignalKind::from_raw(libc::SIGXFSZ))?);
        Ok(Self {
            interrupt: None,
            terminate: unix::signal(SignalKind::terminate())?,
            hangup: (!is_ignored(libc::SIGHUP)).then(|| unix::signal(SignalKind::hangup())).transpose()?,
        })
    }

    pub fn catch_interrupt(&mut self) -> io::Result<()> {
        self.interrupt = Some(unix::signal(SignalKind::interrupt())?);
        Ok(())
    }

    pub async fn next(&mut self) -> Signal {
        tokio::select! {
            Some(()) = async { self.interrupt.as_mut()?.recv().await } => Signal::INT,
            _ = self.terminate.recv() => Signal::TERM,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => Signal::HUP,
        }
    }

    /// After a second, prints `notice`, which says what is being waited for and what Ctrl-C will do. Returns at the
    /// next signal after that.
    pub async fn until_user_gives_up(&mut self, notice: &str) {
        // One key press can arrive twice, once through sudo, so a signal counts only after the notice.
        let ignore_signals = async {
            loop {
                self.next().await;
            }
        };
        timeout(QUIET, ignore_signals).await.ok();
        terminal::say(notice);
        self.next().await;
    }

    /// Repeats `is_done`, which may block briefly, until it says yes. Returns false if the user gives up first.
    pub async fn wait_for(&mut self, notice: &str, mut is_done: impl FnMut() -> bool) -> bool {
        self.wait_with_progress(notice, || (!is_done()).then(String::new)).await
    }

    /// The same, but `work_left` gives `None` when it is done, and otherwise words for a terminal's progress line.
    pub async fn wait_with_progress(
        &mut self,
        notice: &str,
        mut work_left: impl FnMut() -> Option<String>,
    ) -> bool {
        let started = Instant::now();
        let poll = async {
            while let Some(left) = work_left() {
                if started.elapsed() > QUIET && terminal::shows_progress() {
                    terminal::progress(&format!("  {}  {left}", seconds(started.elapsed())));
                }
                sleep(POLL_INTERVAL).await;
            }
        };
        let is_done = tokio::select! {
            biased;
            () = poll => true,
            () = self.until_user_gives_up(notice) => false,
        };
        terminal::end_progress();
        is_done
    }
}

fn is_ignored(signal: i32) -> bool {
    // SAFETY: all zeros is a valid `sigaction`, and this call only reads the current one into it.
    unsafe {
        let mut action: libc::sigaction = std::mem::zeroed();
        libc::sigaction(signal, std::ptr::null(), &raw mut action) == 0
            && action.sa_sigaction == libc::SIG_IGN
    }
}
