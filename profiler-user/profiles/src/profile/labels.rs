//! Adds and removes labels, and chooses samples by them.

use foldhash::HashMap;

use super::{Label, LabelValue, Profile};

impl Profile {
    /// Removes the keys in `drop`, then gives every sample the labels in `set`, in place of any with the
    /// same key. Samples that become equal are merged.
    pub fn relabel(&mut self, set: &[(String, String)], drop: &[String]) {
        if set.is_empty() && drop.is_empty() {
            return;
        }
        for labels in &mut self.label_sets {
            labels.retain(|label| !drop.contains(&label.key));
            for (key, value) in set {
                labels.retain(|label| label.key != *key);
                labels.push(Label::text(key, value));
            }
            labels.sort();
        }
        self.compact();
    }

    /// Keeps the samples whose labels pass, and the rows that those use.
    pub fn retain_labelled(&mut self, passes: impl Fn(&[Label]) -> bool) {
        let kept: Vec<_> = self.label_sets.iter().map(|labels| passes(labels)).collect();
        self.samples.retain(|sample| kept[sample.label_set as usize]);
        self.compact();
    }

    /// For folded and DTrace text, which have no labels: each stack's first frame becomes its `comm`.
    pub fn take_roots_as_processes(&mut self) {
        let mut label_sets = HashMap::default();
        for index in 0..self.samples.len() {
            let Some(root) = self.samples[index].stack.pop() else { continue };
            self.samples[index].label_set = *label_sets.entry(root).or_insert_with(|| {
                let location = &self.locations[root as usize];
                let name = location.lines.last().map(|line| self.line_name(location, line));
                self.label_sets.push(vec![Label::text("comm", name.unwrap_or_default())]);
                self.label_sets.len() as u32 - 1
            });
        }
    }

    /// Drops what tells of the machine and its folders: paths down to their file names, the labels that
    /// name a host or a deployment, and every note that is not a figure.
    pub fn redact(&mut self) {
        let cut = |path: &mut String| drop(path.drain(..path.rfind(['/', '\\']).map_or(0, |at| at + 1)));
        self.mappings.iter_mut().for_each(|mapping| cut(&mut mapping.path));
        for function in &mut self.functions {
            cut(&mut function.file);
            cut(&mut function.start_file);
            // Generated code is named after its script, as in `JS:*run /srv/app/main.js:3:9`.
            for name in [&mut function.name, &mut function.system_name] {
                if let Some(short) = without_folders(name) {
                    *name = short;
                }
            }
        }
        for labels in &mut self.label_sets {
            labels.retain(|label| !is_about_host(&label.key));
            for label in labels.iter_mut() {
                if let LabelValue::Text(text) = &mut label.value
                    && let Some(short) = without_folders(text)
                {
                    *text = short;
                }
            }
            labels.sort();
        }
        let notes = &mut self.metadata.notes;
        for texts in
            [&mut notes.hosts, &mut notes.kernels, &mut notes.events, &mut notes.scopes, &mut notes.remarks]
        {
            texts.clear();
        }
        notes.cgroups.clear();
        notes.other.retain(|comment| {
            let (key, value) = comment.split_once(": ").unwrap_or_default();
            key == "scaled" || !is_about_host(key) && value.parse::<u64>().is_ok()
        });
        self.compact();
    }
}

fn is_about_host(key: &str) -> bool {
    let starts =
        ["host", "node", "instance", "cgroup", "container", "k8s", "pod", "namespace", "systemd", "service"];
    starts.iter().any(|start| key.starts_with(start))
}

/// Cuts the path in a name down to its file name. `net/http.Serve`, `App\Job::run` and `operator/` hold none.
fn without_folders(name: &str) -> Option<String> {
    let end = name.rfind(['/', '\\'])?;
    let starts_path = |&at: &usize| {
        let (before, rest) = name.split_at(at);
        let has_drive = matches!(rest.as_bytes(), [letter, b':', b'\\', ..] if letter.is_ascii_alphabetic());
        let has_root = ["/", "./", "../", r"\\", r".\", r"..\"].iter().any(|root| rest.starts_with(root));
        // As in `run (app/main.py:3)`.
        let is_script = before.ends_with(" (") && !name[at..end].contains(')');
        is_script
            || (has_drive || has_root) && !before.ends_with(|it: char| it.is_alphanumeric() || it == '_')
    };
    let start = name[..end].char_indices().map(|(at, _)| at).find(starts_path)?;
    Some([&name[..start], &name[end + 1..]].concat())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::examples::{counts, recording};

    #[test]
    fn the_last_value_for_a_key_wins() {
        let mut profile = recording(&[("a", "main", 1)]);
        let set =
            [("comm", "b"), ("build", "1"), ("build", "2")].map(|(key, value)| (key.into(), value.into()));
        profile.relabel(&set, &[]);
        assert_eq!(profile.label_sets, [[Label::text("build", "2"), Label::text("comm", "b")]]);
    }

    #[test]
    fn redacting_leaves_names_and_figures() {
        let mut profile = recording(&[("a", "net/http.Serve;operator/;JS:run /home/ann/app.js:3", 1)]);
        profile.relabel(&[("host".into(), "web-1".into()), ("cgroup".into(), "/ann".into())], &[]);
        profile.functions[0].file = "/home/ann/app.c".into();
        profile.functions[0].start_file = "/home/ann/main.c".into();
        profile.metadata.notes.scopes.push("/home/ann/app".into());
        profile.metadata.notes.lost = Some(3);
        profile.redact();
        let all = format!("{profile:?}");
        assert!(!all.contains("ann") && !all.contains("web-1") && !all.contains("/opt"), "{all}");
        assert!(counts(&profile).contains_key("a;net/http.Serve;operator/;JS:run app.js:3"));
        assert_eq!(crate::formats::comments::write(&profile.metadata.notes), ["rate: 100 Hz", "lost: 3"]);
    }

    #[test]
    fn a_path_is_cut_however_it_is_written() {
        for (name, short) in [
            ("g (../ann/z.py)", "g (z.py)"),
            ("g (ann/z.py:3)", "g (z.py:3)"),
            (r"h C:\Users\ann lee\a.js", "h a.js"),
            (r"h \\ann\share\a.js", "h a.js"),
            (r"h ..\ann\a.js", "h a.js"),
            ("load,/home/ann/b", "load,b"),
            ("関|/home/ann/a", "関|a"),
            ("py::f:/home/ann/a.py", "py::f:a.py"),
        ] {
            assert_eq!(without_folders(name).as_deref(), Some(short));
        }
        for name in ["a.org/b/c.(*T).F[net/http.X]", r"\App\Job::run", "operator/(A, B)", "kworker/0:1", "/"]
        {
            assert_eq!(without_folders(name), None, "{name}");
        }
    }

    #[test]
    fn dropping_a_label_merges_the_samples_it_told_apart() {
        let mut profile = recording(&[("a", "main", 1), ("b", "main", 2)]);
        profile.relabel(&[], &["comm".into()]);
        assert_eq!(profile.label_sets, [[]]);
        assert_eq!(profile.samples.iter().map(|sample| sample.values[0]).collect::<Vec<_>>(), [3]);
    }
}
