//! What the profiler costs beside perf, and whether that scales and stays flat. Each sees only its own PID namespace.

mod against;
mod cost;
mod feed;
mod loads;
mod run;
mod sink;
mod soak;
mod usage;
mod waits;

use std::env;
use std::path::PathBuf;

use anyhow::Result;
pub use cost::{CostArgs, compare};
pub use feed::{FeedArgs, feed};
pub use soak::{SoakArgs, soak};
pub use waits::{WaitsArgs, waits};

use crate::command::{Run, as_root, path_with_sbin};
use crate::suite::Build;

/// Runs this very command again as root in a PID namespace, unless this is that run.
pub fn in_namespace(work: impl FnOnce() -> Result<()>) -> Result<()> {
    if std::process::id() == 1 {
        return work();
    }
    if env::var_os("PROFILER_BIN").is_none() {
        Build::NATIVE.profiler()?;
    }
    let mut command = as_root("env");
    command.args(["-u", "SUDO_UID", &format!("PATH={}", path_with_sbin())]);
    command.arg(format!("PROFILER_BIN={}", profiler().display()));
    command.args(["unshare", "--pid", "--kill-child", "--mount-proc"]);
    command.arg(env::current_exe()?).args(env::args_os().skip(1)).run()
}

fn profiler() -> PathBuf {
    env::var_os("PROFILER_BIN").map_or(Build::NATIVE.profiler_path(), PathBuf::from)
}
