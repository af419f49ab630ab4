//! Lines and inlined functions, which gimli reads from our own mapping of a file.

mod functions;
mod lines;
mod lookup;
mod ranges;
mod sections;
mod units;

use std::cell::RefCell;
use std::panic::{AssertUnwindSafe, catch_unwind};

use bytes::Bytes;
use gimli::{DwarfSections, LittleEndian};
use profiler_common::address::ElfAddress;

use self::lookup::Lookup;
use self::sections::Reader;
use super::memory::{Grant, MemoryRequest};
use crate::binary::{DebugFile, Layout, MappedFile, RawFrame};

pub struct Dwarf {
    lookup: RefCell<OwnedLookup>,
    pub supplement: Option<DebugFile>,
    /// The memory that was granted for it.
    pub bytes: u64,
}

struct Sections {
    own: DwarfSections<Bytes>,
    supplement: Option<DwarfSections<Bytes>>,
}

self_cell::self_cell!(
    struct OwnedLookup {
        owner: Sections,
        #[not_covariant]
        dependent: Lookup,
    }
);

impl Dwarf {
    /// `None` if the file has no usable DWARF, or if the memory for it is refused.
    pub fn load(file: &MappedFile, layout: &Layout, is_trusted: bool, grant: Grant) -> Option<Self> {
        let has = |name| layout.section(name).is_some();
        // Only a trusted file may make us open the path that it names.
        if !has(".debug_info") || !is_trusted && (has(".gnu_debugaltlink") || has(".debug_sup")) {
            return None;
        }
        let supplement = DebugFile::supplement_of(file, layout);
        let mut bytes = file.read(|bytes| sections::memory_bytes(bytes, layout, grant))?;
        if let Some(DebugFile { file, layout, .. }) = &supplement {
            bytes += file.read(|bytes| sections::memory_bytes(bytes, layout, grant))?;
        }
        if !grant(MemoryRequest::Dwarf(bytes)) {
            return None;
        }
        let sections = Sections {
            own: sections::load(file, layout)?,
            supplement: supplement.as_ref().and_then(|found| sections::load(&found.file, &found.layout)),
        };
        let index = || {
            OwnedLookup::new(sections, |it| Lookup::new(borrow(&it.own), it.supplement.as_ref().map(borrow)))
        };
        let lookup = file.read(|_| guarded(&supplement, index))??;
        Some(Self { lookup: lookup.into(), supplement, bytes })
    }

    /// The innermost function comes first. Call it only inside [`MappedFile::read`] of the file.
    pub fn frames(&self, address: ElfAddress) -> Vec<RawFrame> {
        let find = || self.lookup.borrow_mut().with_dependent_mut(|_, lookup| lookup.frames(address.0));
        guarded(&self.supplement, find).flatten().unwrap_or_default()
    }
}

/// The supplement may be truncated too. And a damaged unit may make the parser panic, which must not cost the
/// symbols' names.
fn guarded<T>(supplement: &Option<DebugFile>, work: impl FnOnce() -> T) -> Option<T> {
    match supplement {
        Some(supplement) => supplement.file.read(|_| work()),
        None => catch_unwind(AssertUnwindSafe(work)).ok(),
    }
}

fn borrow(sections: &DwarfSections<Bytes>) -> gimli::Dwarf<Reader<'_>> {
    sections.borrow(|bytes| Reader::new(bytes, LittleEndian))
}
