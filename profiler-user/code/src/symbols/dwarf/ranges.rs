//! Finding the unit, function or sequence of lines that covers an address.

use std::ops::Range;

/// No more ranges than this are read for one file, unit or function. Real ones are far below it.
pub const MAX_RANGES: usize = 1 << 22;
/// How many ranges that start before an address are tried. They overlap only where code was merged or discarded.
const MAX_LOOK_BACK: usize = 16;

pub struct RangeMap<T>(Vec<(Range<u64>, T)>);

impl<T> RangeMap<T> {
    pub fn new(mut entries: Vec<(Range<u64>, T)>) -> Self {
        // Linkers put discarded code at address 0, or at 1 where 0 would end a list. At -1 it covers nothing.
        entries.retain(|(range, _)| range.start > 1 && !range.is_empty());
        // Of several copies of a function it keeps the first, so the search must get to that one first.
        entries.reverse();
        entries.sort_by_key(|(range, _)| range.start);
        entries.shrink_to_fit();
        Self(entries)
    }

    /// The values whose ranges cover an address, from the nearest start on.
    pub fn covering(&self, address: u64) -> impl Iterator<Item = &T> {
        self.up_to(address).filter(move |(range, _)| address < range.end).map(|(_, value)| value)
    }

    /// The value whose range starts where this one does. Of several, the one that ends there too is best.
    pub fn starting_like(&self, wanted: &Range<u64>) -> Option<&T> {
        let same_start = self.up_to(wanted.start).take_while(|(range, _)| range.start == wanted.start);
        same_start.min_by_key(|(range, _)| range.end != wanted.end).map(|(_, value)| value)
    }

    fn up_to(&self, address: u64) -> impl Iterator<Item = &(Range<u64>, T)> {
        self.0[..self.0.partition_point(|(range, _)| range.start <= address)].iter().rev().take(MAX_LOOK_BACK)
    }
}

/// The ranges of a list, up to its first fault.
pub fn listed<R: gimli::Reader>(
    list: gimli::Result<gimli::RangeIter<R>>,
) -> impl Iterator<Item = Range<u64>> {
    list.into_iter().flatten().map_while(Result::ok).map(|range| range.begin..range.end)
}
