//! A quick pass over a unit's entries.

use gimli::{Abbreviation, DwAt, UnitOffset, UnitRef};

use super::sections::Reader;

/// Each entry's offset, depth and abbreviation, up to the first fault. Skipping the attributes is much quicker than
/// reading them.
pub fn entries<'a>(
    unit: UnitRef<'a, Reader>,
    first: Option<UnitOffset>,
) -> impl Iterator<Item = (UnitOffset, isize, &'a Abbreviation)> {
    let mut entries = unit.unit.entries_raw(first).ok();
    std::iter::from_fn(move || {
        let entries = entries.as_mut()?;
        loop {
            let (offset, depth) = (entries.next_offset(), entries.next_depth());
            if let Some(abbreviation) = entries.read_abbreviation().ok()? {
                entries.skip_attributes(abbreviation.attributes()).ok()?;
                return Some((offset, depth, abbreviation));
            }
        }
    })
}

pub fn has_any(kind: &Abbreviation, attributes: &[DwAt]) -> bool {
    kind.attributes().iter().any(|attribute| attributes.contains(&attribute.name()))
}
