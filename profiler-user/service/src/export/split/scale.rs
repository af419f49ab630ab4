//! Upper bounds for the encoded size of rows, in pprof and in OTLP alike.

use foldhash::HashSet;
use profiler_profiles::{Profile, Sample};

use super::text_of;

/// A profile's header, the envelope round it, and a `[truncated]` frame.
pub const PIECE: usize = 512;

/// Remembers what one piece holds already.
#[derive(Default)]
pub struct Scale {
    label_sets: HashSet<u32>,
    locations: HashSet<u32>,
    mappings: HashSet<u32>,
    functions: HashSet<u32>,
}

impl Scale {
    /// Without its frames.
    pub fn row(&mut self, window: &Profile, sample: &Sample) -> usize {
        let labels = &window.label_sets[sample.label_set as usize];
        let mut bytes = 32 + 10 * labels.len();
        if self.label_sets.insert(sample.label_set) {
            bytes += 256;
            bytes += labels.iter().map(|it| 40 + it.key.len() + text_of(it).len()).sum::<usize>();
        }
        bytes
    }

    pub fn frame(&mut self, window: &Profile, index: u32) -> usize {
        let mut bytes = 3;
        if !self.locations.insert(index) {
            return bytes;
        }
        let location = &window.locations[index as usize];
        bytes += 28 + 17 * location.lines.len();
        if let Some(mapping) = location.mapping.filter(|&mapping| self.mappings.insert(mapping)) {
            let mapping = &window.mappings[mapping as usize];
            bytes += 96 + mapping.path.len() + mapping.build_id.len();
        }
        for line in location.lines.iter().filter(|line| self.functions.insert(line.function)) {
            let function = &window.functions[line.function as usize];
            bytes += 30 + function.name.len() + function.system_name.len() + function.file.len();
        }
        bytes
    }
}
