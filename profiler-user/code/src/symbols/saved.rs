//! Adding names to a finished profile, once its debug files are at hand.

use std::collections::{BTreeMap, BTreeSet};

use profiler_common::address::ElfAddress;
use profiler_profiles::{CodeKind, Location, Mapping, Profile};

use super::file::FileSymbols;
use super::memory::{MemoryRequest, SHARE_OF_LIMIT};
use crate::binary::{DebugFinder, Layout, LinkedFiles};

/// What stands for a function without a name.
pub fn placeholder(binary: &str, function_start: u64) -> String {
    format!("{binary}+{function_start:#x}")
}

/// Of the binaries that have unnamed frames.
pub fn unnamed_build_ids(profile: &Profile) -> BTreeSet<String> {
    let unnamed = profile.locations.iter().filter(|location| is_unnamed(profile, location));
    unnamed.filter_map(|location| build_id(profile, location)).map(str::to_owned).collect()
}

/// Names the frames of the given builds again, and returns how many had no name before.
/// No file takes more than the symbols' share of the memory limit.
pub fn add_names(
    profile: &mut Profile,
    finder: &DebugFinder,
    build_ids: &BTreeSet<String>,
    memory_limit: Option<u64>,
) -> usize {
    let mut by_build: BTreeMap<&String, Vec<usize>> = BTreeMap::new();
    for (index, location) in profile.locations.iter().enumerate() {
        if let Some(id) = build_id(profile, location).and_then(|id| build_ids.get(id)) {
            by_build.entry(id).or_default().push(index);
        }
    }
    let mut newly_named = 0;
    for (id, indices) in by_build {
        let Some(debug) = finder.by_build_id(&id.to_ascii_lowercase()) else { continue };
        let mut room = memory_limit.map_or(u64::MAX, |limit| limit / SHARE_OF_LIMIT);
        let mut grant = |request| match request {
            MemoryRequest::WouldFit(bytes) => bytes <= room,
            MemoryRequest::Symbols(bytes) | MemoryRequest::Dwarf(bytes) => {
                room.checked_sub(bytes).inspect(|&left| room = left).is_some()
            }
        };
        let linked = LinkedFiles::of_debug_file(finder, &debug, None);
        let symbols = FileSymbols::load(&debug.file, &debug.layout, linked, &mut grant);
        let found = debug.file.read(|bytes| {
            let frames = indices.iter().map(|&index| {
                let location = &profile.locations[index];
                let address = elf_address(profile.mapping_of(location)?, location.address, &debug.layout)?;
                Some((index, symbols.frames(bytes, address, None, &mut grant)))
                    .filter(|(_, frames)| !frames.is_empty())
            });
            frames.flatten().collect::<Vec<_>>()
        });
        for (index, frames) in found.into_iter().flatten() {
            let location = &profile.locations[index];
            let was_unnamed = is_unnamed(profile, location);
            // Lines that are already there may have been edited by a blocklist.
            if !was_unnamed && location.lines.iter().any(|line| line.line != 0) {
                continue;
            }
            newly_named += usize::from(was_unnamed);
            let lines = frames.into_iter().map(|frame| {
                let line = frame.line_in(profile.functions.len() as u32);
                profile.functions.push(frame.function);
                line
            });
            profile.locations[index].lines = lines.collect();
        }
    }
    profile.compact();
    newly_named
}

fn build_id<'a>(profile: &'a Profile, location: &Location) -> Option<&'a str> {
    let mapping = profile.mapping_of(location).filter(|mapping| mapping.kind == CodeKind::Native)?;
    Some(mapping.build_id.as_str()).filter(|id| !id.is_empty())
}

/// Code outside any binary is called after its mapping when it has no name.
pub fn is_unnamed(profile: &Profile, location: &Location) -> bool {
    let binary = profile.mapping_of(location).map_or("", Mapping::file_name);
    location.lines.iter().all(|line| {
        profile.functions[line.function as usize]
            .name
            .strip_prefix(binary)
            .is_some_and(|rest| rest.starts_with("+0x") || rest.is_empty() && binary.starts_with('['))
    })
}

/// Our mappings start at the page of a segment's own address. Other tools' start where a process had it.
pub fn elf_address(mapping: &Mapping, address: u64, layout: &Layout) -> Option<ElfAddress> {
    let first_pages: Vec<_> = layout.code().map(|segment| segment.address.0 & !0xfff).collect();
    match first_pages[..] {
        _ if first_pages.contains(&mapping.start) => Some(ElfAddress(address)),
        [only] => only.checked_add(address.checked_sub(mapping.start)?).map(ElfAddress),
        _ => None,
    }
}
