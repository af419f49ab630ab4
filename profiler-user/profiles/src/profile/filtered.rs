//! Keeps what a filter left out from staying behind in a profile's notes and wall time.

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use anyhow::{Result, ensure};

use super::{Merger, Notes, Profile};

const MAX_HOSTS: usize = 100_000;

/// Sums profiles that a filter may have emptied. Such a profile counts only if its host has samples in the sum.
#[derive(Default)]
pub struct FilteredSum {
    is_filtered: bool,
    sum: Merger,
    /// For a host without samples so far, the sum of its empty profiles.
    hosts: BTreeMap<String, Option<Box<Merger>>>,
}

impl FilteredSum {
    /// Without a filter, every profile counts.
    pub fn new(is_filtered: bool) -> Self {
        Self { is_filtered, ..Self::default() }
    }

    pub fn add(&mut self, profile: Profile) -> Result<()> {
        if self.is_filtered {
            ensure!(self.hosts.len() < MAX_HOSTS, "the profiles are over the limit of {MAX_HOSTS} hosts");
            let host = profile.metadata.notes.hosts.join("\n");
            if !profile.samples.is_empty() {
                if let Some(earlier) = self.hosts.insert(host, None).flatten() {
                    self.sum.add(earlier.finish())?;
                }
            } else if let Some(waiting) = self.hosts.entry(host).or_insert_with(|| Some(Box::default())) {
                return waiting.add(profile);
            }
        }
        self.sum.add(profile)
    }

    pub fn stacks(&self) -> usize {
        self.sum.stacks()
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> u64 {
        self.sum.bytes()
    }

    pub fn finish(self) -> Profile {
        let is_empty = self.stacks() == 0;
        let Some(waiting) = self.hosts.into_values().flatten().next().filter(|_| is_empty) else {
            return self.sum.finish();
        };
        // Even a sum of nothing says what it measures.
        let mut sum = waiting.finish();
        sum.metadata.notes = Notes::default();
        (sum.metadata.start_ns, sum.metadata.duration_ns) = (0, 0);
        sum
    }
}

impl Profile {
    /// The `host` label, if all samples have the same one.
    pub fn labelled_host(&self) -> Option<&str> {
        let mut hosts = self.samples.iter().map(|sample| self.text_label(sample, "host"));
        let first = hosts.next()??;
        hosts.all(|host| host == Some(first)).then_some(first)
    }

    /// After a filter: drops the notes on cgroups, and on hosts of a sum, that no sample is from.
    pub fn drop_unused_notes(&mut self) {
        let hosts: BTreeSet<_> = self.samples.iter().map(|sample| self.text_label(sample, "host")).collect();
        if !hosts.contains(&None) && self.metadata.notes.hosts.len() > 1 {
            let used = self.metadata.notes.hosts.iter().filter(|host| hosts.contains(&Some(host)));
            self.metadata.notes.hosts = used.cloned().collect();
        }
        self.drop_unused_cgroup_notes();
    }

    /// Keeps those on the cgroups that a label names, and on their ancestors.
    pub(super) fn drop_unused_cgroup_notes(&mut self) {
        let cgroups: BTreeSet<_> =
            self.samples.iter().filter_map(|sample| self.text_label(sample, "cgroup")).collect();
        let cgroups: BTreeSet<_> = cgroups.into_iter().flat_map(|it| Path::new(it).ancestors()).collect();
        let used = self.metadata.notes.cgroups.iter().filter(|load| cgroups.contains(Path::new(&load.path)));
        self.metadata.notes.cgroups = used.cloned().collect();
    }
}
