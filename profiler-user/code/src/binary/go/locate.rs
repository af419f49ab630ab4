//! Finds the table through `runtime.moduledata`. The table's own section is merged away when a
//! position-independent binary is linked externally, and only the module says where Go's code and its
//! trees of inlined calls begin.

use std::ops::Range;

use object::LittleEndian as LE;
use object::elf::{FileHeader64, PT_LOAD, ProgramHeader64, R_AARCH64_RELATIVE, R_X86_64_RELATIVE, Rela64};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use profiler_support::arch::Arch;

use super::table::{FORMATS, GoTable, INDEX_ENTRY_SIZE, u32_at};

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
const MODULE_WORDS: usize = 45;

/// Each may cost a pass over the relocations.
const MAX_CANDIDATES: usize = 8;

type Word = [u8; 8];

pub fn table(elf: &[u8]) -> Option<GoTable> {
    let header = FileHeader64::<LE>::parse(elf).ok()?;
    let arch = Arch::of_elf_machine(header.e_machine(LE))?;
    let sections = header.sections(header.endian().ok()?, elf).ok()?;
    let section = |name: &str| Some(sections.section_by_name(LE, name.as_bytes())?.1);
    // Before Go 1.26 the module has no section of its own. The linker sorts data by size, so the
    // search ends before it reaches large arrays.
    let own_section = section(".go.module");
    let home = own_section.or_else(|| section(".noptrdata"))?;
    let image = Image {
        arch,
        elf,
        segments: header.program_headers(LE, elf).ok()?,
        relocations: section(".rela.dyn")
            .or_else(|| section(".rela"))
            .and_then(|section| section.data_as_array(LE, elf).ok())
            .unwrap_or_default(),
    };
    (home.data(LE, elf).ok()?.as_chunks().0.windows(MODULE_WORDS).enumerate())
        .map(|(index, words)| Module {
            image: &image,
            address: home.sh_addr(LE).wrapping_add(8 * index as u64),
            words,
            has_table_end: own_section.is_some(),
        })
        .filter(Module::has_table_slices)
        .take(MAX_CANDIDATES)
        .find_map(|module| module.table())
}

struct Image<'a> {
    arch: Arch,
    elf: &'a [u8],
    segments: &'a [ProgramHeader64<LE>],
    relocations: &'a [Rela64<LE>],
}

impl Image<'_> {
    /// The part of the file from `address` to the end of its segment.
    fn file_range(&self, address: u64) -> Option<Range<usize>> {
        self.segments.iter().filter(|segment| segment.p_type(LE) == PT_LOAD).find_map(|segment| {
            let (start, size) = segment.file_range(LE);
            let within = address.checked_sub(segment.p_vaddr(LE)).filter(|&within| within < size)?;
            let end = start.checked_add(size).filter(|&end| end <= self.elf.len() as u64)?;
            Some((start + within) as usize..end as usize)
        })
    }

    /// The pointer that the dynamic linker stores at `address`, less the load bias.
    fn relocated(&self, address: u64) -> Option<u64> {
        let kind = if self.arch == Arch::Arm64 { R_AARCH64_RELATIVE } else { R_X86_64_RELATIVE };
        let relative = |rela: &Rela64<LE>| rela.r_type(LE, false) == kind;
        // Linkers put these first and in order, unless told not to.
        let likely =
            self.relocations.partition_point(|rela| relative(rela) && rela.r_offset.get(LE) < address);
        (self.relocations.get(likely).into_iter().chain(self.relocations))
            .find(|rela| relative(rela) && rela.r_offset.get(LE) == address)
            .map(|rela| rela.r_addend.get(LE) as u64)
    }
}

/// Words that may be a `runtime.moduledata`.
struct Module<'a> {
    image: &'a Image<'a>,
    address: u64,
    words: &'a [Word],
    /// Go 1.26 adds `epclntab` after `gofunc`.
    has_table_end: bool,
}

impl Module<'_> {
    fn has_table_slices(&self) -> bool {
        [NAMES, UNITS, FILES, RUNS, FUNCTIONS, INDEX].into_iter().all(|slice| self.length(slice).is_some())
    }

    fn table(&self) -> Option<GoTable> {
        let elf = self.image.elf;
        let header = self.file_range(HEADER)?;
        let format = FORMATS.iter().find(|format| u32_at(elf, header.start) == Some(format.magic))?;
        let function_count = self.length(INDEX)? - 1;
        let functions = self.slice(FUNCTIONS, 1)?;
        let text_address = self.pointer(TEXT)?;
        let first_entry = text_address.checked_add(u32_at(elf, functions.start)?.into())?;
        let consistent = u32_at(elf, header.start + 8)? as usize == function_count
            && function_count < functions.len() / INDEX_ENTRY_SIZE
            && self.pointer(FIRST_ENTRY)? == first_entry;
        consistent.then_some(GoTable {
            format,
            arch: self.image.arch,
            text_address,
            text: self.file_range(TEXT)?,
            names: self.slice(NAMES, 1)?,
            units: self.slice(UNITS, 4)?,
            files: self.slice(FILES, 1)?,
            runs: self.slice(RUNS, 1)?,
            function_data: self.function_data(format.function_data_word, functions.end)?,
            functions,
            function_count,
        })
    }

    /// The module changes without the table's version changing, so the fields around `word` must
    /// confirm the layout: the next slice lists exactly one text section.
    fn function_data(&self, word: usize, functions_end: usize) -> Option<Range<usize>> {
        let data = self.file_range(word)?;
        if !self.has_table_end {
            return (self.length(word + 1)? == 1).then_some(data);
        }
        let size = self.pointer(word + 1)?.checked_sub(self.pointer(word)?)?;
        (self.length(word + 2)? == 1 && data.start >= functions_end && size <= data.len() as u64)
            .then(|| data.start..data.start + size as usize)
    }

    fn number(&self, word: usize) -> u64 {
        u64::from_le_bytes(self.words[word])
    }

    /// lld leaves zero where a relocation applies.
    fn pointer(&self, word: usize) -> Option<u64> {
        match self.number(word) {
            0 => self.image.relocated(self.address.wrapping_add(8 * word as u64)),
            pointer => Some(pointer),
        }
    }

    fn file_range(&self, word: usize) -> Option<Range<usize>> {
        self.image.file_range(self.pointer(word)?)
    }

    /// The linker's slices are full, and those that matter here are not empty.
    fn length(&self, slice: usize) -> Option<usize> {
        let length = self.number(slice + 1);
        (length != 0 && length == self.number(slice + 2) && length <= self.image.elf.len() as u64)
            .then_some(length as usize)
    }

    /// Cut at its segment's end, since some linkers count a slice's length in bytes.
    fn slice(&self, slice: usize, item_size: usize) -> Option<Range<usize>> {
        let range = self.file_range(slice)?;
        Some(range.start..range.end.min(range.start + self.length(slice)? * item_size))
    }
}
