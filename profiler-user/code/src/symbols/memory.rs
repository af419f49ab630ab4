//! The memory that a file's names take, which is worked out before they are loaded.

use gimli::{DebugLine, DebugLineOffset, LittleEndian};

use crate::binary::{Layout, Section};

/// All symbol tables and DWARF together get one part in this many of the memory limit.
pub const SHARE_OF_LIMIT: u64 = 4;

/// Of a row of a line table, once it is decoded.
const ROW_BYTES: u64 = 24;
/// What compilers spend on a row in the file. The least is one byte.
const USUAL_ENCODED_ROW_BYTES: u64 = 6;

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub enum Need {
    Symbols(u64),
    Dwarf(u64),
    /// Only asks whether DWARF of this size would be granted.
    WouldFit(u64),
}

/// Whether a need is granted.
pub type Affords<'a> = &'a mut dyn FnMut(Need) -> bool;

/// What has been granted, in bytes.
#[derive(Clone, Copy, Default)]
pub struct Held {
    pub symbols: u64,
    pub dwarf: u64,
}

impl Held {
    pub fn total(self) -> u64 {
        self.symbols + self.dwarf
    }
}

/// Our entry for a symbol is as large as the file's.
pub fn symbol_bytes(layout: &Layout) -> u64 {
    [".symtab", ".dynsym"].into_iter().filter_map(|name| layout.section(name)).map(|it| it.extent.size).sum()
}

/// Once addresses in all of its units have been named; 0 if there is no DWARF.
pub fn dwarf_bytes(layout: &Layout, file: &[u8], affords: Affords) -> u64 {
    let sections = layout.sections.iter().filter(|section| section.name.starts_with(".debug_"));
    let without_rows: u64 = sections.map(|section| factor(section) * section.unpacked_size(file)).sum();
    let Some(lines) = layout.section(".debug_line") else { return without_rows };
    let line_bytes = lines.unpacked_size(file);
    // Counting the rows takes time, so it is done only where their number decides.
    let decides = !affords(Need::WouldFit(without_rows + line_bytes * ROW_BYTES))
        && affords(Need::WouldFit(without_rows));
    let rows = match decides {
        true => count_rows(&lines.content(file).unwrap_or_default()),
        false => line_bytes / USUAL_ENCODED_ROW_BYTES,
    };
    without_rows + rows * ROW_BYTES
}

/// For the section itself, and for what the parser keeps of it. These were measured on C, C++ and Rust.
fn factor(section: &Section) -> u64 {
    match section.name.as_str() {
        ".debug_abbrev" => 6,
        ".debug_info" | ".debug_ranges" | ".debug_rnglists" => 2,
        ".debug_line" | ".debug_str" | ".debug_line_str" | ".debug_str_offsets" | ".debug_addr" => 1,
        // The parser does not read the rest, but unpacks them.
        _ => section.compressed.into(),
    }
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
