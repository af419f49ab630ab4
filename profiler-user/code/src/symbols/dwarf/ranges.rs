//! Finding the unit, function or sequence of lines that covers an address.

use std::ops::Range;

/// No more ranges than this are read for one file, unit or function. Real ones are far below it.
pub const MAX_RANGES: usize = 1 << 22;
/// How many ranges that start before an address are tried. They overlap only where the linker has merged code.
const MAX_LOOK_BACK: usize = 16;

pub struct RangeMap<T>(Vec<(Range<u64>, T)>);

impl<T> RangeMap<T> {
    pub fn new(mut entries: Vec<(Range<u64>, T)>) -> Self {
        // The linker leaves the code that it has discarded at address 0.
        entries.retain(|(range, _)| range.start != 0 && !range.is_empty());
        // Of several copies of a function it keeps the first, so the search must get to that one first.
        entries.reverse();
        entries.sort_by_key(|(range, _)| range.start);
        entries.shrink_to_fit();
        Self(entries)
    }

    pub fn get(&self, address: u64) -> Option<&T> {
        let before = &self.0[..self.0.partition_point(|(range, _)| range.start <= address)];
        let (_, value) = before.iter().rev().take(MAX_LOOK_BACK).find(|(range, _)| address < range.end)?;
        Some(value)
    }
}

/// The ranges of a list, up to its first fault.
pub fn listed<R: gimli::Reader>(
    list: gimli::Result<gimli::RangeIter<R>>,
) -> impl Iterator<Item = Range<u64>> {
    list.into_iter().flatten().map_while(Result::ok).map(|range| range.begin..range.end)
}
