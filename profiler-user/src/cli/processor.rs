//! What the user's flags do to a recording's profile, or to each of its slices.

use profiler_capture::process::procfs::host_name;
use profiler_capture::record::{Scope, Stats};
use profiler_profiles::{BLOCKED, Blocklist, Profile};

pub struct Processor {
    pub blocklist: Blocklist,
    pub labels: Vec<(String, String)>,
    pub dropped_labels: Vec<String>,
    pub scope: Scope,
}

pub struct Processed {
    pub profile: Profile,
    pub stats: Stats,
    /// The blocklist's patterns that matched nothing.
    pub unmatched: Vec<String>,
}

impl Processor {
    /// Whatever leaves the profiler comes through here, so this is the one place that hides names.
    pub fn process(&self, mut profile: Profile, mut stats: Stats) -> Processed {
        let unmatched = self.blocklist.apply(&mut profile);
        profile.hide_labels(&self.labels, &self.dropped_labels);
        profile.metadata.notes.scopes.push(self.shown_scope());
        if !self.blocklist.is_empty() || self.hides("exe") {
            stats.blame_only_binaries_of(&profile);
        }
        Processed { profile, stats, unmatched }
    }

    /// The scope in words, unless those could give away a hidden name.
    pub fn shown_scope(&self) -> String {
        let Scope { pids, comms, cgroups, command, .. } = &self.scope;
        let hides_any = |keys: &[&str]| keys.iter().any(|key| self.hides(key));
        let of_cgroups = [
            "cgroup",
            "systemd_unit",
            "container_id",
            "container_name",
            "k8s_pod_uid",
            "ecs_container",
            "ecs_task_family",
            "ecs_task_id",
        ];
        let words = self.scope.to_string();
        let is_hidden = (command.is_some() || !comms.is_empty()) && hides_any(&["comm", "exe"])
            || !pids.is_empty() && self.hides("pid")
            || !cgroups.is_empty() && hides_any(&of_cgroups)
            || !self.scope.is_everything() && self.blocklist.is_named_in(&words);
        if is_hidden { BLOCKED.into() } else { words }
    }

    /// The value of the label `host`, if samples have one.
    pub fn shown_host(&self) -> Option<String> {
        let given = self.labels.iter().rfind(|(key, _)| key == "host").map(|(_, host)| host.clone());
        if self.hides("host") { given } else { Some(host_name()) }
    }

    pub fn hides(&self, key: &str) -> bool {
        self.dropped_labels.iter().any(|own| own == key) || self.labels.iter().any(|(own, _)| own == key)
    }
}
