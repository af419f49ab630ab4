//! Split DWARF. The binary keeps a skeleton of each unit, with its addresses and lines. The functions are in another
//! file, which is opened when the first address in that unit needs a name.

use std::cell::RefCell;
use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::rc::Rc;

use gimli::{DebugInfoOffset, DwarfFileType, DwoId, SectionId, UnitRef};
use profiler_support::cache::Cache;

use super::functions::Place;
use super::info::{Call, Info};
use super::sections::{Reader, Sections, parsed_bytes};
use super::split_file::SplitFile;
use crate::binary::LinkedFiles;
use crate::symbols::memory::{Grant, MemoryRequest};

/// Each may hold a file open.
const MAX_UNITS: usize = 128;
/// A split unit uses these sections of the binary.
const LINKED_SECTIONS: [SectionId; 2] = [SectionId::DebugAddr, SectionId::DebugRanges];

pub struct SplitUnits {
    files: SplitFiles,
    /// Holds `None` for a unit that was not found, or that did not fit.
    units: Cache<DwoId, Option<SplitUnit>>,
}

struct SplitFiles {
    linked: LinkedFiles,
    of_binary: Sections,
    /// `None` until they have been looked for.
    packages: Option<Vec<Rc<SplitFile>>>,
}

struct SplitUnit {
    file: Rc<SplitFile>,
    info: RefCell<OwnedInfo>,
    offset: DebugInfoOffset,
    /// The memory that was granted for it, and for its file unless that is a package.
    bytes: u64,
}

self_cell::self_cell!(
    struct OwnedInfo {
        owner: Sections,
        #[not_covariant]
        dependent: Info,
    }
);

impl SplitUnits {
    pub fn new(linked: LinkedFiles, of_binary: Sections) -> Self {
        Self { files: SplitFiles { linked, of_binary, packages: None }, units: Cache::new(MAX_UNITS) }
    }

    pub fn calls(&mut self, skeleton: UnitRef<Reader>, place: &Place, grant: Grant) -> Option<Vec<Call>> {
        let unit =
            self.units.get_or_insert_with(skeleton.dwo_id?, || self.files.find(skeleton, grant)).as_ref()?;
        unit.file
            .file
            .read(|_| unit.info.borrow_mut().with_dependent_mut(|_, info| info.calls(unit.offset, place)))
    }

    pub fn bytes(&self) -> u64 {
        let packages = self.files.packages.iter().flatten().map(|package| package.bytes);
        packages.chain(self.units.values().flatten().map(|unit| unit.bytes)).sum()
    }

    pub fn release_pages(&self) {
        self.units.values().flatten().for_each(|unit| unit.file.file.release_pages());
    }
}

impl SplitFiles {
    fn find(&mut self, skeleton: UnitRef<Reader>, grant: Grant) -> Option<SplitUnit> {
        let packages = self.packages.get_or_insert_with(|| {
            let found = self.linked.packages().into_iter();
            found.filter_map(|package| SplitFile::load(package, grant)).map(Rc::new).collect()
        });
        let in_package =
            packages.iter().find_map(|file| SplitUnit::load(file, &self.of_binary, skeleton, grant));
        in_package.or_else(|| {
            let name = skeleton.attr_string(skeleton.dwo_name().ok()??).ok()?;
            let folder = skeleton.comp_dir.map_or(Path::new(""), path);
            self.linked.split_object(folder, path(name), |found| {
                let file = Rc::new(SplitFile::load(found, grant)?);
                let unit = SplitUnit::load(&file, &self.of_binary, skeleton, grant)?;
                Some(SplitUnit { bytes: unit.bytes + file.bytes, ..unit })
            })
        })
    }
}

impl SplitUnit {
    /// `None` unless the file has a unit with the skeleton's id, which is a hash of its content.
    fn load(
        file: &Rc<SplitFile>,
        of_binary: &Sections,
        skeleton: UnitRef<Reader>,
        grant: Grant,
    ) -> Option<Self> {
        let mut sections = file.sections_of(skeleton.dwo_id?)?;
        // A package has one table of strings for all units, and few of them are read.
        let bytes =
            parsed_bytes(|id| if id == SectionId::DebugStr { 0 } else { sections.get(id).len() as u64 });
        if !grant(MemoryRequest::Dwarf(bytes)) {
            return None;
        }
        LINKED_SECTIONS.into_iter().for_each(|id| sections.set(id, of_binary.get(id)));
        file.file.read(|_| {
            let mut info = OwnedInfo::new(sections, |sections| {
                Info::new(gimli::Dwarf { file_type: DwarfFileType::Dwo, ..sections.dwarf() }, None)
            });
            let offset = info.with_dependent_mut(|_, info| info.units.join(&info.dwarf, &skeleton))?;
            Some(Self { file: file.clone(), info: info.into(), offset, bytes })
        })?
    }
}

fn path(name: Reader<'_>) -> &Path {
    OsStr::from_bytes(name.slice()).as_ref()
}
