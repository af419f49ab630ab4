//! Waiting for debuginfod, and using what it has brought.

use std::collections::BTreeSet;
use std::time::{Duration, Instant};

use anyhow::Result;
use profiler_code::binary::{Debuginfod, DebuginfodSettings};

use super::privileges;
use super::signals::Signals;

/// `None` if no server is set.
pub fn client() -> Result<Option<Debuginfod>> {
    // The settings name a file whose lines are sent to the servers, and folders from which files are copied. The
    // client's threads keep the capabilities with which they start.
    privileges::as_user(|| Ok(DebuginfodSettings::from_environment().map(Debuginfod::start).transpose()?))
}

/// Returns the build ids whose debug files were fetched.
pub async fn wait(client: &Debuginfod, signals: &mut Signals, limit: Option<Duration>) -> BTreeSet<String> {
    let started = Instant::now();
    let work_left = || {
        let pending = client.progress().pending;
        let is_done = pending == 0 || limit.is_some_and(|limit| started.elapsed() > limit);
        (!is_done).then(|| format!("files left: {pending}"))
    };
    let notice = "Waiting for debug files from debuginfod; Ctrl-C goes on without them.";
    signals.wait_with_progress(notice, work_left).await;
    let progress = client.progress();
    if progress.pending > 0 {
        log::warn!(
            "debuginfod has not answered for {} binaries; `profiler symbolize` can add their names later",
            progress.pending
        );
    }
    progress.fetched.into_iter().collect()
}
