//! The layout of an index on disk.

use anyhow::{Context, Result};
use profiler_profiles::ValueType;
use serde::{Deserialize, Serialize};

/// Changes with the format. An index that starts otherwise is built again.
pub const MAGIC: &[u8; 8] = b"PROFIDX4";
/// Each with its number of sections. Version 3 lacks the last two, and a symbol's key ends with its name.
/// In version 2 also, no window goes on in the next segment.
pub const READABLE_MAGICS: [(&[u8; 8], usize); 3] = [(MAGIC, SECTIONS), (b"PROFIDX3", 6), (b"PROFIDX2", 6)];
/// The magic, a CRC-32 of the rest of the segment, and the length of each section.
pub const PREFIX_BYTES: usize = MAGIC.len() + 4 + 4 * SECTIONS;
pub const SECTIONS: usize = 8;
pub const MAX_SECTION_BYTES: usize = 256 << 20;

/// Each is compressed with zstd. All but the head and the symbols are varints.
#[derive(Clone, Copy)]
pub enum Section {
    /// [`Head`], as JSON.
    Head,
    /// For each window and label set in it: the set, samples, value and number of rows.
    Groups,
    /// A line for each: its key, a tab and its file.
    Symbols,
    /// In preorder, without the root: depth, symbol and line.
    Nodes,
    /// For each group, by node: the step from the previous node, and the value.
    Rows,
    /// For each node, the sum of its rows.
    Sums,
    /// For each row, its value in each of [`Head::other_types`].
    OtherValues,
    /// For each node in which a wait ends: the node, and that of the application's function that waited.
    Blamed,
}

/// Tells a window from every other of its source.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Key {
    pub start_ns: i64,
    pub end_ns: i64,
    /// In a store, the file's size.
    pub mark: u64,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Head {
    /// The windows' default sample type, which the groups, rows and sums are in. `None` if every window is damaged.
    pub measure: Option<ValueType>,
    #[serde(default)]
    pub other_types: Vec<ValueType>,
    /// Those of the last window.
    pub notes: Vec<String>,
    pub windows: Vec<Summary>,
    pub pairs: Vec<(String, String)>,
    pub sets: Vec<Vec<u32>>,
}

#[derive(Default, Serialize, Deserialize)]
pub struct Summary {
    pub key: Key,
    /// Why it could not be read.
    pub damage: Option<String>,
    /// Whether it only adds samples to a window that filled the previous segment.
    #[serde(default)]
    pub is_continued: bool,
    /// Exact, unlike the key's.
    pub start_ns: i64,
    pub duration_ns: i64,
    pub host: String,
    pub period: i64,
    pub lost: u64,
    pub late_ticks: u64,
    pub stalled_ns: u64,
    /// Cgroups, and for how many nanoseconds.
    pub throttled: Vec<(String, u64)>,
    pub groups: usize,
}

/// Appends a varint. Negative numbers are rare, and take ten bytes.
pub fn put_varint(out: &mut Vec<u8>, number: i64) {
    prost::encoding::encode_varint(number as u64, out);
}

pub struct Varints<'a>(pub std::slice::Iter<'a, u8>);

impl Varints<'_> {
    #[inline]
    pub fn next(&mut self) -> Option<i64> {
        let mut number = 0;
        for shift in (0..64).step_by(7) {
            let byte = *self.0.next()?;
            number |= i64::from(byte & 0x7f) << shift;
            if byte < 0x80 {
                return Some(number);
            }
        }
        None
    }

    #[inline]
    pub fn below(&mut self, limit: usize) -> Option<usize> {
        usize::try_from(self.next()?).ok().filter(|&number| number < limit)
    }
}

/// Turns a failure to read a number or a section into an error.
pub fn or_damaged<T>(read: Option<T>) -> Result<T> {
    read.context("an index is damaged; remove the store's *.index files, which are built again")
}
