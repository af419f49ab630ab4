//! The sections of a file that lines and inlined functions come from, and the memory that reading them takes.

use std::borrow::Cow;
use std::convert::Infallible;

use bytes::Bytes;
use gimli::{DebugLine, DebugLineOffset, Dwarf, EndianSlice, LittleEndian, SectionId};

use crate::binary::{Layout, MappedFile, Section};
use crate::symbols::memory::{Grant, MemoryRequest};

pub type Reader<'a> = EndianSlice<'a, LittleEndian>;

/// The sections that are read. Each takes so many times its unpacked size, with what the parser keeps of it. The
/// factors were measured on C, C++ and Rust.
const SECTIONS: [(SectionId, u64); 10] = [
    (SectionId::DebugAbbrev, 6),
    (SectionId::DebugAddr, 1),
    (SectionId::DebugAranges, 1),
    (SectionId::DebugInfo, 2),
    (SectionId::DebugLine, 1),
    (SectionId::DebugLineStr, 1),
    (SectionId::DebugRanges, 2),
    (SectionId::DebugRngLists, 2),
    (SectionId::DebugStr, 1),
    (SectionId::DebugStrOffsets, 1),
];
/// What a decoded row of a line table takes, with room for its vector to grow.
const ROW_BYTES: u64 = 24;
/// What compilers spend on a row in the file. The least is one byte.
const USUAL_ENCODED_ROW_BYTES: u64 = 6;

/// The content of each of [`SECTIONS`].
#[derive(Clone, Default)]
pub struct Sections([Bytes; SECTIONS.len()]);

impl Sections {
    /// Unpacks the compressed sections, and leaves the others in the mapped file. `None` if one is damaged.
    pub fn load<'a>(file: &MappedFile, find: impl Fn(SectionId) -> Option<&'a Section>) -> Option<Self> {
        let mut sections = Self::default();
        for (id, _) in SECTIONS {
            if let Some(section) = find(id) {
                sections.set(id, content(file, section)?);
            }
        }
        Some(sections)
    }

    /// It is empty if that section is not read.
    pub fn get(&self, id: SectionId) -> Bytes {
        position(id).map(|at| self.0[at].clone()).unwrap_or_default()
    }

    pub fn set(&mut self, id: SectionId, content: Bytes) {
        if let Some(at) = position(id) {
            self.0[at] = content;
        }
    }

    pub fn dwarf(&self) -> Dwarf<Reader<'_>> {
        let reader = |id| Reader::new(position(id).map_or(&[], |at| &self.0[at]), LittleEndian);
        let Ok(dwarf) = Dwarf::load(|id| Ok::<_, Infallible>(reader(id)));
        dwarf
    }
}

fn position(id: SectionId) -> Option<usize> {
    SECTIONS.iter().position(|&(read, _)| read == id)
}

pub fn content(file: &MappedFile, section: &Section) -> Option<Bytes> {
    file.read(|bytes| match section.content(bytes)? {
        Cow::Borrowed(part) => Some(file.share(part)),
        Cow::Owned(unpacked) => {
            // The packed bytes are never read again.
            file.release_pages();
            Some(unpacked.into())
        }
    })?
}

/// The memory that sections of these sizes take, without the rows of their line tables.
pub fn parsed_bytes(size: impl Fn(SectionId) -> u64) -> u64 {
    SECTIONS.iter().map(|&(id, factor)| factor * size(id)).sum()
}

/// The memory that a file's DWARF takes once addresses in all of its units have been named; 0 if it has none.
pub fn memory_bytes(file: &[u8], layout: &Layout, grant: Grant) -> u64 {
    let size = |id: SectionId| layout.section(id.name()).map_or(0, |section| section.unpacked_size(file));
    let without_rows = parsed_bytes(size);
    let Some(lines) = layout.section(".debug_line") else { return without_rows };
    let line_bytes = lines.unpacked_size(file);
    // Counting the rows takes time, so it is done only where their number decides.
    let decides = !grant(MemoryRequest::WouldFit(without_rows + line_bytes * ROW_BYTES))
        && grant(MemoryRequest::WouldFit(without_rows));
    let rows = match decides {
        true => count_rows(&lines.content(file).unwrap_or_default()),
        false => line_bytes / USUAL_ENCODED_ROW_BYTES,
    };
    without_rows + rows * ROW_BYTES
}

fn count_rows(section: &[u8]) -> u64 {
    const ADDRESS_BYTES: u8 = 8;
    let section = DebugLine::new(section, LittleEndian);
    let (mut offset, mut count) = (0, 0);
    while let Ok(program) = section.program(DebugLineOffset(offset), ADDRESS_BYTES, None, None) {
        offset +=
            usize::from(program.header().format().initial_length_size()) + program.header().unit_length();
        let mut rows = program.rows();
        while let Ok(Some(_)) = rows.next_row() {
            count += 1;
        }
    }
    count
}
