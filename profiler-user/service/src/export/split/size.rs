//! Upper bounds for the encoded size of rows, in pprof and in OTLP alike.

use foldhash::HashSet;
use profiler_profiles::{Metadata, Profile, Sample, ValueType};

/// The columns that are not implied by others. The count of samples and the period stand for the period's type.
pub fn distinct_columns(metadata: &Metadata) -> impl Iterator<Item = usize> {
    let is_implied = |kind: &ValueType| {
        metadata.count_column().is_some() && !kind.is_samples() && metadata.period_type.as_ref() == Some(kind)
    };
    (0..metadata.sample_types.len()).filter(move |&column| !is_implied(&metadata.sample_types[column]))
}

/// Remembers what one piece holds already.
#[derive(Default)]
pub struct PieceSize {
    /// OTLP repeats a piece's header and its rows for each distinct column.
    copies: usize,
    label_sets: HashSet<u32>,
    locations: HashSet<u32>,
    mappings: HashSet<u32>,
    functions: HashSet<u32>,
}

impl PieceSize {
    pub fn new(metadata: &Metadata) -> Self {
        Self { copies: distinct_columns(metadata).count().max(1), ..Self::default() }
    }

    /// A profile's header, the envelope round it, and a `[truncated]` frame.
    pub fn header(&self) -> usize {
        512 * self.copies
    }

    /// The size of a sample without its frames.
    pub fn row(&mut self, window: &Profile, sample: &Sample) -> usize {
        let labels = &window.label_sets[sample.label_set as usize];
        let mut bytes = 32 * self.copies + 10 * labels.len();
        if self.label_sets.insert(sample.label_set) {
            bytes += 256;
            bytes += labels.iter().map(|it| 40 + it.key.len() + it.value.text().len()).sum::<usize>();
        }
        bytes
    }

    pub fn frame(&mut self, window: &Profile, index: u32) -> usize {
        let mut bytes = 3;
        if !self.locations.insert(index) {
            return bytes;
        }
        let location = &window.locations[index as usize];
        bytes += 28 + 24 * location.lines.len();
        if let Some(mapping) = location.mapping.filter(|&mapping| self.mappings.insert(mapping)) {
            let mapping = &window.mappings[mapping as usize];
            bytes += 96 + mapping.path.len() + mapping.build_id.len() + mapping.htlhash.len();
        }
        for line in location.lines.iter().filter(|line| self.functions.insert(line.function)) {
            let function = &window.functions[line.function as usize];
            bytes += 36 + function.name.len() + function.system_name.len() + function.file.len();
        }
        bytes
    }
}
