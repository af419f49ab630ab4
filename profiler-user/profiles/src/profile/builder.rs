//! Builds a profile in which nothing is stored twice.

use std::hash::Hash;

use anyhow::{Context, Result, ensure};
use foldhash::fast::RandomState;
use indexmap::{IndexMap, IndexSet};

use super::{Function, Label, Line, Location, Mapping, Metadata, Profile, Sample, Size};

/// Of one stack.
pub const MAX_DEPTH: usize = 65_536;
/// Stacks, locations, functions, mappings and label sets together.
pub const MAX_ROWS: usize = 8_000_000;
/// Of all distinct stacks together.
pub const MAX_FRAMES: usize = 200_000_000;
pub const MAX_TEXT_BYTES: usize = 512 << 20;

type Set<T> = IndexSet<T, RandomState>;

#[derive(Clone, Debug, Default)]
pub struct Builder {
    mappings: Set<Mapping>,
    functions: Set<Function>,
    locations: Set<Location>,
    label_sets: Set<Vec<Label>>,
    /// A key is a stack with its label set behind it.
    samples: IndexMap<Vec<u32>, Vec<i64>, RandomState>,
    frames: usize,
    text_bytes: usize,
}

impl Builder {
    pub fn mapping(&mut self, mapping: Mapping) -> u32 {
        let bytes = mapping.path.len() + mapping.build_id.len();
        intern(&mut self.mappings, mapping, bytes, &mut self.text_bytes)
    }

    /// A mapping of which only the name is known.
    pub fn binary(&mut self, path: &str) -> u32 {
        self.mapping(Mapping::named(path))
    }

    pub fn function(&mut self, function: Function) -> u32 {
        let bytes = function.name.len()
            + function.system_name.len()
            + function.file.len()
            + function.start_file.len();
        intern(&mut self.functions, function, bytes, &mut self.text_bytes)
    }

    pub fn location(&mut self, location: Location) -> u32 {
        let bytes = size_of_val(&*location.lines);
        intern(&mut self.locations, location, bytes, &mut self.text_bytes)
    }

    /// A location with one function and no source line.
    pub fn frame(&mut self, function: u32, mapping: Option<u32>, address: u64) -> u32 {
        self.location(Location { mapping, address, lines: vec![Line::new(function, 0)] })
    }

    pub fn location_at(&self, index: u32) -> &Location {
        &self.locations[index as usize]
    }

    /// The labels must be sorted.
    pub fn label_set(&mut self, labels: Vec<Label>) -> u32 {
        let bytes = labels.iter().map(|label| size_of::<Label>() + label.value.text().len()).sum();
        intern(&mut self.label_sets, labels, bytes, &mut self.text_bytes)
    }

    /// Adds to a sample, and returns its index. The stack is leaf first, and is left as it was.
    pub fn add(&mut self, stack: &mut Vec<u32>, label_set: u32, values: &[i64]) -> Result<usize> {
        stack.push(label_set);
        let index = match self.samples.get_index_of(stack.as_slice()) {
            Some(index) => self.add_to(index, values).map(|()| index)?,
            None => {
                self.frames += stack.len();
                self.check(stack.len() - 1)?;
                self.samples.insert_full(stack.clone(), values.to_vec()).0
            }
        };
        stack.pop();
        Ok(index)
    }

    pub fn add_to(&mut self, sample: usize, values: &[i64]) -> Result<()> {
        for (sum, value) in self.samples[sample].iter_mut().zip(values) {
            *sum = sum.checked_add(*value).context("a sum is beyond 64 bits")?;
        }
        Ok(())
    }

    /// Fails beyond the limits, with a stack of this depth under way.
    pub fn check(&self, depth: usize) -> Result<()> {
        let tables =
            self.mappings.len() + self.functions.len() + self.locations.len() + self.label_sets.len();
        ensure!(depth <= MAX_DEPTH, "a stack is deeper than the limit of {MAX_DEPTH} frames");
        ensure!(
            tables + self.samples.len() <= MAX_ROWS,
            "over the limit of {MAX_ROWS} distinct stacks and frames"
        );
        ensure!(self.frames <= MAX_FRAMES, "the stacks are over the limit of {MAX_FRAMES} frames");
        ensure!(
            self.text_bytes <= MAX_TEXT_BYTES,
            "the names are over the limit of {} MiB",
            MAX_TEXT_BYTES >> 20
        );
        Ok(())
    }

    pub fn stacks(&self) -> usize {
        self.samples.len()
    }

    pub fn label_sets(&self) -> usize {
        self.label_sets.len()
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> u64 {
        let (stacks, frames) = (self.stacks(), self.frames);
        let size = Size { stacks, frames, locations: self.locations.len(), label_sets: self.label_sets() };
        // The names may be far longer than is typical.
        size.bytes().max(self.text_bytes as u64)
    }

    pub fn finish(self, metadata: Metadata) -> Profile {
        let samples = self.samples.into_iter().map(|(mut stack, values)| {
            let label_set = stack.pop().unwrap_or_default();
            Sample { stack, label_set, values }
        });
        Profile {
            metadata,
            mappings: self.mappings.into_iter().collect(),
            functions: self.functions.into_iter().collect(),
            locations: self.locations.into_iter().collect(),
            label_sets: self.label_sets.into_iter().collect(),
            samples: samples.collect(),
        }
    }
}

fn intern<T: Hash + Eq>(set: &mut Set<T>, row: T, bytes: usize, total_bytes: &mut usize) -> u32 {
    let (index, is_new) = set.insert_full(row);
    *total_bytes += if is_new { bytes } else { 0 };
    index as u32
}
