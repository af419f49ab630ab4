//! Labels as the page and the index filter by them: printable text, each pair once.

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::{Profile, printable};

/// Tells apart the files or stores that one page shows.
pub const SOURCE_LABEL: &str = "source";

/// Is `true` for the waits of threads that only waited for work. The page knows it.
const IDLE_LABEL: &str = "idle_thread";

#[derive(Default)]
pub struct LabelTable {
    pub pairs: IndexSet<(String, String), RandomState>,
    /// Each is a list of indices into `pairs`.
    pub sets: IndexSet<Vec<u32>, RandomState>,
}

impl LabelTable {
    /// Returns the set of each of the profile's samples.
    pub fn add(&mut self, profile: &Profile, source: Option<&str>) -> Vec<u32> {
        let own_sets = self.add_sets(profile, source);
        let mut sets: Vec<_> =
            profile.samples.iter().map(|sample| own_sets[sample.label_set as usize]).collect();
        if profile.shows_waits() {
            for (set, _) in sets.iter_mut().zip(profile.idle_samples().0).filter(|(_, is_idle)| *is_idle) {
                let idle = self.pairs.insert_full((IDLE_LABEL.into(), "true".into())).0 as u32;
                *set = self.sets.insert_full([&self.sets[*set as usize][..], &[idle]].concat()).0 as u32;
            }
        }
        sets
    }

    /// Returns where each of the profile's sets is. A set without a host gets the one in the profile's notes.
    fn add_sets(&mut self, profile: &Profile, source: Option<&str>) -> Vec<u32> {
        let hosts = &profile.metadata.notes.hosts;
        let host = hosts.first().filter(|_| hosts.len() == 1);
        let sets = profile.label_sets.iter().map(|labels| {
            let mut pair = |key: &str, value: &str| {
                self.pairs.insert_full((printable(key).into(), printable(value).into())).0 as u32
            };
            let own = labels.iter().filter(|label| source.is_none() || label.key != SOURCE_LABEL);
            let mut set: Vec<_> = own.map(|label| pair(&label.key, &label.value.text())).collect();
            let missing_host = host.filter(|_| labels.iter().all(|label| label.key != "host"));
            set.extend(missing_host.map(|host| pair("host", host)));
            set.extend(source.map(|source| pair(SOURCE_LABEL, source)));
            self.sets.insert_full(set).0 as u32
        });
        sets.collect()
    }
}
