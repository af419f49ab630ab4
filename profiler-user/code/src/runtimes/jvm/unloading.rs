//! When a JVM may have unloaded classes and code.
//!
//! A stack copy holds only addresses, so its tokens are taken later than its sample. What is on a stack cannot be
//! unloaded before the next collection has begun, and every collector takes a new number for each. The heap's own counts
//! would not do: G1's concurrent cycles are not among the full ones, and Shenandoah keeps no count up to Java 25.

use foldhash::HashSet;
use profiler_common::record::ImageKey;
use profiler_common::runtime::{MAX_RUNTIME_PROCESSES, try_member};
use profiler_support::cache::Cache;
use profiler_support::clock;

use super::settings::Settings;
use crate::runtimes::runtime::Instance;

#[derive(Clone, Copy)]
struct Collections {
    count: u32,
    /// The count has been this since then at the latest.
    since_ns: u64,
    looked_ns: u64,
}

pub struct Unloading {
    by_image: Cache<ImageKey, Collections>,
    /// The time of the last sample that was followed.
    followed_ns: u64,
}

impl Default for Unloading {
    fn default() -> Self {
        Self { by_image: Cache::new(MAX_RUNTIME_PROCESSES), followed_ns: 0 }
    }
}

impl Unloading {
    /// Looks unless it has done so since the sample, so that a collection is soon known to be in the past.
    pub fn follow(&mut self, instance: &Instance) {
        if std::mem::replace(&mut self.followed_ns, instance.time_ns) != instance.time_ns
            && self.by_image.peek(&instance.image).is_none_or(|known| known.looked_ns < instance.time_ns)
        {
            self.look(instance);
        }
    }

    /// Whether a collection may have begun between the sample and now.
    pub fn may_have_followed(&mut self, instance: &Instance) -> bool {
        self.look(instance).is_none_or(|collections| collections.since_ns > instance.time_ns)
    }

    pub fn forget(&mut self, ended: &HashSet<ImageKey>) {
        self.by_image.remove_if(|image| ended.contains(image));
    }

    /// `None` if the count cannot be read.
    fn look(&mut self, instance: &Instance) -> Option<Collections> {
        let address =
            Some(instance.settings::<Settings>().next_collection).filter(|&address| address != 0)?;
        let (count, looked_ns) = (try_member(instance.memory, address, 0)?, clock::monotonic_ns());
        let since_ns = match self.by_image.peek(&instance.image) {
            Some(known) if known.count == count => known.since_ns,
            None if count == 0 => 0,
            _ => looked_ns,
        };
        Some(*self.by_image.insert(instance.image, Collections { count, since_ns, looked_ns }))
    }
}
