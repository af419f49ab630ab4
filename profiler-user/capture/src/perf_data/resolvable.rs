//! Finds out for which frames perf would come to our name by itself.

use std::cell::LazyCell;

use foldhash::HashMap;
use profiler_code::binary::{Binary, DebugFinder, MappedFile, VDSO_PATH, hex};
use profiler_code::symbols::{KernelSymbols, is_unnamed, kernel_build_id, listed_names, symbol_address};
use profiler_common::address::{ElfAddress, FileOffset};
use profiler_profiles::formats::perf_data::{KernelImage, Resolvable};
use profiler_profiles::timeline::Timeline;
use profiler_profiles::{CodeKind, Location, Mapping, Profile};
use profiler_support::files::open_regular;

use super::provenance::is_this_host;

pub fn examine(parts: &[Timeline]) -> Resolvable {
    let mut kernel = LazyCell::new(running_kernel);
    let mut uses_kernel = false;
    let examine_part = |part: &Timeline| {
        let profile = &part.profile;
        let mut by_mapping = HashMap::<_, Vec<_>>::default();
        for (index, location) in profile.locations.iter().enumerate() {
            profile
                .mapping_of(location)
                .into_iter()
                .for_each(|it| by_mapping.entry(it).or_default().push(index));
        }
        // The kernel's addresses are a secret of this host, which a redacted profile must not gain.
        let is_from_here = profile.metadata.notes.hosts.iter().any(|host| is_this_host(host));
        let mut verdicts = vec![false; profile.locations.len()];
        for (mapping, indices) in by_mapping {
            let locations: Vec<_> = indices.iter().map(|&index| &profile.locations[index]).collect();
            let found = match (mapping.kind, &*mapping.path) {
                (CodeKind::Native, _) => in_binary(profile, mapping, &locations),
                (CodeKind::Kernel, "[kernel.kallsyms]")
                    if is_from_here && let Some((image, symbols)) = &mut *kernel =>
                {
                    let is_there = |location: &&Location| {
                        let frames = symbols.stack(&[image.code.start.wrapping_add(location.address)]);
                        location.address < image.code.end - image.code.start
                            && frames[0]
                                .name
                                .as_deref()
                                .is_some_and(|name| is_called(profile, location, name))
                    };
                    let found: Vec<_> = locations.iter().map(is_there).collect();
                    uses_kernel |= found.contains(&true);
                    found
                }
                _ => Vec::new(),
            };
            indices.into_iter().zip(found).for_each(|(index, is_found)| verdicts[index] = is_found);
        }
        verdicts
    };
    let locations = parts.iter().map(examine_part).collect();
    Resolvable { locations, kernel: uses_kernel.then(|| Some(kernel.take()?.0)).flatten() }
}

fn running_kernel() -> Option<(KernelImage, KernelSymbols)> {
    let list = std::fs::read_to_string("/proc/kallsyms").ok()?;
    let [anchor, start, end] = ["_text", "_stext", "_etext"].map(|name| symbol_address(&list, name));
    let mut symbols = KernelSymbols::default();
    symbols.use_list(&list, 0, &[]);
    Some((KernelImage { anchor: anchor?, code: start?..end?, build_id: kernel_build_id() }, symbols))
}

fn is_called(profile: &Profile, location: &Location, name: &str) -> bool {
    location.lines.last().is_some_and(|line| profile.functions[line.function as usize].name == name)
}

fn in_binary(profile: &Profile, mapping: &Mapping, locations: &[&Location]) -> Vec<bool> {
    let binary = match &*mapping.path {
        VDSO_PATH => profiler_code::binary::vdso().ok(),
        path if path.starts_with('/') => (open_regular(path).and_then(MappedFile::new).ok())
            .and_then(|file| Binary::new(path.into(), file, None).ok()),
        _ => None,
    };
    let is_same =
        |binary: &Binary| mapping.build_id.is_empty() || mapping.build_id == hex(&binary.layout.build_id);
    let Some(binary) = binary.filter(is_same) else { return vec![false; locations.len()] };
    let own_address = |location: &&Location| {
        let offset =
            FileOffset(location.address.wrapping_sub(mapping.start).wrapping_add(mapping.file_offset));
        binary
            .layout
            .code_at_offset(offset)
            .map_or(ElfAddress(u64::MAX), |segment| segment.address_of(offset))
    };
    let addresses: Vec<_> = locations.iter().map(own_address).collect();
    let names = listed_names(&binary, &DebugFinder::new(Vec::new(), None), &addresses);
    let agrees = |(location, name): (&&Location, Option<String>)| match name {
        Some(name) => is_called(profile, location, &name),
        None => is_unnamed(profile, location),
    };
    locations.iter().zip(names).map(agrees).collect()
}
