//! Checking DWARF before blazesym reads it. blazesym opens whatever path a file links to, believes the
//! size that a packed section claims, and recurses as deep as entries nest.

use gimli::{DebugAbbrev, DebugInfo, LittleEndian};

use crate::binary::Layout;

const MAX_NESTING: isize = 2000;
/// A trusted file with more than this, or with packed DWARF, is not read an extra time for its nesting.
const QUICK_TO_SCAN: u64 = 1 << 20;

pub fn is_safe_to_parse(layout: &Layout, bytes: &[u8], trusted: bool) -> bool {
    let has = |name| layout.section(name).is_some();
    let is_slow_to_scan =
        layout.section(".debug_info").is_some_and(|info| info.compressed || info.extent.size > QUICK_TO_SCAN);
    (has(".debug_info") || has(".debug_line"))
        && (trusted || ![".gnu_debuglink", ".gnu_debugaltlink", ".debug_sup"].into_iter().any(has))
        && layout.is_complete
        && layout.sections.iter().all(|section| section.is_sound(bytes, !trusted))
        && (trusted && is_slow_to_scan || {
            let content =
                |name| layout.section(name).and_then(|section| section.content(bytes)).unwrap_or_default();
            !nests_too_deep(&content(".debug_info"), &content(".debug_abbrev"))
        })
}

/// A unit is read up to its first fault, where blazesym stops too.
fn nests_too_deep(info: &[u8], abbreviations: &[u8]) -> bool {
    let abbreviations = DebugAbbrev::new(abbreviations, LittleEndian);
    let units = DebugInfo::new(info, LittleEndian).units().map_while(Result::ok);
    // Each level takes at least a byte.
    units.filter(|unit| unit.unit_length() > MAX_NESTING as usize).any(|unit| {
        let scan = || -> gimli::Result<bool> {
            let abbreviations = unit.abbreviations(&abbreviations)?;
            let mut entries = unit.entries_raw(&abbreviations, None)?;
            while !entries.is_empty() && entries.next_depth().abs() <= MAX_NESTING {
                if let Some(abbreviation) = entries.read_abbreviation()? {
                    entries.skip_attributes(abbreviation.attributes())?;
                }
            }
            Ok(entries.next_depth().abs() > MAX_NESTING)
        };
        scan() == Ok(true)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nesting_is_limited_and_length_is_not() {
        // One abbreviation: an inlined call with children and no attributes.
        let abbreviations = [1, 0x1d, 1, 0, 0, 0];
        let unit = |entries: &[u8]| {
            [&(entries.len() as u32 + 7).to_le_bytes()[..], &[4, 0, 0, 0, 0, 0, 8], entries].concat()
        };
        assert!(!nests_too_deep(&unit(&[1, 0].repeat(5000)), &abbreviations));
        assert!(nests_too_deep(&unit(&[1; 5000]), &abbreviations));
    }
}
