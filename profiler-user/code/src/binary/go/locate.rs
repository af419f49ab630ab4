//! Finds the table through `runtime.moduledata`. The table's own section is merged away when a
//! position-independent binary is linked externally, and only the module says where Go's code and its
//! trees of inlined calls begin.

use std::ops::Range;

use profiler_common::address::ElfAddress;
use profiler_support::arch::Arch;

use super::table::{FORMATS, GoTable, INDEX_ENTRY_SIZE, u32_at};
use crate::binary::elf::{Layout, Segment};

// Words of `runtime.moduledata`. A slice is a pointer, a length and a capacity.
const HEADER: usize = 0;
const NAMES: usize = 1;
const UNITS: usize = 4;
const FILES: usize = 7;
const RUNS: usize = 10;
const FUNCTIONS: usize = 13;
const INDEX: usize = 16;
const FIRST_ENTRY: usize = 20;
const TEXT: usize = 22;
const MODULE_WORDS: usize = 56;

/// Each may cost a pass over the relocations.
const MAX_CANDIDATES: usize = 8;

type Word = [u8; 8];

impl GoTable {
    /// `None` for anything but Go of a known version and processor.
    pub fn find(layout: &Layout, elf: &[u8]) -> Option<Self> {
        if !layout.has_section_headers {
            let mut data = layout.segments.iter().rev().filter(|segment| !segment.executable);
            return data.find_map(|&home| Self::find_in(layout, elf, home));
        }
        // Before Go 1.26 the module has no section of its own. The linker sorts data by size, so the
        // search ends before it reaches large arrays.
        let home = layout.section(".go.module").or_else(|| layout.section(".noptrdata"))?.extent;
        Self::find_in(layout, elf, home)
    }

    fn find_in(layout: &Layout, elf: &[u8], home: Segment) -> Option<Self> {
        let arch = layout.arch?;
        let modules =
            home.bytes(elf).as_chunks().0.windows(MODULE_WORDS).enumerate().map(|(index, words)| Module {
                arch,
                layout,
                elf,
                address: home.address.0 + 8 * index as u64,
                words,
            });
        modules.filter(Module::has_table_slices).take(MAX_CANDIDATES).find_map(|module| module.table())
    }
}

/// Words that may be a `runtime.moduledata`.
struct Module<'a> {
    arch: Arch,
    layout: &'a Layout,
    elf: &'a [u8],
    address: u64,
    words: &'a [Word],
}

impl Module<'_> {
    fn has_table_slices(&self) -> bool {
        [NAMES, UNITS, FILES, RUNS, FUNCTIONS, INDEX].into_iter().all(|slice| self.length(slice).is_some())
    }

    fn table(&self) -> Option<GoTable> {
        let header = self.file_range(HEADER)?;
        let format = FORMATS.iter().find(|format| u32_at(self.elf, header.start) == Some(format.magic))?;
        let function_count = self.length(INDEX)? - 1;
        let functions = self.slice(FUNCTIONS, 1)?;
        let text_address = self.pointer(TEXT)?;
        let first_entry = text_address.checked_add(u32_at(self.elf, functions.start)?.into())?;
        let consistent = u32_at(self.elf, header.start + 8)? as usize == function_count
            && function_count < functions.len() / INDEX_ENTRY_SIZE
            && self.pointer(FIRST_ENTRY)? == first_entry;
        if !consistent {
            return None;
        }
        Some(GoTable {
            format,
            arch: self.arch,
            text_address,
            text: self.file_range(TEXT)?,
            names: self.slice(NAMES, 1)?,
            units: self.slice(UNITS, 4)?,
            files: self.slice(FILES, 1)?,
            runs: self.slice(RUNS, 1)?,
            function_data: self
                .data_at(format.function_data_word)
                .or_else(|| self.data_after(functions.end))?,
            functions,
            function_count,
        })
    }

    /// `gofunc` up to Go 1.25. The next slice confirms the place, since it lists exactly one text section.
    fn data_at(&self, word: usize) -> Option<Range<usize>> {
        self.file_range(word).filter(|_| self.length(word + 1) == Some(1))
    }

    /// `gofunc` from Go 1.26 on. Its place in the module changes without the table's version changing, but it points
    /// just past the functions' records. The same slice as before follows, if not at once.
    fn data_after(&self, functions_end: usize) -> Option<Range<usize>> {
        const MAX_PADDING: usize = 64;
        let follows = |data: &Range<usize>| data.start.wrapping_sub(functions_end) < MAX_PADDING;
        let mut words = TEXT..MODULE_WORDS - 2;
        let data = words.find_map(|word| self.file_range(word).filter(follows))?;
        (words.find_map(|word| self.length(word))? == 1).then_some(data)
    }

    fn number(&self, word: usize) -> u64 {
        u64::from_le_bytes(self.words[word])
    }

    fn pointer(&self, word: usize) -> Option<u64> {
        self.layout.pointer_at(self.elf, ElfAddress(self.address.wrapping_add(8 * word as u64)))
    }

    /// The part of the file from where a word points to the end of that segment.
    fn file_range(&self, word: usize) -> Option<Range<usize>> {
        let offsets = self.layout.starting_at(ElfAddress(self.pointer(word)?))?.offsets();
        Some(offsets.start.0 as usize..offsets.end.0 as usize)
    }

    /// The linker's slices are full, and those that matter here are not empty.
    fn length(&self, slice: usize) -> Option<usize> {
        let length = self.number(slice + 1);
        (length != 0 && length == self.number(slice + 2) && length <= self.elf.len() as u64)
            .then_some(length as usize)
    }

    /// Cut at its segment's end, since some linkers count a slice's length in bytes.
    fn slice(&self, slice: usize, item_size: usize) -> Option<Range<usize>> {
        let range = self.file_range(slice)?;
        Some(range.start..range.end.min(range.start + self.length(slice)? * item_size))
    }
}
