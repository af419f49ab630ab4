//! One unit's functions, and the calls that were inlined into them. Each is known by the offset of its entry.

use std::ops::Range;

use foldhash::HashMap;
use gimli::{Abbreviation, DW_AT_low_pc, DW_AT_ranges, DW_TAG_inlined_subroutine, DW_TAG_subprogram};
use gimli::{UnitOffset, UnitRef};

use super::entries::{entries, has_any};
use super::ranges::{MAX_RANGES, RangeMap, listed};
use super::sections::Reader;

const MAX_INLINED: usize = 256;

pub struct Place {
    pub address: u64,
    /// The code around it, by its symbol or its frame description entry. An entry of DWARF that starts elsewhere is
    /// that of discarded code. Such code can seem to be anywhere, since its offsets are added to address 0.
    pub function: Option<Range<u64>>,
}

pub struct Functions {
    ranges: RangeMap<UnitOffset>,
    /// For each function that has been looked up, with callers before their callees.
    inlined: HashMap<UnitOffset, Box<[InlinedRange]>>,
}

struct InlinedRange {
    addresses: Range<u64>,
    call: UnitOffset,
    caller: UnitOffset,
}

impl Functions {
    pub fn parse(unit: UnitRef<Reader>) -> Self {
        let mut ranges = Vec::new();
        let functions = entries(unit, None).filter(|(_, _, kind)| kind.tag() == DW_TAG_subprogram);
        for (offset, _, kind) in functions {
            let room = MAX_RANGES - ranges.len();
            ranges.extend(code_of(unit, offset, kind).take(room).map(|range| (range, offset)));
        }
        Self { ranges: RangeMap::new(ranges), inlined: HashMap::default() }
    }

    /// The function at an address, and then the inlined calls there from the outermost in.
    pub fn at(&mut self, unit: UnitRef<Reader>, Place { address, function }: &Place) -> Vec<UnitOffset> {
        let function = match function {
            Some(code) => self.ranges.starting_like(code),
            None => self.ranges.covering(*address).next(),
        };
        let Some(&function) = function else { return Vec::new() };
        let mut chain = vec![function];
        for range in self.inlined.entry(function).or_insert_with(|| inlined_ranges(unit, function)) {
            if range.addresses.contains(address) && chain.last() == Some(&range.caller) {
                chain.push(range.call);
            }
        }
        chain.truncate(1 + MAX_INLINED);
        chain
    }
}

fn inlined_ranges(unit: UnitRef<Reader>, function: UnitOffset) -> Box<[InlinedRange]> {
    let mut ranges = Vec::new();
    // The functions and calls around the current entry, each with its depth.
    let mut callers = vec![(0, function)];
    for (offset, depth, kind) in entries(unit, Some(function)).skip(1) {
        while callers.pop_if(|(caller_depth, _)| *caller_depth >= depth).is_some() {}
        let Some(&(_, caller)) = callers.last() else { break };
        if kind.tag() == DW_TAG_inlined_subroutine {
            let code = code_of(unit, offset, kind).take(MAX_RANGES - ranges.len());
            ranges.extend(code.map(|addresses| InlinedRange { addresses, call: offset, caller }));
        }
        if [DW_TAG_inlined_subroutine, DW_TAG_subprogram].contains(&kind.tag()) {
            callers.push((depth, offset));
        }
    }
    ranges.into()
}

fn code_of(
    unit: UnitRef<Reader>,
    offset: UnitOffset,
    kind: &Abbreviation,
) -> impl Iterator<Item = Range<u64>> {
    // Most functions in C++ are only declared, and need not be read.
    let has_code = has_any(kind, &[DW_AT_low_pc, DW_AT_ranges]);
    let ranges = has_code.then(|| listed(unit.entry(offset).and_then(|entry| unit.die_ranges(&entry))));
    ranges.into_iter().flatten()
}
