//! Self and total values, for any way of telling frames apart: by function, by line or by instruction.

use std::hash::Hash;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::Serialize;

use super::{FrameTable, Location, Profile};

/// One function of a location, inlined or not. What is not known is empty or 0.
#[derive(Clone, Copy)]
pub struct Place<'a> {
    /// Its index in the [`FrameTable`].
    pub frame: u32,
    pub file: &'a str,
    pub line: i64,
    /// 0 too if the function starts in another file.
    pub start_line: i64,
    pub location: &'a Location,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize)]
pub struct SelfAndTotal {
    /// Of the samples in which it is innermost.
    pub own: i64,
    /// Of the samples that have it anywhere in the stack, each counted once.
    pub total: i64,
}

/// A profile's places, each under a key. The places with one key count as one.
pub struct Places<'a, K> {
    profile: &'a Profile,
    pub keys: IndexSet<K, RandomState>,
    /// The index of each place's key: innermost first, one location after another.
    indices: Vec<Option<u32>>,
    /// Where each location starts in `indices`, and where the last one ends.
    starts: Vec<usize>,
}

impl Place<'_> {
    /// 0 unless both its file and its line are known.
    pub fn line_number(&self) -> usize {
        if self.file.is_empty() { 0 } else { self.line.try_into().unwrap_or(0) }
    }
}

impl SelfAndTotal {
    pub fn add(&mut self, other: Self) {
        self.own = self.own.saturating_add(other.own);
        self.total = self.total.saturating_add(other.total);
    }

    pub fn of_sample(value: i64, is_innermost: bool) -> Self {
        Self { own: if is_innermost { value } else { 0 }, total: value }
    }
}

impl<'a, K: Hash + Eq> Places<'a, K> {
    /// A place without a key is left out.
    pub fn new(
        profile: &'a Profile,
        table: &FrameTable,
        mut key_of: impl FnMut(Place<'a>) -> Option<K>,
    ) -> Self {
        let (mut keys, mut indices, mut starts) = (IndexSet::default(), Vec::new(), vec![0]);
        for (location, index) in profile.locations.iter().zip(0..) {
            for (depth, frame) in table.frames_of(&[index]).rev().enumerate() {
                let mut place = Place { frame, file: "", line: 0, start_line: 0, location };
                if let Some(line) = location.lines.get(depth) {
                    let function = &profile.functions[line.function as usize];
                    (place.file, place.line) = (&function.file, line.line);
                    if function.start_file.is_empty() {
                        place.start_line = function.start_line;
                    }
                }
                indices.push(key_of(place).map(|key| keys.insert_full(key).0 as u32));
            }
            starts.push(indices.len());
        }
        Self { profile, keys, indices, starts }
    }

    /// Visits each key of each sample once, with the sample's index, the key's, and whether the sample ends in it.
    pub fn each(&self, mut visit: impl FnMut(usize, usize, bool)) {
        let mut latest_samples = vec![usize::MAX; self.keys.len()];
        for (number, sample) in self.profile.samples.iter().enumerate() {
            let mut is_innermost = true;
            for location in sample.stack.iter().map(|&location| location as usize) {
                for key in &self.indices[self.starts[location]..self.starts[location + 1]] {
                    if let Some(key) = key.map(|key| key as usize)
                        && std::mem::replace(&mut latest_samples[key], number) != number
                    {
                        visit(number, key, is_innermost);
                    }
                    is_innermost = false;
                }
            }
        }
    }

    /// In the default sample type, for each key that a sample has.
    pub fn sums(self) -> impl Iterator<Item = (K, SelfAndTotal)> {
        let (mut sums, column) =
            (vec![None::<SelfAndTotal>; self.keys.len()], self.profile.metadata.default_column());
        self.each(|sample, key, is_innermost| {
            sums[key]
                .get_or_insert_default()
                .add(SelfAndTotal::of_sample(self.profile.samples[sample].value(column), is_innermost));
        });
        self.keys.into_iter().zip(sums).filter_map(|(key, sum)| Some((key, sum?)))
    }
}
