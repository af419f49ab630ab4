//! The frames that end a stack of memory.

use super::{Profile, Sample};

/// The last frame of a sampled stack is one of these three. It says how the memory became resident.
pub const FIRST_TOUCH: &str = "[first touch]";
pub const COPY_ON_WRITE: &str = "[copy-on-write]";
pub const POPULATED: &str = "[populated]";
const KINDS: [&str; 3] = [FIRST_TOUCH, COPY_ON_WRITE, POPULATED];

/// These stand for the memory that a process had when the recording began, or when it was forked.
pub const BEFORE_RECORDING: &str = "[before recording]";
pub const INHERITED: &str = "[inherited]";

pub fn is_kind(name: &str) -> bool {
    KINDS.contains(&name)
}

impl Profile {
    /// The part of the default sample type that is from before the recording.
    pub fn bytes_before_recording(&self) -> i64 {
        let before = self.samples.iter().filter(|sample| self.leaf_name(sample) == Some(BEFORE_RECORDING));
        before.map(|sample| sample.value(self.metadata.default_column())).fold(0, i64::saturating_add)
    }

    pub(super) fn is_sampled_memory(&self, sample: &Sample) -> bool {
        self.leaf_name(sample).is_some_and(is_kind)
    }
}
