//! The sections of a file that lines and inlined functions come from, and the memory that reading them takes.

use std::borrow::Cow;

use bytes::Bytes;
use gimli::{DebugLine, DebugLineOffset, DwarfSections, EndianSlice, LittleEndian, SectionId};

use crate::binary::{Layout, MappedFile};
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

/// Unpacks the compressed sections, and leaves the others in the mapped file. `None` if one is damaged.
pub fn load(file: &MappedFile, layout: &Layout) -> Option<DwarfSections<Bytes>> {
    let content = |bytes: &[u8], id: SectionId| {
        let is_read = SECTIONS.iter().any(|&(read, _)| read == id);
        let Some(section) = layout.section(id.name()).filter(|_| is_read) else { return Some(Bytes::new()) };
        Some(match section.content(bytes)? {
            Cow::Borrowed(part) => file.share(part),
            Cow::Owned(unpacked) => {
                // The packed bytes are never read again.
                file.release_pages();
                unpacked.into()
            }
        })
    };
    file.read(|bytes| DwarfSections::load(|id| content(bytes, id).ok_or(())))?.ok()
}

/// The memory that a file's DWARF takes once addresses in all of its units have been named; 0 if it has none.
pub fn memory_bytes(file: &[u8], layout: &Layout, grant: Grant) -> u64 {
    let size = |id: SectionId| layout.section(id.name()).map_or(0, |section| section.unpacked_size(file));
    let without_rows: u64 = SECTIONS.iter().map(|&(id, factor)| factor * size(id)).sum();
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
