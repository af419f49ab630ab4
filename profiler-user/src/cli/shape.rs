//! What the user's flags do to a recording's profile, or to each of its slices.

use crate::profile::{Blocklist, Profile};
use crate::record::{Scope, Stats};

#[derive(Default)]
pub struct Shaper {
    pub blocklist: Blocklist,
    pub labels: Vec<(String, String)>,
    pub dropped_labels: Vec<String>,
    pub scope: Scope,
}

#[derive(Clone)]
pub struct Shaped {
    pub profile: Profile,
    pub stats: Stats,
    /// The blocklist's patterns that matched nothing.
    pub unmatched: Vec<String>,
}

impl Shaper {
    pub fn shape(&self, mut profile: Profile, stats: Stats) -> Shaped {
        profile.metadata.add_note("scope", &self.scope);
        let unmatched = self.blocklist.apply(&mut profile).unmatched;
        profile.relabel(&self.labels, &self.dropped_labels);
        Shaped { profile, stats, unmatched }
    }
}

impl Shaped {
    pub fn without_samples(&self) -> Self {
        let mut profile = Profile { metadata: self.profile.metadata.clone(), ..Profile::default() };
        // Cgroups come and go, and the summary names only one that was held back.
        profile.metadata.keep_only_throttled_cgroups();
        Self { profile, stats: self.stats.clone(), unmatched: self.unmatched.clone() }
    }
}
