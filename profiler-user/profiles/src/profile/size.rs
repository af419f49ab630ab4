//! How much memory a profile takes, for those who must stay within a limit.

use super::Profile;

/// What a recording's rows typically take, with the allocator's overhead and an index to find them by. A location
/// includes its share of functions and their names.
const STACK_BYTES: usize = 200;
const LOCATION_BYTES: usize = 600;
const LABEL_SET_BYTES: usize = 1400;

pub struct Size {
    pub stacks: usize,
    pub frames: usize,
    pub locations: usize,
    pub label_sets: usize,
}

impl Size {
    pub fn bytes(&self) -> u64 {
        let tables = self.locations * LOCATION_BYTES + self.label_sets * LABEL_SET_BYTES;
        (tables + self.stacks * STACK_BYTES + self.frames * size_of::<u32>()) as u64
    }
}

impl Profile {
    pub fn bytes(&self) -> u64 {
        let (stacks, frames) =
            (self.samples.len(), self.samples.iter().map(|sample| sample.stack.len()).sum());
        Size { stacks, frames, locations: self.locations.len(), label_sets: self.label_sets.len() }.bytes()
    }
}
