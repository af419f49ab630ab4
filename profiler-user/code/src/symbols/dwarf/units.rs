//! The compilation units of a file. Each is parsed when it is first needed.

use std::cell::OnceCell;

use foldhash::HashSet;
use gimli::{DebugInfoOffset, Dwarf, Unit, UnitRef};

use super::ranges::{MAX_RANGES, RangeMap, listed};
use super::sections::Reader;

/// Holds `None` for a unit that cannot be read.
type LazyUnit<'a> = OnceCell<Option<Box<Unit<Reader<'a>>>>>;

/// In the order of their offsets.
pub struct Units<'a>(Vec<(DebugInfoOffset, LazyUnit<'a>)>);

impl<'a> Units<'a> {
    pub fn list(dwarf: &Dwarf<Reader<'a>>) -> Self {
        let offsets = dwarf.units().map_while(Result::ok).filter_map(|header| header.debug_info_offset());
        Self(offsets.map(|offset| (offset, OnceCell::new())).collect())
    }

    /// The unit that an offset lies in.
    pub fn get<'b>(
        &'b self,
        dwarf: &'b Dwarf<Reader<'a>>,
        offset: DebugInfoOffset,
    ) -> Option<UnitRef<'b, Reader<'a>>> {
        let (start, unit) = self.0[..self.0.partition_point(|(start, _)| *start <= offset)].last()?;
        let parse = || dwarf.unit(dwarf.debug_info.header_from_offset(*start).ok()?).ok().map(Box::new);
        Some(unit.get_or_init(parse).as_ref()?.unit_ref(dwarf))
    }
}

/// The addresses of each unit's code. They come from `.debug_aranges`, which is quick, or else from the unit itself.
pub fn unit_ranges(dwarf: &Dwarf<Reader>) -> RangeMap<DebugInfoOffset> {
    let mut ranges = Vec::new();
    for header in dwarf.debug_aranges.headers().map_while(Result::ok) {
        let own = header.entries().flatten().map(|entry| entry.range());
        ranges.extend(own.map(|range| (range.begin..range.end, header.debug_info_offset())));
    }
    let in_aranges: HashSet<_> = ranges.iter().map(|&(_, offset)| offset).collect();
    for header in dwarf.units().map_while(Result::ok) {
        if let Some(offset) = header.debug_info_offset().filter(|offset| !in_aranges.contains(offset))
            && header.type_() != gimli::UnitType::Partial
        {
            let own = listed(dwarf.unit(header).and_then(|unit| dwarf.unit_ranges(&unit)));
            ranges.extend(own.take(MAX_RANGES.saturating_sub(ranges.len())).map(|range| (range, offset)));
        }
    }
    RangeMap::new(ranges)
}
