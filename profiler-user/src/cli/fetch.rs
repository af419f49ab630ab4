//! Waiting for debuginfod, and using what it has brought.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use profiler_code::binary::{Debuginfod, DebuginfodSettings};

use super::privileges;
use super::watch::Signals;

/// `None` if no server is set.
pub fn client() -> Result<Option<Debuginfod>> {
    // The settings name a file whose lines are sent to the servers, and folders from which files are copied. The
    // client's threads keep the capabilities with which they start.
    privileges::as_user(|| Ok(DebuginfodSettings::from_environment().map(Debuginfod::start).transpose()?))
}

/// Returns the build ids whose debug files were fetched.
pub async fn wait(client: &Debuginfod, signals: &mut Signals, limit: Option<Duration>) -> BTreeSet<String> {
    let started = Instant::now();
    let is_done = || client.progress().pending == 0 || limit.is_some_and(|limit| started.elapsed() > limit);
    signals.wait_for("debug files from debuginfod", is_done).await;
    let progress = client.progress();
    if progress.pending > 0 {
        log::warn!(
            "debuginfod has not answered for {} binaries; `profiler symbolize` can add their names later",
            progress.pending
        );
    }
    progress.fetched.into_iter().collect()
}
