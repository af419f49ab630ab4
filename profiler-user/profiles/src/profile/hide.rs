//! Follows a hidden name into the other labels, the mappings and the notes that repeat it.

use std::borrow::Cow;

use foldhash::HashSet;

use super::glob::COMM_BYTES;
use super::model::text_of;
use super::waits::WAKER_LABEL;
use super::{BLOCKED, Label, LabelValue, Profile};

/// For each label, those that a recording makes from its value.
const COPIES: [(&str, &[&str]); 9] = [
    ("comm", &["thread", "service_name"]),
    ("exe", &["thread", "service_name"]),
    ("systemd_unit", &["cgroup", "service_name"]),
    ("container_id", &["cgroup", "systemd_unit", "container_name", "service_name"]),
    ("container_name", &["cgroup", "container_id", "k8s_container", "service_name"]),
    ("k8s_pod_uid", &["cgroup"]),
    ("ecs_container", &["container_name", "service_name"]),
    ("ecs_task_family", &["container_name"]),
    ("ecs_task_id", &["cgroup"]),
];

impl Profile {
    /// As [`Self::relabel`], but the values that go are also taken out of whatever repeats them.
    pub fn hide_labels(&mut self, set: &[(String, String)], drop: &[String]) {
        let set_to = |key: &str| set.iter().rfind(|(own, _)| own == key).map(|(_, value)| value);
        let is_hidden = |key: &str| set_to(key).is_some() || drop.iter().any(|own| own == key);
        let mut programs = HashSet::default();
        for labels in &mut self.label_sets {
            programs.extend(hide_copies(labels, is_hidden));
        }
        self.hide_mappings(&programs);
        if ["comm", "exe", "thread"].into_iter().any(is_hidden) {
            self.hide_wakers(|_| true);
        }
        let of_wakers = (is_hidden("pid") || is_hidden("tid")).then(|| WAKER_LABEL.to_owned());
        self.relabel(set, &[drop, of_wakers.as_slice()].concat());
        if is_hidden("host") {
            self.metadata.notes.hosts = set_to("host").into_iter().cloned().collect();
        }
        if !set.is_empty() || !drop.is_empty() {
            self.drop_unused_cgroup_notes();
        }
    }

    /// The binaries with these file names keep their frames, but lose their paths.
    pub(super) fn hide_mappings(&mut self, file_names: &HashSet<String>) {
        if file_names.is_empty() {
            return;
        }
        for location in &self.locations {
            let Some(mapping) = location.mapping else { continue };
            let binary = self.mappings[mapping as usize].file_name();
            for line in location.lines.iter().filter(|_| file_names.contains(binary)) {
                // A function without a name is called after its binary.
                let name = &mut self.functions[line.function as usize].name;
                if name.strip_prefix(binary).is_some_and(|rest| rest.starts_with("+0x")) {
                    name.replace_range(..binary.len(), BLOCKED);
                }
            }
        }
        for mapping in self.mappings.iter_mut().filter(|mapping| file_names.contains(mapping.file_name())) {
            mapping.path = BLOCKED.into();
        }
    }
}

/// Returns the executable's name if that is hidden.
fn hide_copies(labels: &mut [Label], is_hidden: impl Fn(&str) -> bool) -> Option<String> {
    let mut names = Vec::new();
    for (key, copies) in COPIES.into_iter().filter(|(key, _)| is_hidden(key)) {
        let Some(name) = text_of(labels, key) else { continue };
        // Most processes are called after their executable. Who keeps one of the two labels wants that name.
        let twin = match key {
            "comm" => Some("exe"),
            "exe" => Some("comm"),
            _ => None,
        };
        let kept = twin.filter(|twin| !is_hidden(twin)).and_then(|twin| text_of(labels, twin));
        if !kept.is_some_and(|kept| repeats(kept, name)) {
            names.extend(spellings(key, name).into_iter().map(|name| (key, name, copies)));
        }
    }
    for (_, name, copies) in &names {
        hide_name(labels, name, |key| copies.contains(&key));
    }
    // A service without a container or a unit is called after its executable.
    if !names.is_empty()
        && text_of(labels, "service_name") == Some(BLOCKED)
        && let Some(exe) = text_of(labels, "exe").filter(|_| !is_hidden("exe")).map(str::to_owned)
        && let Some(service) = labels.iter_mut().find(|label| label.key == "service_name")
    {
        service.value = LabelValue::Text(exe);
    }
    names.into_iter().find(|(key, ..)| *key == "exe").map(|(_, name, _)| name)
}

/// How cgroup paths and `service_name` write a label's value.
fn spellings(key: &str, name: &str) -> Vec<String> {
    const SHORT_ID_DIGITS: usize = 12;
    let other = match key {
        "k8s_pod_uid" => return vec![format!("pod{name}"), format!("pod{}", name.replace('-', "_"))],
        "systemd_unit" => name.rsplit_once('.').map(|(stem, _)| stem),
        "container_id" => name.get(..SHORT_ID_DIGITS),
        _ => None,
    };
    [name].into_iter().chain(other).map(str::to_owned).collect()
}

/// Replaces each value that repeats the name, or in a cgroup's path each such folder.
pub(super) fn hide_name(labels: &mut [Label], name: &str, is_copy: impl Fn(&str) -> bool) {
    for label in labels.iter_mut().filter(|label| is_copy(&label.key)) {
        let LabelValue::Text(text) = &mut label.value else { continue };
        if label.key == "cgroup" {
            let folders = text.split('/').map(|folder| if repeats(folder, name) { BLOCKED } else { folder });
            *text = folders.collect::<Vec<_>>().join("/");
        } else if repeats(text, name) {
            *text = BLOCKED.into();
        }
    }
}

/// Whether the text has the name as a word of its own, or one of the two is the other cut as a `comm`.
fn repeats(text: &str, name: &str) -> bool {
    let is_word = |(at, _): (usize, &str)| {
        !text[..at].ends_with(char::is_alphanumeric)
            && !text[at + name.len()..].starts_with(char::is_alphanumeric)
    };
    !name.is_empty() && text.match_indices(name).any(is_word)
        || is_cut_from(text, name)
        || is_cut_from(name, text)
}

pub(super) fn is_cut_from(comm: &str, whole: &str) -> bool {
    whole.len() > COMM_BYTES && as_comm(whole) == comm
}

/// What Linux keeps of a name. A character that is cut in two reads as U+FFFD.
pub(super) fn as_comm(name: &str) -> Cow<'_, str> {
    String::from_utf8_lossy(&name.as_bytes()[..name.len().min(COMM_BYTES)])
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::CgroupLoad;
    use crate::profile::examples::{counts, recording};

    const ID: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";

    fn labelled(labels: &[(&str, &str)]) -> Profile {
        let mut profile = recording(&[("", "main@vault-secrets-manager;@vault-secrets-manager", 1)]);
        profile.label_sets[0] = labels.iter().map(|&(key, value)| Label::text(key, value)).collect();
        let path = text_of(&profile.label_sets[0], "cgroup").unwrap_or("/").to_owned();
        profile.metadata.notes.cgroups.push(CgroupLoad { path, ..CgroupLoad::default() });
        profile
    }

    fn without(profile: &Profile, keys: &[&str]) -> Profile {
        let mut profile = profile.clone();
        profile.hide_labels(&[], &keys.iter().map(|&key| key.to_owned()).collect::<Vec<_>>());
        profile
    }

    fn value<'a>(profile: &'a Profile, key: &str) -> &'a str {
        text_of(&profile.label_sets[0], key).unwrap()
    }

    #[test]
    fn the_note_of_the_host_follows_its_label() {
        let mut profile = labelled(&[("host", "web-1")]);
        assert!(!format!("{:?}", without(&profile, &["host"])).contains("web-1"));
        profile.hide_labels(&[("host".into(), "node".into())], &["host".into()]);
        assert_eq!(profile.metadata.notes.hosts, ["node"]);
    }

    #[test]
    fn a_container_goes_from_the_labels_that_are_made_from_it() {
        let path = format!("/kubepods.slice/kubepods-pod11_22.slice/crio-{ID}.scope");
        let profile = labelled(&[
            ("cgroup", &path),
            ("container_id", ID),
            ("container_name", "ab"),
            ("exe", "nginx"),
            ("k8s_container", "ab"),
            ("k8s_pod_uid", "11-22"),
            ("service_name", "ab"),
            ("systemd_unit", &format!("crio-{ID}.scope")),
        ]);
        for (key, name) in [
            ("cgroup", "kubepods"),
            ("container_id", "0123"),
            ("container_name", "\"ab\""),
            ("k8s_pod_uid", "11_22"),
        ] {
            assert!(format!("{profile:?}").contains(name));
            assert!(!format!("{:?}", without(&profile, &[key])).contains(name), "{key}");
        }
        let unnamed = without(&profile, &["container_name"]);
        assert_eq!(
            ["service_name", "container_id", "cgroup"].map(|key| value(&unnamed, key)),
            ["nginx", ID, &path]
        );
        assert_eq!(unnamed.metadata.notes.cgroups.len(), 1);
        assert_eq!(
            value(&without(&profile, &["k8s_pod_uid"]), "cgroup"),
            format!("/kubepods.slice/[blocked]/crio-{ID}.scope")
        );
    }

    #[test]
    fn a_program_keeps_its_name_while_one_of_its_two_labels_does() {
        let (whole, cut) = ("vault-secrets-manager", "vault-secrets-m");
        let profile = labelled(&[("comm", cut), ("exe", whole), ("service_name", whole), ("thread", cut)]);
        for key in ["comm", "exe", "thread", "service_name"] {
            let mut expected = profile.clone();
            expected.relabel(&[], &[key.into()]);
            let found = without(&profile, &[key]);
            assert_eq!((found.label_sets, found.mappings), (expected.label_sets, expected.mappings), "{key}");
        }
        let hidden = without(&profile, &["comm", "exe"]);
        assert!(!format!("{hidden:?}").contains("vault"));
        assert_eq!(counts(&hidden), [("main;[blocked]+0x1234".into(), 1)].into());
    }

    #[test]
    fn a_name_that_a_process_gave_itself_goes_from_its_threads() {
        let profile = labelled(&[("comm", "tenant-7"), ("exe", "app"), ("thread", "tenant-7 io")]);
        assert_eq!(value(&without(&profile, &["comm"]), "thread"), BLOCKED);
    }
}
