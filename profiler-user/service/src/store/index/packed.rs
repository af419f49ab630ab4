//! Finds the segments in an index, and leaves their bytes where they lie until a query needs them.

use std::io::{self, Write};
use std::ops::Range;
use std::sync::Arc;

use anyhow::Result;
use bytes::Buf;
use profiler_profiles::ValueType;
use serde::Deserialize;

use super::format::{
    Key, MAGIC, MAX_SECTION_BYTES, PREFIX_BYTES, READABLE_MAGICS, SECTIONS, Section, or_damaged,
};
use crate::store::budget::QueryBudget;
use crate::store::cache::Blob;

/// A segment whose checksum is right.
#[derive(Clone)]
pub struct Packed {
    pub checksum: u32,
    pub windows: Arc<[Listed]>,
    /// Set in an index of an earlier version, which holds no other sample type.
    only_type: Option<ValueType>,
    blob: Arc<Blob>,
    /// In the blob, like `sections`.
    whole: Range<usize>,
    sections: [Range<usize>; SECTIONS],
    unpacked_bytes: [usize; SECTIONS],
}

/// The part of a [`super::format::Summary`] that tells whether an index is up to date.
#[derive(Deserialize)]
pub struct Listed {
    pub key: Key,
    pub damage: Option<String>,
}

#[derive(Deserialize)]
struct ListedHead {
    measure: Option<ValueType>,
    windows: Vec<Listed>,
}

impl Packed {
    /// Fails if the bytes are damaged or of another version, or if a segment is too large for the budget.
    pub fn find_all(blob: Blob, budget: &QueryBudget) -> Result<Vec<Self>> {
        let (blob, mut segments, mut start) = (Arc::new(blob), Vec::new(), 0);
        while start < blob.length() {
            let segment = Self::at(&blob, start, budget)?;
            start = segment.whole.end;
            segments.push(segment);
        }
        Ok(segments)
    }

    fn at(blob: &Arc<Blob>, start: usize, budget: &QueryBudget) -> Result<Self> {
        let prefix = blob.read(start..start + PREFIX_BYTES)?;
        let version = READABLE_MAGICS.iter().find(|(magic, _)| prefix.starts_with(*magic));
        let (&(_, count), mut numbers) = (or_damaged(version)?, &prefix[MAGIC.len()..]);
        let (checksum, mut end) = (numbers.get_u32_le(), start + PREFIX_BYTES - 4 * (SECTIONS - count));
        let mut sections = [const { 0..0 }; SECTIONS];
        for section in &mut sections[..count] {
            *section = end..end + numbers.get_u32_le() as usize;
            end = section.end;
        }
        let mut memory = budget.reserve(end - start)?;
        let bytes = blob.read(start..end)?;
        or_damaged((crc32fast::hash(&bytes[MAGIC.len() + 4..]) == checksum).then_some(()))?;
        let mut unpacked_bytes = [0; SECTIONS];
        for (section, unpacked) in sections[..count].iter().zip(&mut unpacked_bytes) {
            let size =
                zstd::zstd_safe::get_frame_content_size(&bytes[section.start - start..section.end - start]);
            *unpacked =
                or_damaged(size.ok().flatten().filter(|&size| size <= MAX_SECTION_BYTES as u64))? as usize;
        }
        drop(bytes);
        let (blob, windows, whole) = (blob.clone(), Arc::default(), start..end);
        let mut segment = Self { checksum, windows, only_type: None, blob, whole, sections, unpacked_bytes };
        memory.resize(2 * unpacked_bytes[Section::Head as usize])?;
        let head: ListedHead = or_damaged(serde_json::from_slice(&segment.unpack(Section::Head)?).ok())?;
        segment.windows = head.windows.into();
        segment.only_type = head.measure.filter(|_| count < SECTIONS);
        Ok(segment)
    }

    /// Whether its windows may have this sample type although the index does not hold it.
    pub fn may_omit(&self, sample_type: &str) -> bool {
        self.only_type.as_ref().is_some_and(|only| !only.is_named(sample_type))
    }

    pub fn packed_bytes(&self) -> usize {
        self.whole.len()
    }

    /// An upper bound on the memory that a query needs for it.
    pub fn working_bytes(&self) -> usize {
        let [head, groups, symbols, nodes, rows, sums, ..] = self.unpacked_bytes;
        // A node takes at least three bytes in its own section and one among the sums, or more if it has a value.
        // A query keeps eight columns for every node, and a sum for each that has a value.
        let node_count = sums.min(nodes / 3);
        64 * node_count + 12 * sums + 2 * rows + 5 * symbols + 8 * (head + groups)
    }

    pub(super) fn unpacked_bytes(&self, section: Section) -> usize {
        self.unpacked_bytes[section as usize]
    }

    pub(super) fn unpack(&self, section: Section) -> Result<Vec<u8>> {
        if self.unpacked_bytes(section) == 0 {
            return Ok(Vec::new());
        }
        let packed = self.blob.read(self.sections[section as usize].clone())?;
        or_damaged(zstd::bulk::decompress(&packed, self.unpacked_bytes[section as usize]).ok())
    }

    pub fn copy_to(&self, out: &mut impl Write) -> io::Result<()> {
        out.write_all(&self.blob.read(self.whole.clone())?)
    }
}
