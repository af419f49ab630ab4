//! Where the parts of an ELF file lie. Every range here has been checked against the file's length.

use std::borrow::Cow;
use std::io::Read;
use std::ops::Range;

use anyhow::{Context, Result};
use object::read::elf::{FileHeader, ProgramHeader, SectionHeader};
use object::{LittleEndian as LE, elf};
use profiler_common::address::{ElfAddress, FileOffset};
use profiler_support::arch::Arch;

use super::dynamic;

const MAX_SEGMENTS: usize = 256;
const MAX_SECTIONS: usize = 1024;
const MAX_BUILD_ID_BYTES: usize = 64;
const MAX_UNPACKED_BYTES: u64 = 2 << 30;

#[derive(Clone, Debug, Default)]
pub struct Layout {
    /// `None` for 32-bit code, and for other processors.
    pub arch: Option<Arch>,
    pub entry_point: ElfAddress,
    /// Empty if there is none.
    pub build_id: Vec<u8>,
    /// The loadable segments.
    pub segments: Vec<Segment>,
    pub eh_frame_header: Option<Segment>,
    /// Without section headers, these are the tables that the dynamic segment points to.
    pub sections: Vec<Section>,
    /// They may be missing or damaged, which does not stop a program from running.
    pub has_section_headers: bool,
    /// Whether no section had to be left out.
    pub is_complete: bool,
}

/// A stretch of the file and the address at which it is loaded. Only this type converts between the two.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Segment {
    pub address: ElfAddress,
    pub offset: FileOffset,
    /// In the file; 0 in a debug file.
    pub size: u64,
    pub executable: bool,
}

#[derive(Clone, Debug)]
pub struct Section {
    pub name: String,
    pub extent: Segment,
    pub compressed: bool,
}

impl Layout {
    pub fn parse(bytes: &[u8]) -> Result<Self> {
        if let Ok(header) = elf::FileHeader64::<LE>::parse(bytes) {
            return Self::from_header(header, bytes);
        }
        Self::from_header(elf::FileHeader32::<LE>::parse(bytes).context("not an ELF file")?, bytes)
    }

    fn from_header<Elf: FileHeader<Endian = LE>>(header: &Elf, bytes: &[u8]) -> Result<Self> {
        header.endian()?;
        let mut layout = Self {
            arch: Arch::of_elf_machine(header.e_machine(LE)).filter(|_| header.is_type_64()),
            entry_point: ElfAddress(header.e_entry(LE).into()),
            ..Self::default()
        };
        let mut dynamic = None;
        for program in header.program_headers(LE, bytes)?.iter().take(MAX_SEGMENTS) {
            let executable = program.p_flags(LE) & elf::PF_X != 0;
            let segment =
                Segment::within(bytes, program.p_vaddr(LE).into(), program.file_range(LE), executable);
            match program.p_type(LE) {
                elf::PT_LOAD => layout.segments.push(segment),
                elf::PT_GNU_EH_FRAME => layout.eh_frame_header = Some(segment),
                elf::PT_DYNAMIC => dynamic = program.dynamic(LE, bytes).ok().flatten(),
                _ => layout.find_build_id(program.notes(LE, bytes)),
            }
        }
        let table = header.sections(LE, bytes).ok();
        layout.is_complete = table.is_some_and(|table| table.len() <= MAX_SECTIONS);
        let Some(table) = table.filter(|table| !table.is_empty()) else {
            layout.sections = layout.dynamic_tables::<Elf>(dynamic.unwrap_or_default(), bytes);
            return Ok(layout);
        };
        layout.has_section_headers = true;
        for section in table.iter().take(MAX_SECTIONS) {
            layout.find_build_id(section.notes(LE, bytes));
            let Some(range) = section.file_range(LE) else { continue };
            let name = table.section_name(LE, section).unwrap_or_default();
            let has = |flag: u32| section.sh_flags(LE).into() & u64::from(flag) != 0;
            layout.sections.push(Section {
                name: String::from_utf8_lossy(&name[..name.len().min(64)]).into_owned(),
                extent: Segment::within(bytes, section.sh_addr(LE).into(), range, has(elf::SHF_EXECINSTR)),
                compressed: has(elf::SHF_COMPRESSED),
            });
        }
        Ok(layout)
    }

    fn dynamic_tables<Elf: FileHeader<Endian = LE>>(
        &self,
        entries: &[Elf::Dyn],
        bytes: &[u8],
    ) -> Vec<Section> {
        let tables = dynamic::tables::<Elf>(entries, |address| Some(self.starting_at(address)?.bytes(bytes)));
        let section = |(name, address, size): (&str, _, u64)| {
            let rest = self.starting_at(address)?;
            let extent = Segment { size: size.min(rest.size), executable: false, ..rest };
            Some(Section { name: name.into(), extent, compressed: false })
        };
        tables.into_iter().filter_map(section).collect()
    }

    fn find_build_id<Elf: FileHeader<Endian = LE>>(
        &mut self,
        notes: object::Result<Option<object::read::elf::NoteIterator<Elf>>>,
    ) {
        const MAX_NOTES: usize = 64;
        let notes = notes.ok().flatten().into_iter().flatten().take(MAX_NOTES).map_while(Result::ok);
        for note in notes.filter(|note| note.name() == b"GNU" && note.n_type(LE) == elf::NT_GNU_BUILD_ID) {
            if self.build_id.is_empty() && note.desc().len() <= MAX_BUILD_ID_BYTES {
                self.build_id = note.desc().into();
            }
        }
    }

    pub fn section(&self, name: &str) -> Option<&Section> {
        self.sections.iter().find(|section| section.name == name && section.extent.size > 0)
    }

    pub fn code(&self) -> impl Iterator<Item = &Segment> {
        self.segments.iter().filter(|segment| segment.executable)
    }

    /// The executable segment that holds a file offset.
    pub fn code_at_offset(&self, offset: FileOffset) -> Option<&Segment> {
        self.code().find(|segment| segment.offsets().contains(&offset))
    }

    /// The rest of the loadable segment that holds an address.
    pub fn starting_at(&self, address: ElfAddress) -> Option<Segment> {
        self.segments.iter().find_map(|segment| segment.starting_at(address))
    }

    /// The pointer that is at `address` once the file is loaded, less the load bias.
    pub fn pointer_at(&self, bytes: &[u8], address: ElfAddress) -> Option<u64> {
        let stored = u64::from_le_bytes(*self.starting_at(address)?.bytes(bytes).first_chunk()?);
        if stored != 0 {
            return Some(stored);
        }
        // lld leaves zero where a relocation applies.
        let relocations: &[elf::Rela64<LE>] =
            self.section(".rela.dyn").or_else(|| self.section(".rela"))?.records(bytes);
        let kind = if self.arch? == Arch::Arm64 { elf::R_AARCH64_RELATIVE } else { elf::R_X86_64_RELATIVE };
        let relative = |rela: &elf::Rela64<LE>| rela.r_type(LE, false) == kind;
        // Linkers put these first and in order, unless told not to.
        let likely = relocations.partition_point(|rela| relative(rela) && rela.r_offset.get(LE) < address.0);
        (relocations.get(likely).into_iter().chain(relocations))
            .find(|rela| relative(rela) && rela.r_offset.get(LE) == address.0)
            .map(|rela| rela.r_addend.get(LE) as u64)
    }

    /// The stretches that hold instructions: sections if the file lists them, since a segment may also
    /// hold data.
    pub(crate) fn instructions(&self) -> Vec<Segment> {
        let sections: Vec<_> =
            self.sections.iter().map(|section| section.extent).filter(|extent| extent.executable).collect();
        if sections.is_empty() { self.code().copied().collect() } else { sections }
    }
}

impl Segment {
    fn within(bytes: &[u8], address: u64, (offset, size): (u64, u64), executable: bool) -> Self {
        let offset = offset.min(bytes.len() as u64);
        let size = size.min(bytes.len() as u64 - offset).min(u64::MAX - address);
        Self { address: ElfAddress(address), offset: FileOffset(offset), size, executable }
    }

    pub fn addresses(&self) -> Range<ElfAddress> {
        self.address..ElfAddress(self.address.0 + self.size)
    }

    pub fn offsets(&self) -> Range<FileOffset> {
        self.offset..FileOffset(self.offset.0 + self.size)
    }

    pub fn address_of(&self, offset: FileOffset) -> ElfAddress {
        ElfAddress(offset.0.wrapping_sub(self.offset.0).wrapping_add(self.address.0))
    }

    pub fn bytes<'a>(&self, file: &'a [u8]) -> &'a [u8] {
        &file[self.offset.0 as usize..][..self.size as usize]
    }

    /// The rest of this segment, from an address in it.
    pub fn starting_at(&self, address: ElfAddress) -> Option<Self> {
        let skipped = address.0.checked_sub(self.address.0).filter(|&skipped| skipped < self.size)?;
        let offset = FileOffset(self.offset.0 + skipped);
        Some(Self { address, offset, size: self.size - skipped, ..*self })
    }
}

impl Section {
    /// The records of a table, such as symbols or relocations.
    pub(crate) fn records<'a, T: object::Pod>(&self, file: &'a [u8]) -> &'a [T] {
        let bytes = self.extent.bytes(file);
        object::slice_from_bytes(bytes, bytes.len() / size_of::<T>()).map_or(&[], |(records, _)| records)
    }

    /// The content, unpacked if need be.
    pub(crate) fn content<'a>(&self, file: &'a [u8]) -> Option<Cow<'a, [u8]>> {
        if !self.compressed {
            return Some(self.extent.bytes(file).into());
        }
        let (method, size, packed) = self.packed(file)?;
        let reader: Box<dyn Read> = match method {
            elf::ELFCOMPRESS_ZLIB => Box::new(flate2::bufread::ZlibDecoder::new(packed)),
            elf::ELFCOMPRESS_ZSTD => Box::new(zstd::Decoder::with_buffer(packed).ok()?),
            _ => return None,
        };
        let mut content = Vec::new();
        content.try_reserve_exact(size as usize).ok()?;
        reader.take(size + 1).read_to_end(&mut content).ok()?;
        (content.len() as u64 == size).then_some(content.into())
    }

    pub(crate) fn unpacked_size(&self, file: &[u8]) -> u64 {
        self.packed(file).filter(|_| self.compressed).map_or(self.extent.size, |(_, size, _)| size)
    }

    /// The method, the claimed size and the packed bytes. `None` if that size is not believable.
    fn packed<'a>(&self, file: &'a [u8]) -> Option<(u32, u64, &'a [u8])> {
        /// A little above what deflate can reach.
        const MAX_RATIO: u64 = 1100;
        let (header, packed) = self.extent.bytes(file).split_first_chunk::<24>()?;
        let [method, size, _alignment] = bytemuck::pod_read_unaligned::<[u64; 3]>(header);
        (size <= MAX_UNPACKED_BYTES.min(MAX_RATIO * self.extent.size)).then_some((
            method as u32,
            size,
            packed,
        ))
    }
}

/// A build id as it is written in paths and profiles.
pub fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}
