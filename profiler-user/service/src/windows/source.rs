//! A running recording, as this crate sees it.

use std::io;

use profiler_profiles::Profile;

use super::checkpoint::Append;
use crate::web::Metrics;

/// The two things that slices are summed into.
#[derive(Clone, Copy)]
pub enum SumKind {
    Window,
    /// The whole recording, for its output files.
    Total,
}

/// A slice is the samples between two cuts. Every profile that a source gives is ready to be shown: the names that
/// the user hides are gone from it.
pub trait SliceSource: Send + Sync {
    /// Takes the samples since the last cut. Returns `None` if the recording has stopped or is stuck.
    fn cut(&self, is_stopping: &dyn Fn() -> bool) -> Option<Profile>;

    /// Copies the samples since the last cut, in parts. Fails as `Interrupted` if the recording is stopping.
    fn snapshot(&self, is_stopping: &dyn Fn() -> bool, append: Append) -> io::Result<()>;

    /// Accounts for samples whose stacks a sum has no room for. Returns how many of them were whole until now.
    fn count_truncated(&self, sum: SumKind, samples: &Profile) -> u64;

    /// A service may never print its summary, so this is the time for what that would have warned of.
    fn first_window_ended(&self);

    fn memory_limit(&self) -> Option<u64>;

    /// How many more bytes the memory limit allows now.
    fn free_memory(&self) -> u64;

    /// It must not block.
    fn metrics(&self, out: &mut Metrics);
}
