//! Chooses the binary. A sample profile knows functions only by name, so it can describe only one.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use crate::profile::{CodeKind, Location, Profile, printable};

const MAX_LISTED: usize = 8;

/// The file name of a location's binary, if that is a compiler's work.
pub fn name_of<'a>(profile: &'a Profile, location: &Location) -> Option<&'a str> {
    let mapping = profile.mapping_of(location).filter(|mapping| mapping.kind == CodeKind::Native)?;
    Some(mapping.file_name()).filter(|name| !name.is_empty() && !name.starts_with('['))
}

/// `leaves` gives locations and their samples. A path is taken for its file name, since the binary may have moved.
pub fn choose<'a>(
    profile: &'a Profile,
    leaves: impl Iterator<Item = (u32, u64)>,
    wanted: Option<&str>,
) -> Result<&'a str, String> {
    let mut totals = BTreeMap::<_, u64>::new();
    for (leaf, samples) in leaves {
        if let Some(name) = name_of(profile, &profile.locations[leaf as usize]) {
            let total = totals.entry(name).or_default();
            *total = total.saturating_add(samples);
        }
    }
    let mut names: Vec<_> = totals.keys().copied().collect();
    names.sort_by_key(|name| (is_library(name), Reverse(totals[name])));
    let busiest = names.first().ok_or("no sample is in the code of a known binary")?;
    let Some(wanted) = wanted else { return Ok(busiest) };
    names.iter().copied().find(|&name| Some(name) == wanted.rsplit('/').next()).ok_or_else(|| {
        let listed = names[..names.len().min(MAX_LISTED)].join(", ");
        format!("no sample is in a binary called {}; some are in {}", printable(wanted), printable(&listed))
    })
}

fn is_library(name: &str) -> bool {
    name.ends_with(".so") || name.contains(".so.")
}
