//! How samples become the stacks of folded text and flame graphs.

use std::borrow::Cow;

use crate::profile::{Function, Glob, Label, LabelValue, Line, Location, Profile};

/// How samples are folded into stacks, for folded text and flame graphs.
///
/// Start from [`Default`] and set the fields that you need.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct FoldOptions {
    /// Each process is a root of its own, `comm-PID`.
    pub include_pid: bool,
    /// Each thread is a root of its own, `comm-PID/TID`. An id that is not known is `?`.
    pub include_tid: bool,
    /// In folded text, kernel frames end in `_[k]`. On by default.
    pub annotate_kernel: bool,
    /// In folded text, frames of generated code end in `_[j]`.
    pub annotate_jit: bool,
    /// A frame without a name shows its own address, so that each address is a frame of its own.
    pub include_addresses: bool,
    /// Each place from which a function calls is a frame of its own, `function@0xADDRESS`. Leaves stay whole.
    pub include_offsets: bool,
    /// Frames are named as DTrace names them, ``binary`function``.
    pub include_binaries: bool,
    /// Stacks start at the innermost function with one of these names. `*` and `?` match as in a blocklist.
    pub skip_after: Vec<String>,
}

impl Default for FoldOptions {
    fn default() -> Self {
        Self {
            include_pid: false,
            include_tid: false,
            annotate_kernel: true,
            annotate_jit: false,
            include_addresses: false,
            include_offsets: false,
            include_binaries: false,
            skip_after: Vec::new(),
        }
    }
}

impl FoldOptions {
    pub(super) fn changes_profile(&self) -> bool {
        matches!(self.apply(&Profile::default()), Cow::Owned(_))
    }

    /// The profile with all but the annotations applied.
    pub(super) fn apply<'a>(&self, profile: &'a Profile) -> Cow<'a, Profile> {
        let mut profile = Cow::Borrowed(profile);
        if !self.skip_after.is_empty() || self.include_binaries || self.include_offsets {
            // These go by names alone.
            profile.to_mut().add_suffixes();
        }
        if !self.skip_after.is_empty() {
            self.skip_callers(profile.to_mut());
        }
        if self.include_pid || self.include_tid {
            profile.to_mut().label_sets.iter_mut().for_each(|labels| self.add_ids(labels));
        }
        if self.include_addresses || self.include_binaries {
            self.rename(profile.to_mut());
        }
        if self.include_offsets {
            add_call_sites(profile.to_mut());
        }
        profile
    }

    fn add_ids(&self, labels: &mut [Label]) {
        let id =
            |key| labels.iter().find(|label| label.key == key).map_or("?".into(), |label| label.value.text());
        let ids = if self.include_tid {
            format!("-{}/{}", id("pid"), id("tid"))
        } else {
            format!("-{}", id("pid"))
        };
        if let Some(Label { value: LabelValue::Text(comm), .. }) =
            labels.iter_mut().find(|label| label.key == "comm")
        {
            *comm += &ids;
        }
    }

    fn skip_callers(&self, profile: &mut Profile) {
        let globs: Vec<_> = self.skip_after.iter().filter_map(|pattern| Glob::new(pattern).ok()).collect();
        let is_root = |function: &Function| globs.iter().any(|glob| glob.names(&function.name));
        let roots: Vec<_> = profile.functions.iter().map(is_root).collect();
        let cut = |location: &mut Location| {
            let root = location.lines.iter().position(|line| roots[line.function as usize]);
            root.map(|at| location.lines.truncate(at + 1)).is_some()
        };
        let ends: Vec<_> = profile.locations.iter_mut().map(cut).collect();
        for sample in &mut profile.samples {
            let end = sample.stack.iter().position(|&location| ends[location as usize]);
            sample.stack.truncate(end.map_or(usize::MAX, |at| at + 1));
        }
    }

    fn rename(&self, profile: &mut Profile) {
        for index in 0..profile.locations.len() {
            let location = &profile.locations[index];
            let binary = profile.mapping_of(location).map_or("", |mapping| mapping.file_name()).to_owned();
            if profile.lacks_name(location) {
                if self.include_addresses && location.address != 0 {
                    profile.locations[index].lines.clear();
                }
            } else if self.include_binaries && !binary.is_empty() && !binary.starts_with('[') {
                profile.locations[index].lines = renamed(profile, index, |name| format!("{binary}`{name}"));
            }
        }
    }
}

fn renamed(profile: &mut Profile, location: usize, rename: impl Fn(&str) -> String) -> Vec<Line> {
    let mut lines = profile.locations[location].lines.clone();
    for line in &mut lines {
        profile.functions.push(Function::named(rename(&profile.functions[line.function as usize].name)));
        line.function = profile.functions.len() as u32 - 1;
    }
    lines
}

fn add_call_sites(profile: &mut Profile) {
    let leaves = profile.locations.len();
    for index in 0..leaves {
        let mut caller = profile.locations[index].clone();
        if caller.address != 0 {
            // Only the innermost function makes the call.
            let lines = renamed(profile, index, |name| format!("{name}@{:#x}", caller.address));
            caller.lines.iter_mut().zip(lines).take(1).for_each(|(line, renamed)| *line = renamed);
        }
        profile.locations.push(caller);
    }
    let callers = profile.samples.iter_mut().flat_map(|sample| sample.stack.iter_mut().skip(1));
    callers.for_each(|location| *location += leaves as u32);
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::{Format, Style};
    use crate::profile::examples::recording;

    #[test]
    fn each_option_changes_the_line() {
        let mut profile = recording(&[("web", "start>main;run@[jit];libc.so+0x1000@libc.so;read@[ext4]", 1)]);
        profile.relabel(&[("pid".into(), "7".into())], &[]);
        let line = |change: fn(&mut FoldOptions)| {
            let (mut style, mut out) = (Style::default(), Vec::new());
            change(&mut style.fold);
            Format::Folded.write_styled(&profile, &style, &mut out).unwrap();
            String::from_utf8(out).unwrap()
        };
        assert_eq!(line(|_| ()), "web;start;main;run;libc.so+0x1000;read_[k] 1\n");
        assert!(line(|it| it.include_pid = true).starts_with("web-7;start;"));
        assert!(line(|it| it.include_tid = true).starts_with("web-7/?;start;"));
        assert!(line(|it| it.annotate_kernel = false).ends_with(";read 1\n"));
        assert!(line(|it| it.annotate_jit = true).contains(";run_[j];"));
        assert!(line(|it| it.include_addresses = true).contains(";run;libc.so+0x1234;"));
        assert!(line(|it| it.include_binaries = true).contains(";app`main;run;libc.so+0x1000;"));
        assert!(line(|it| it.skip_after = vec!["start".into(), "ma*".into()]).starts_with("web;main;run;"));
        let calls = line(|it| it.include_offsets = true);
        assert!(calls.starts_with("web;start;main@0x1234;") && calls.ends_with(";read_[k] 1\n"), "{calls}");
    }
}
