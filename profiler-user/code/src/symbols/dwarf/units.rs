//! The compilation units of a file. Each is parsed when it is first needed.

use std::cell::OnceCell;

use foldhash::HashSet;
use gimli::{DebugInfoOffset, Dwarf, Unit};

use super::ranges::{MAX_RANGES, RangeMap, listed};
use super::scopes::Scopes;
use super::sections::Reader;

pub struct ParsedUnit<'a> {
    pub unit: Unit<Reader<'a>>,
    pub scopes: OnceCell<Scopes>,
}

/// Holds `None` for a unit that cannot be read.
type LazyUnit<'a> = OnceCell<Option<Box<ParsedUnit<'a>>>>;

/// In the order of their offsets.
pub struct Units<'a>(Vec<(DebugInfoOffset, LazyUnit<'a>)>);

impl<'a> Units<'a> {
    pub fn list(dwarf: &Dwarf<Reader<'a>>) -> Self {
        let offsets = dwarf.units().map_while(Result::ok).filter_map(|header| header.debug_info_offset());
        Self(offsets.map(|offset| (offset, OnceCell::new())).collect())
    }

    /// The unit that an offset lies in.
    pub fn get(&self, dwarf: &Dwarf<Reader<'a>>, offset: DebugInfoOffset) -> Option<&ParsedUnit<'a>> {
        let (start, unit) = self.0[..self.0.partition_point(|(start, _)| *start <= offset)].last()?;
        unit.get_or_init(|| parse(dwarf, *start)).as_deref()
    }

    /// Finds the split unit that belongs to a skeleton, and gives it the addresses that only the linker knew.
    pub fn join(&mut self, dwarf: &Dwarf<Reader<'a>>, skeleton: &Unit<Reader>) -> Option<DebugInfoOffset> {
        self.0.iter_mut().find_map(|(offset, cell)| {
            let mut split = parse(dwarf, *offset).filter(|split| split.unit.dwo_id == skeleton.dwo_id)?;
            (split.unit.low_pc, split.unit.addr_base) = (skeleton.low_pc, skeleton.addr_base);
            if skeleton.header.version() < 5 {
                split.unit.rnglists_base = skeleton.rnglists_base;
            }
            *cell = Some(split).into();
            Some(*offset)
        })
    }
}

fn parse<'a>(dwarf: &Dwarf<Reader<'a>>, offset: DebugInfoOffset) -> Option<Box<ParsedUnit<'a>>> {
    let unit = dwarf.unit(dwarf.unit_header(offset).ok()?).ok()?;
    Some(Box::new(ParsedUnit { unit, scopes: OnceCell::new() }))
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
