//! When a JVM may have unloaded classes and code.
//!
//! A stack copy holds only addresses, so its tokens are taken later than its sample. What is on a stack cannot be
//! unloaded before the next collection of the whole heap has begun, and the JVM counts those.

use profiler_common::record::ImageKey;
use profiler_common::runtime::{MAX_RUNTIME_PROCESSES, member};
use profiler_support::cache::Cache;
use profiler_support::clock;

use super::settings::Settings;
use crate::runtimes::runtime::Instance;

#[derive(Clone, Copy)]
struct Collections {
    count: u32,
    /// The count has been this since then at the latest.
    since_ns: u64,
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
    /// Looks once for each sample, so that a collection is soon known to be in the past.
    pub fn follow(&mut self, instance: &Instance) {
        if self.followed_ns != instance.time_ns {
            self.followed_ns = instance.time_ns;
            self.look(instance);
        }
    }

    /// Whether such a collection may have begun between the sample and now.
    pub fn may_have_followed(&mut self, instance: &Instance) -> bool {
        self.look(instance).since_ns > instance.time_ns
    }

    fn look(&mut self, instance: &Instance) -> Collections {
        let count = member(instance.memory, instance.settings::<Settings>().full_collections, 0);
        let since_ns = match self.by_image.get(&instance.image) {
            Some(&known) if known.count == count => return known,
            None if count == 0 => 0,
            _ => clock::monotonic_ns(),
        };
        *self.by_image.insert(instance.image, Collections { count, since_ns })
    }
}
