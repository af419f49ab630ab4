//! Makes a window's rows acceptable to every server, and copies a range of them.

use std::ops::Range;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use profiler_profiles::{Function, Profile, Sample, TRUNCATED};

/// Of a longer text Pyroscope would keep only the end.
const MAX_TEXT_BYTES: usize = 65_535;
const UNKNOWN: &str = "[unknown]";

pub fn shorten(text: &mut String, max_bytes: usize) {
    text.truncate(text.floor_char_boundary(max_bytes));
}

pub fn cut_root(stack: &mut Vec<u32>, kept: usize, truncated: u32) {
    stack.truncate(kept);
    stack.push(truncated);
}

/// Leaves out the notes, and fills in what a server would drop without a word. Returns where `[truncated]` is.
pub fn normalize(window: &mut Profile, max_depth: usize) -> u32 {
    window.metadata.notes = Default::default();
    // Servers sum the functions that have one name.
    window.add_suffixes();
    // Parca takes a profile without a duration for a level.
    if !window.metadata.default_type().is_some_and(|kind| kind.is_level()) {
        window.metadata.duration_ns = window.metadata.duration_ns.max(1);
    }
    let [truncated, unknown] = [TRUNCATED, UNKNOWN].map(|name| window.add_marker(name));
    let unknown_lines = window.locations[unknown as usize].lines.clone();
    for location in window.locations.iter_mut().filter(|it| it.lines.is_empty() && it.address == 0) {
        location.lines.clone_from(&unknown_lines);
    }
    for Function { name, system_name, file, .. } in &mut window.functions {
        if name.is_empty() {
            *name = UNKNOWN.into();
        }
        [name, system_name, file].into_iter().for_each(|text| shorten(text, MAX_TEXT_BYTES));
    }
    window.mappings.iter_mut().for_each(|mapping| shorten(&mut mapping.path, MAX_TEXT_BYTES));
    for Sample { stack, .. } in &mut window.samples {
        if stack.is_empty() {
            stack.push(unknown);
        } else if stack.len() > max_depth {
            cut_root(stack, max_depth - 1, truncated);
        }
    }
    truncated
}

/// The rows of one table that are in use, in the order of their first use.
#[derive(Default)]
struct Used(IndexSet<u32, RandomState>);

impl Used {
    fn index(&mut self, old: u32) -> u32 {
        self.0.insert_full(old).0 as u32
    }

    fn copy<T: Clone>(self, table: &[T]) -> Vec<T> {
        self.0.into_iter().map(|old| table[old as usize].clone()).collect()
    }
}

/// Takes time in proportion to the rows, not to the window.
pub fn extract(window: &Profile, rows: Range<usize>) -> Profile {
    let [mut label_sets, mut locations, mut mappings, mut functions] = <[Used; 4]>::default();
    let samples = window.samples[rows].iter().map(|sample| Sample {
        stack: sample.stack.iter().map(|&location| locations.index(location)).collect(),
        label_set: label_sets.index(sample.label_set),
        values: sample.values.clone(),
    });
    let samples = samples.collect();
    let mut locations = locations.copy(&window.locations);
    for location in &mut locations {
        location.mapping = location.mapping.map(|mapping| mappings.index(mapping));
        location.lines.iter_mut().for_each(|line| line.function = functions.index(line.function));
    }
    let mut piece = Profile {
        metadata: window.metadata.clone(),
        mappings: mappings.copy(&window.mappings),
        functions: functions.copy(&window.functions),
        label_sets: label_sets.copy(&window.label_sets),
        locations,
        samples,
    };
    piece.compact();
    piece
}
