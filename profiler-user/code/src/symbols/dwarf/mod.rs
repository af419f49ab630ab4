//! Lines and inlined functions, which gimli reads from our own mapping of a file.

mod declaration;
mod entries;
mod functions;
mod info;
mod lines;
mod lookup;
mod ranges;
mod scopes;
mod sections;
mod split;
mod split_file;
mod units;

use std::cell::RefCell;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};

use profiler_common::address::ElfAddress;

use self::functions::Place;
use self::info::Info;
use self::lookup::Lookup;
use self::sections::Sections;
use self::split::SplitUnits;
use super::memory::{Grant, MemoryRequest};
use crate::binary::{DebugFile, Layout, LinkedFiles, MappedFile, MissingSupplement, RawFrame};

pub struct Dwarf {
    lookup: RefCell<OwnedLookup>,
    split: RefCell<SplitUnits>,
    supplement: Option<DebugFile>,
    /// The id of a supplement that it needs and lacks.
    pub missing_supplement: Option<String>,
    /// The memory that was granted when it was loaded.
    loaded_bytes: u64,
}

/// The file's own, and its supplement's.
type AllSections = (Sections, Option<Sections>);

self_cell::self_cell!(
    struct OwnedLookup {
        owner: AllSections,
        #[not_covariant]
        dependent: Lookup,
    }
);

impl Dwarf {
    /// `None` if the file has no usable DWARF, or if the memory for it is refused.
    pub fn load(file: &MappedFile, layout: &Layout, linked: LinkedFiles, grant: Grant) -> Option<Self> {
        layout.section(".debug_info")?;
        let (supplement, missing_supplement) = match linked.supplement(file, layout) {
            Ok(supplement) => (supplement, None),
            Err(MissingSupplement(id)) => (None, Some(id)),
        };
        let mut loaded_bytes = file.read(|bytes| sections::memory_bytes(bytes, layout, grant))?;
        if let Some(DebugFile { file, layout, .. }) = &supplement {
            loaded_bytes += file.read(|bytes| sections::memory_bytes(bytes, layout, grant))?;
        }
        if !grant(MemoryRequest::Dwarf(loaded_bytes)) {
            return None;
        }
        let load = |file, layout: &Layout| Sections::load(file, |id| layout.section(id.name()));
        let sections = (load(file, layout)?, supplement.as_ref().and_then(|it| load(&it.file, &it.layout)));
        let split = SplitUnits::new(linked, sections.0.clone()).into();
        let index = || {
            OwnedLookup::new(sections, |(own, supplement)| {
                Lookup::new(Info::new(own.dwarf(), supplement.as_ref().map(Sections::dwarf)))
            })
        };
        let lookup = file.read(|_| guarded(&supplement, index))??.into();
        Some(Self { lookup, split, supplement, missing_supplement, loaded_bytes })
    }

    /// The innermost function comes first. `function` is the code around the address, if that is known. Call it only
    /// inside [`MappedFile::read`] of the file.
    pub fn frames(
        &self,
        ElfAddress(address): ElfAddress,
        function: Option<Range<u64>>,
        grant: Grant,
    ) -> Vec<RawFrame> {
        let place = Place { address, function };
        let find = || {
            self.lookup.borrow_mut().with_dependent_mut(|_, lookup| {
                lookup.frames(&place, &mut |skeleton| self.split.borrow_mut().calls(skeleton, &place, grant))
            })
        };
        guarded(&self.supplement, find).unwrap_or_default()
    }

    /// The memory that has been granted for it.
    pub fn bytes(&self) -> u64 {
        self.loaded_bytes + self.split.borrow().bytes()
    }

    /// Those of the other files that it has opened.
    pub fn release_pages(&self) {
        self.supplement.iter().for_each(|supplement| supplement.file.release_pages());
        self.split.borrow().release_pages();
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
