//! What the user chooses about a recording.

use profiler_code::runtimes::RUNTIMES;

use super::threads::OWN_THREADS;
use crate::pipeline::Config;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options {
    pub frequency: u32,
    /// Keeps each tick's time and thread. Such a recording must not be cut.
    pub keeps_each_tick: bool,
    /// Gives samples the label `tid`.
    pub keeps_thread_ids: bool,
    /// Shows an interpreter's own frames between the interpreted ones.
    pub keeps_dispatch: bool,
    /// In bytes.
    pub memory_limit: Option<u64>,
    /// How many copies of a profile its receiver makes, for which the limit must leave room.
    pub profile_copies: u64,
    /// Its own threads' ticks then get no frames, and those threads no priority over the rest.
    pub is_of_own_process: bool,
}

impl Options {
    pub fn at(frequency: u32) -> Self {
        Self { frequency, ..Self::default() }
    }

    pub(super) fn config(&self) -> Config {
        Config {
            keeps_times: self.keeps_each_tick,
            keeps_thread_ids: self.keeps_thread_ids,
            keeps_dispatch: self.keeps_dispatch,
            skipped_threads: if self.is_of_own_process { &OWN_THREADS } else { &[] },
            runtimes: RUNTIMES,
            profile_copies: self.profile_copies,
            ..Config::default()
        }
    }
}
