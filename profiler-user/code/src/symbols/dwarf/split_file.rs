//! A file of split DWARF: the `.dwo` of one unit, or a `.dwp` with those of a whole binary.

use bytes::Bytes;
use gimli::{DebugCuIndex, DwoId, LittleEndian, SectionId};

use super::sections::{self, Sections};
use crate::binary::{DebugFile, MappedFile, Section};
use crate::symbols::memory::{Grant, MemoryRequest};

pub struct SplitFile {
    pub file: MappedFile,
    sections: Sections,
    /// Which part of each section belongs to which unit. Only a package has it.
    index: Option<Bytes>,
    /// The memory that was granted for its compressed sections.
    pub bytes: u64,
}

impl SplitFile {
    pub fn load(DebugFile { file, layout, .. }: DebugFile, grant: Grant) -> Option<Self> {
        // GCC puts each type unit into a section of its own, before the compilation unit's and with the same name.
        let named = |name: &str| layout.sections.iter().rfind(|section| section.name == name);
        let compressed = layout.sections.iter().filter(|section| section.compressed);
        let bytes = file.read(|bytes| compressed.map(|section| section.unpacked_size(bytes)).sum())?;
        if !grant(MemoryRequest::Dwarf(bytes)) {
            return None;
        }
        let sections = Sections::load(&file, |id| named(id.dwo_name()?))?;
        let content = |section: &Section| sections::content(&file, section);
        let index = named(SectionId::DebugCuIndex.name()).and_then(content);
        Some(Self { file, sections, index, bytes })
    }

    /// The sections that may hold this unit.
    pub fn sections_of(&self, DwoId(id): DwoId) -> Option<Sections> {
        let mut sections = self.sections.clone();
        let Some(index) = &self.index else { return Some(sections) };
        self.file.read(|_| {
            let index = DebugCuIndex::new(index, LittleEndian).index().ok()?;
            for part in index.sections(index.find(id)?).ok()? {
                let (id, start) = (part.section.section_id(), part.offset as usize);
                let (whole, range) = (sections.get(id), start..start + part.size as usize);
                sections.set(id, if range.end <= whole.len() { whole.slice(range) } else { Bytes::new() });
            }
            Some(sections)
        })?
    }
}
