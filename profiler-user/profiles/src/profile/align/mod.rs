//! Lines up the profiles of two builds, by name alone.

mod functions;

use std::collections::{BTreeMap, BTreeSet};

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::{FrameTable, Label, Mapping, Profile, demangle};

/// The name without what changes from one build to the next: hashes, and the marks of a compiler's copies.
pub fn comparable_name(name: &str) -> String {
    const NUMBERED: [&str; 7] =
        [".part.", ".constprop.", ".isra.", ".llvm.", ".lto_priv.", ".__uniq.", ".specialized."];
    let name = demangle::printed(name).name;
    let numbered = NUMBERED.iter().filter_map(|mark| {
        name.find(mark).filter(|at| name[at + mark.len()..].starts_with(|first: char| first.is_ascii_digit()))
    });
    let name = &name[..numbered.min().filter(|&at| at > 0).unwrap_or(name.len())];
    name.strip_suffix(".cold").filter(|name| !name.is_empty()).unwrap_or(name).into()
}

/// Renames what is the same on both sides. Returns the program's two names, if it has two.
pub fn align(base: &mut Profile, new: &mut Profile) -> Option<(String, String)> {
    agree_on_processes(base, new);
    agree_on_processes(new, base);
    let renamed = rename_program(base, new);
    let (base_builds, new_builds) = (build_ids(base), build_ids(new));
    rename_frames(base, &new_builds, renamed.as_ref());
    rename_frames(new, &base_builds, None);
    functions::agree_on_suffixes([base, new]);
    functions::agree_on_files([base, new]);
    functions::agree_on_binaries([base, new]);
    renamed
}

fn build_ids(profile: &Profile) -> BTreeSet<String> {
    profile.mappings.iter().map(|mapping| mapping.build_id.clone()).filter(|id| !id.is_empty()).collect()
}

fn has_processes(profile: &Profile) -> bool {
    profile.label_sets.iter().flatten().any(|label| label.key == "comm")
}

/// The value of each process, or without those, of each first frame.
fn roots(profile: &Profile) -> BTreeMap<String, i64> {
    if has_processes(profile) {
        return profile.totals_by_label("comm").into_iter().collect();
    }
    let (table, mut roots) = (FrameTable::new(profile), BTreeMap::<String, i64>::new());
    for sample in &profile.samples {
        if let Some(root) = table.stack(sample).next() {
            let sum = roots.entry(table.frames[root as usize].name.to_string()).or_default();
            *sum = sum.saturating_add(sample.value(profile.metadata.default_column()));
        }
    }
    roots
}

/// Folded text may start with the process, or with a function.
fn agree_on_processes(labelled: &mut Profile, plain: &mut Profile) {
    if !has_processes(labelled) || has_processes(plain) {
        return;
    }
    let (processes, Some((root, _))) = (roots(labelled), roots(plain).into_iter().max_by_key(|root| root.1))
    else {
        return;
    };
    if !processes.contains_key(&root) && labelled.functions.iter().any(|function| function.name == root) {
        labelled.relabel(&[], &["comm".into()]);
    } else {
        plain.take_roots_as_processes();
    }
}

/// A process that has most of its side's time, and is absent from the other, is the program.
fn rename_program(base: &mut Profile, new: &Profile) -> Option<(String, String)> {
    let (before, after) = (roots(base), roots(new));
    let program = |own: &BTreeMap<String, i64>, other: &BTreeMap<String, i64>| {
        let total = own.values().map(|&value| value as f64).sum::<f64>();
        let (name, _) = own.iter().find(|&(_, &value)| value as f64 > total / 2.0)?;
        (!other.contains_key(name)).then(|| name.clone())
    };
    let (old, name) = (program(&before, &after)?, program(&after, &before)?);
    if has_processes(base) {
        for label in base.label_sets.iter_mut().flatten().filter(|it| **it == Label::text("comm", &old)) {
            *label = Label::text("comm", &name);
        }
        return Some((old, name));
    }
    // Without labels, only a root that spends no time of its own can be a process.
    let is_leaf = |profile: &Profile, name: &str| {
        let functions = profile.hottest_functions(usize::MAX);
        functions.iter().any(|it| it.name == name && it.self_value > it.total_value / 20)
    };
    if is_leaf(base, &old) || is_leaf(new, &name) {
        return None;
    }
    for function in base.functions.iter_mut().filter(|function| function.name == old) {
        function.name.clone_from(&name);
    }
    Some((old, name))
}

/// An address says nothing about another build, so there all of a binary's unnamed frames are one.
fn rename_frames(profile: &mut Profile, other_builds: &BTreeSet<String>, renamed: Option<&(String, String)>) {
    for function in &mut profile.functions {
        function.name =
            comparable_name(if function.name.is_empty() { &function.system_name } else { &function.name });
    }
    for index in 0..profile.locations.len() {
        let location = &profile.locations[index];
        let mapping = profile.mapping_of(location);
        let name = location.lines.first().map_or("", |line| &profile.functions[line.function as usize].name);
        let offset = name.rsplit_once("+0x").filter(|(_, digits)| u64::from_str_radix(digits, 16).is_ok());
        let is_same_build = mapping.is_some_and(|mapping| other_builds.contains(&mapping.build_id));
        let bracketed = |binary: &str| {
            let binary = renamed.filter(|(old, _)| old == binary).map_or(binary, |(_, name)| name);
            format!("[{}]", binary.trim_matches(['[', ']']))
        };
        let name = match offset {
            _ if is_same_build && name.is_empty() => profile.address_name(location),
            _ if is_same_build => continue,
            _ if profile.lacks_name(location) => bracketed(mapping.map_or("unknown", Mapping::file_name)),
            Some((binary, _)) if mapping.is_none() => bracketed(binary),
            _ => continue,
        };
        profile.locations[index].lines = vec![profile.add_function(name)];
    }
    profile.compact();
}

/// For each side, the share of its value that is in stacks which the other has too.
pub fn matching_shares(sides: [&Profile; 2]) -> [f64; 2] {
    let tables = sides.map(FrameTable::new);
    let mut numbers = IndexSet::<&str, RandomState>::default();
    let mut number = |name| numbers.insert_full(name).0 as u32;
    let mut stacks = HashMap::<Vec<u32>, [f64; 2]>::default();
    for (side, (profile, table)) in sides.iter().zip(&tables).enumerate() {
        let names: Vec<_> = table.frames.iter().map(|frame| number(&frame.name)).collect();
        for sample in &profile.samples {
            let process = profile.text_label(sample, "comm").map(&mut number);
            let path = process.into_iter().chain(table.stack(sample).map(|frame| names[frame as usize]));
            stacks.entry(path.collect()).or_default()[side] +=
                (sample.value(profile.metadata.default_column()) as f64).abs();
        }
    }
    [0, 1].map(|side| {
        let shared = stacks.values().filter(|values| values[1 - side] > 0.0);
        let shared = shared.fold(0.0, |sum, values| sum + values[side]);
        shared / stacks.values().map(|values| values[side]).sum::<f64>().max(f64::MIN_POSITIVE)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::examples::{counts, recording};

    #[test]
    fn a_rebuilt_and_renamed_program_lines_up() {
        let mut base = recording(&[("v1", "main@v1;a::f::h0123456789abcdef@v1;g.part.0@v1;v1+0x10@v1", 2)]);
        let mut new =
            recording(&[("v2", "main@v2;a::f::hfedcba9876543210@v2;g.isra.3.cold@v2;v2+0x20@v2", 2)]);
        new.mappings.iter_mut().for_each(|mapping| mapping.build_id = "cd34".into());
        assert_eq!(matching_shares([&base, &new]), [0.0; 2]);
        assert_eq!(align(&mut base, &mut new), Some(("v1".into(), "v2".into())));
        assert_eq!(counts(&base).into_keys().collect::<Vec<_>>(), ["v2;main;a::f;g;[v2]"]);
        assert_eq!(matching_shares([&base, &new]), [1.0; 2]);
    }

    #[test]
    fn a_function_is_in_the_same_binary_on_both_sides() {
        let mut base = recording(&[("v1", "main>min@v1;min@libx.so.1;old@v1", 2)]);
        let mut new = recording(&[("v2", "main>min@v2;f@libx.so.2", 2)]);
        align(&mut base, &mut new);
        let frames = |side: &Profile| {
            let table = FrameTable::new(side);
            let frames = table.stack(&side.samples[0]).map(|frame| &table.frames[frame as usize]);
            frames.map(|frame| format!("{}@{}", frame.name, frame.binary)).collect::<Vec<_>>()
        };
        assert_eq!(frames(&base), ["main@v2", "min@", "min@", "old@v1"]);
        assert_eq!(frames(&new), ["main@v2", "min@", "f@libx.so.2"]);
    }

    #[test]
    fn processes_that_both_sides_have_stay_apart_and_one_build_keeps_its_addresses() {
        let mut base = recording(&[("web", "app+0x10", 9), ("db", "f", 1)]);
        let mut new = recording(&[("web", "app+0x10", 1), ("db", "g", 3)]);
        assert_eq!(align(&mut base, &mut new), None);
        assert!(counts(&base).contains_key("web;app+0x10"));
        assert_eq!(matching_shares([&base, &new]), [0.9, 0.25]);
    }

    #[test]
    fn text_meets_a_recording_with_or_without_its_process() {
        for stack in ["web;main;f", "old;main;f", "main;f"] {
            let (mut text, mut new) = (recording(&[("", stack, 1)]), recording(&[("web", "main;f", 1)]));
            text.relabel(&[], &["comm".into()]);
            align(&mut text, &mut new);
            assert_eq!(matching_shares([&text, &new]), [1.0; 2], "{stack}");
        }
    }
}
