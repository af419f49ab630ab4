//! Where a process keeps its perf map, and whose file that must be.

use profiler_code::binary::broker;
use profiler_code::symbols::JitOwner;
use profiler_support::clock;

use super::open::ProcessView;
use super::procfs;

/// `None` if it has ended, or while its root does not answer.
pub fn of_live(view: ProcessView) -> Option<JitOwner> {
    let pid = *procfs::status_numbers(view.pid, "NStgid")?.last()?;
    in_root_of(view, pid, procfs::status_numbers(view.pid, "Uid")?, procfs::started_ns(view.pid)?)
}

/// A process may write its map and end before its first sample is unwound. It most likely had its parent's user and
/// root, or else `other_user` and our root. Its PID in a namespace of its own can no longer be told.
pub fn of_ended(view: ProcessView, other_user: Option<u32>) -> Option<JitOwner> {
    if procfs::status_numbers(view.parent, "NStgid").is_some_and(|pids| pids.len() > 1) {
        return None;
    }
    let mut user_ids = procfs::status_numbers(view.parent, "Uid").unwrap_or_default();
    user_ids.extend(other_user);
    in_root_of(view, view.pid, user_ids, clock::to_unix(view.forked_ns?))
}

fn in_root_of(view: ProcessView, pid: u32, user_ids: Vec<u32>, started_ns: i64) -> Option<JitOwner> {
    match view.root()?.below("/tmp") {
        Err(error) if broker::is_timeout(&error) => None,
        tmp => Some(JitOwner { tmp: tmp.ok(), pid, user_ids, started_ns }),
    }
}
