//! From an address to its functions, files and lines.
//!
//! The addr2line crate does the same, but begins by parsing every unit's abbreviations and files. That takes 20 MB for
//! glibc and far more after `dwz`, while a profile touches few of the units.

use foldhash::HashMap;
use gimli::{DebugInfoOffset, UnitRef};

use super::declaration::{Declaration, DeclaredFile};
use super::functions::Place;
use super::info::{Call, Info};
use super::lines::{LineTable, SourceLine, file_path};
use super::ranges::RangeMap;
use super::sections::Reader;
use super::units::unit_ranges;
use crate::binary::RawFrame;

/// Gives the calls at the place from a skeleton's split unit. `None` if that cannot be found.
pub type SplitCalls<'a> = &'a mut dyn FnMut(UnitRef<Reader>) -> Option<Vec<Call>>;

pub struct Lookup<'a> {
    info: Info<'a>,
    ranges: RangeMap<DebugInfoOffset>,
    /// For each unit in which an address has been looked up.
    lines: HashMap<DebugInfoOffset, Option<LineTable>>,
}

impl<'a> Lookup<'a> {
    pub fn new(info: Info<'a>) -> Self {
        Self { ranges: unit_ranges(&info.dwarf), info, lines: HashMap::default() }
    }

    /// The innermost function comes first.
    pub fn frames(&mut self, place: &Place, split_calls: SplitCalls) -> Vec<RawFrame> {
        let mut line_alone = None;
        // A unit may claim the address for its discarded code, so the first one need not be right.
        for &offset in self.ranges.covering(place.address) {
            let skeleton = self.info.unit(offset).filter(|unit| unit.dwo_id.is_some());
            // LLVM can leave the inlined calls in the skeleton too.
            let calls =
                skeleton.and_then(&mut *split_calls).unwrap_or_else(|| self.info.calls(offset, place));
            let Some(unit) = self.info.unit(offset) else { continue };
            let lines = self.lines.entry(offset).or_insert_with(|| LineTable::parse(unit));
            let mut line = lines.as_ref().and_then(|lines| lines.find(place.address));
            if !calls.is_empty() {
                let frame = |(function, site)| frame(unit, function, std::mem::replace(&mut line, site));
                return calls.into_iter().map(frame).collect();
            }
            // Code in assembly has lines, but no function.
            if line_alone.is_none() && line.is_some() {
                line_alone = Some(frame(unit, Declaration::default(), line));
            }
        }
        line_alone.into_iter().collect()
    }
}

fn frame(unit: UnitRef<Reader>, function: Declaration, line: Option<SourceLine>) -> RawFrame {
    let file = line.and_then(|line| file_path(unit, line.file)).unwrap_or_default();
    let start_file = match function.file {
        Some(DeclaredFile::Index(index)) if line.is_some_and(|line| line.file != index) => {
            file_path(unit, index)
        }
        Some(DeclaredFile::Path(path)) if line.is_some() => Some(path),
        _ => None,
    };
    RawFrame {
        name: function.name,
        start_line: function.line,
        start_file: start_file.filter(|path| *path != file).unwrap_or_default(),
        file,
        line: line.map_or(0, |line| line.line),
        discriminator: line.map_or(0, |line| line.discriminator),
    }
}

#[cfg(test)]
mod tests {
    use gimli::{Dwarf, LittleEndian, SectionId};

    use super::*;

    /// A unit with a function, and so many calls inlined one into another. All cover the addresses 16 to 31.
    fn frames_of_nested_calls(calls: usize) -> Vec<RawFrame> {
        // Each kind of entry has children, a name, a start and a size.
        let abbreviation = |code, tag| [code, tag, 1, 0x03, 0x08, 0x11, 0x01, 0x12, 0x0b, 0, 0];
        let abbreviations =
            [&abbreviation(1, 0x11)[..], &abbreviation(2, 0x2e), &abbreviation(3, 0x1d), &[0]].concat();
        let entry = |code, name| vec![code, name, 0, 16, 0, 0, 0, 0, 0, 0, 0, 16];
        let entries = [entry(1, b'u'), entry(2, b'f'), entry(3, b'i').repeat(calls)].concat();
        let info = [&(entries.len() as u32 + 7).to_le_bytes()[..], &[4, 0, 0, 0, 0, 0, 8], &entries].concat();
        let section = |id| match id {
            SectionId::DebugAbbrev => &abbreviations[..],
            SectionId::DebugInfo => &info,
            _ => &[],
        };
        let dwarf = Dwarf::load(|id| Ok::<_, ()>(Reader::new(section(id), LittleEndian))).unwrap();
        Lookup::new(Info::new(dwarf, None)).frames(&Place { address: 20, function: None }, &mut |_| None)
    }

    #[test]
    fn nesting_takes_no_stack_and_its_frames_are_limited() {
        let symbols = |calls| frames_of_nested_calls(calls).into_iter().map(|it| it.name).collect::<String>();
        assert_eq!(symbols(2), "iif");
        assert_eq!(symbols(50_000), "i".repeat(256) + "f");
    }
}
