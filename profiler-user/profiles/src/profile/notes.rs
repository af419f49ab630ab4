//! What a recording says about itself, as `key: value` lines among a profile's comments.

use std::fmt::Display;

use serde::{Deserialize, Serialize};

use super::Metadata;

const CGROUP: &str = "cgroup";

/// How much a cgroup was held back during a profile. A figure that the kernel does not keep is 0.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct CgroupLoad {
    /// As in the `cgroup` label.
    pub path: String,
    /// Of its CPU limit, like `throttled_periods`.
    pub periods: u64,
    pub throttled_periods: u64,
    pub throttled_ns: u64,
    /// The time in which some of its tasks waited for a CPU.
    pub pressure_some_ns: u64,
    /// The time in which all of them did.
    pub pressure_full_ns: u64,
}

impl Metadata {
    pub fn notes(&self, key: &str) -> impl Iterator<Item = &str> {
        self.comments.iter().filter_map(move |comment| comment.strip_prefix(key)?.strip_prefix(": "))
    }

    /// A count such as `lost`, `late_ticks` or `stalled_ns`.
    pub fn noted_count(&self, key: &str) -> Option<u64> {
        self.notes(key).next()?.parse().ok()
    }

    pub fn add_note(&mut self, key: &str, value: impl Display) {
        self.comments.push(format!("{key}: {value}"));
    }

    pub fn cgroup_loads(&self) -> impl Iterator<Item = CgroupLoad> {
        self.notes(CGROUP).filter_map(|note| serde_json::from_str(note).ok())
    }

    pub fn keep_only_throttled_cgroups(&mut self) {
        let throttled: Vec<_> = self.cgroup_loads().filter(|load| load.throttled_ns > 0).collect();
        self.comments.retain(|comment| comment.split_once(": ").is_none_or(|(key, _)| key != CGROUP));
        throttled.iter().for_each(|load| self.add_cgroup_load(load));
    }

    pub fn add_cgroup_load(&mut self, load: &CgroupLoad) {
        self.add_note(CGROUP, serde_json::json!(load));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn notes_read_back_and_other_comments_are_passed_over() {
        let load = CgroupLoad { path: "/a: \"b\"\n".into(), throttled_ns: 7, ..CgroupLoad::default() };
        let mut metadata =
            Metadata { comments: vec!["lostness: 1".into(), "cgroup: v2".into()], ..Metadata::default() };
        metadata.add_note("lost", 3);
        metadata.add_cgroup_load(&load);
        assert_eq!((metadata.noted_count("lost"), metadata.noted_count("ticks")), (Some(3), None));
        assert_eq!(metadata.cgroup_loads().collect::<Vec<_>>(), [load]);
    }
}
