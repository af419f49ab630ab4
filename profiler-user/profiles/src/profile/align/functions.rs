//! Gives a function the same name, file and binary on both sides. Some outputs go by the name alone and some by all
//! three, and then they agree.

use foldhash::{HashMap, HashSet};

use crate::profile::identity::suffixes;
use crate::profile::{Function, Location, Mapping, Origin, Profile, plain_name};

/// Adds the suffixes that either side needs, and drops what told the functions apart.
pub fn agree_on_suffixes(mut sides: [&mut Profile; 2]) {
    for (side, function, suffix) in shared_suffixes([sides[0], sides[1]]) {
        sides[side].functions[function as usize].name += &suffix;
    }
    // A side without debug information or symbols has only the sum of the functions with one name.
    let [base, new] = [&sides[0], &sides[1]].map(|side| has_suffixes(side));
    let is_summed = |name: &&str| new.get(name).is_some_and(|has_suffix| *has_suffix != base[name]);
    let summed: HashSet<String> = base.keys().copied().filter(is_summed).map(String::from).collect();
    for function in sides.iter_mut().flat_map(|side| &mut side.functions) {
        let plain = plain_name(&function.name);
        let name = if summed.contains(plain) { plain } else { &function.name };
        *function = Function { file: std::mem::take(&mut function.file), ..Function::named(name) };
    }
}

/// The side, the function's index and its suffix.
fn shared_suffixes(sides: [&Profile; 2]) -> Vec<(usize, u32, String)> {
    let mut namesakes = HashMap::<_, Vec<_>>::default();
    for (side, (profile, role)) in sides.into_iter().zip(["base", "new"]).enumerate() {
        for (index, mapping) in profile.uses(&vec![true; profile.functions.len()]) {
            let function = &profile.functions[index as usize];
            let (origin, rows) =
                (Origin::of(function, mapping), namesakes.entry(&function.name).or_default());
            // Two functions clash if one side has both, in whichever binaries, or if one build has both.
            rows.push(((side, index), Origin { build: role, ..origin }));
            if !origin.build.is_empty() {
                rows.push(((side, index), origin));
            }
        }
    }
    let mut found = HashMap::default();
    for rows in namesakes.into_values() {
        let (functions, origins): (Vec<_>, Vec<_>) = rows.into_iter().unzip();
        found.extend(functions.into_iter().zip(suffixes(&origins)));
    }
    found.into_iter().map(|((side, function), suffix)| (side, function, suffix)).collect()
}

/// For each plain name, whether any function has it with a suffix.
fn has_suffixes(profile: &Profile) -> HashMap<&str, bool> {
    let mut found = HashMap::default();
    for Function { name, .. } in &profile.functions {
        let plain = plain_name(name);
        *found.entry(plain).or_default() |= plain != name;
    }
    found
}

/// The new side's file stands for both. A line of a file with another name would mislead, and is dropped.
pub fn agree_on_files(mut sides: [&mut Profile; 2]) {
    let mut files = HashMap::<String, String>::default();
    for side in sides.iter().rev() {
        let mut functions: Vec<_> = side.functions.iter().filter(|it| !it.file.is_empty()).collect();
        functions.sort_by_cached_key(|function| std::cmp::Reverse(Origin::of(function, None).detail()));
        for function in functions {
            files.entry(function.name.clone()).or_insert_with(|| function.file.clone());
        }
    }
    for side in &mut sides {
        let mut keeps_lines = vec![true; side.functions.len()];
        for (function, keeps_lines) in side.functions.iter_mut().zip(&mut keeps_lines) {
            let Some(file) = files.get(&function.name) else { continue };
            *keeps_lines = function.file.rsplit('/').next() == file.rsplit('/').next();
            function.file.clone_from(file);
        }
        let lines = side.locations.iter_mut().flat_map(|location| &mut location.lines);
        lines.filter(|line| !keeps_lines[line.function as usize]).for_each(|line| line.line = 0);
    }
}

/// The new side's binary stands for both. A name that a side has in several binaries is their sum, and is in none.
pub fn agree_on_binaries(sides: [&mut Profile; 2]) {
    let mut binaries = binaries_by_name(sides[0]);
    for (name, binary) in binaries_by_name(sides[1]) {
        let shared = binaries.entry(name).or_insert_with(|| binary.clone());
        if shared.is_some() {
            *shared = binary;
        }
    }
    for side in sides {
        move_to_binaries(side, &binaries);
    }
}

fn binaries_by_name(profile: &Profile) -> HashMap<String, Option<Mapping>> {
    let mut binaries = HashMap::default();
    for (function, mapping) in profile.uses(&vec![true; profile.functions.len()]) {
        let Some(mapping) = mapping else { continue };
        let name = profile.functions[function as usize].name.clone();
        let only = binaries.entry(name).or_insert_with(|| Some(mapping.clone()));
        only.take_if(|other| !is_one_binary(Some(other), Some(mapping)));
    }
    binaries
}

fn is_one_binary(one: Option<&Mapping>, other: Option<&Mapping>) -> bool {
    let [one, other] = [one, other].map(|mapping| mapping.map(|it| (it.file_name(), it.kind)));
    one == other
}

/// A location has one binary for all of its inlined functions, so one that must move is split into them.
fn move_to_binaries(profile: &mut Profile, binaries: &HashMap<String, Option<Mapping>>) {
    let (mut replacements, mut added_mappings) = (HashMap::default(), HashMap::default());
    for index in 0..profile.locations.len() {
        let location = profile.locations[index].clone();
        let names = location.lines.iter().map(|line| &profile.functions[line.function as usize].name);
        let wanted: Vec<_> = names.map(|name| binaries.get(name).and_then(Option::as_ref)).collect();
        if wanted.iter().all(|&mapping| is_one_binary(mapping, profile.mapping_of(&location))) {
            continue;
        }
        let first = profile.locations.len() as u32;
        for (line, mapping) in location.lines.into_iter().zip(wanted) {
            let mapping = mapping.map(|mapping| {
                *added_mappings.entry(mapping).or_insert_with(|| {
                    profile.mappings.push(mapping.clone());
                    profile.mappings.len() as u32 - 1
                })
            });
            profile.locations.push(Location { mapping, address: 0, lines: vec![line] });
        }
        replacements.insert(index as u32, first..profile.locations.len() as u32);
    }
    for sample in &mut profile.samples {
        let replaced =
            |&location: &u32| replacements.get(&location).cloned().unwrap_or(location..location + 1);
        sample.stack = sample.stack.iter().flat_map(replaced).collect();
    }
    profile.compact();
}
