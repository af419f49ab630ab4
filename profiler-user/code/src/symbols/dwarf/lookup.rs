//! From an address to its functions, files and lines.
//!
//! The addr2line crate does the same, but begins by parsing every unit's abbreviations and files. That takes 20 MB for
//! glibc and far more after `dwz`, while a profile touches few of the units.

use foldhash::HashMap;
use gimli::constants::*;
use gimli::{AbbreviationsCacheStrategy, AttributeValue, DebugInfoOffset, Dwarf, UnitOffset, UnitRef};

use super::functions::Functions;
use super::lines::{LineTable, SourceLine, file_path};
use super::ranges::RangeMap;
use super::sections::Reader;
use super::units::{Units, unit_ranges};
use crate::binary::RawFrame;

/// So many references are followed from an entry to its name. Two are usual.
const MAX_REFERENCES: usize = 16;

pub struct Lookup<'a> {
    dwarf: Dwarf<Reader<'a>>,
    ranges: RangeMap<DebugInfoOffset>,
    units: Units<'a>,
    supplement_units: Option<Units<'a>>,
    /// For each unit in which an address has been looked up.
    tables: HashMap<DebugInfoOffset, (Functions, Option<LineTable>)>,
}

/// A function's name, and the line on which it starts.
#[derive(Default)]
struct Declaration {
    name: Option<String>,
    line: Option<u32>,
}

impl<'a> Lookup<'a> {
    /// The supplement is the file into which `dwz` has moved what several files share.
    pub fn new(mut dwarf: Dwarf<Reader<'a>>, supplement: Option<Dwarf<Reader<'a>>>) -> Self {
        dwarf.populate_abbreviations_cache(AbbreviationsCacheStrategy::Duplicates);
        if let Some(mut supplement) = supplement {
            supplement.populate_abbreviations_cache(AbbreviationsCacheStrategy::Duplicates);
            dwarf.set_sup(supplement);
        }
        let (units, supplement_units) = (Units::list(&dwarf), dwarf.sup().map(Units::list));
        Self { ranges: unit_ranges(&dwarf), units, supplement_units, dwarf, tables: HashMap::default() }
    }

    /// The innermost function comes first.
    pub fn frames(&mut self, address: u64) -> Option<Vec<RawFrame>> {
        let offset = *self.ranges.get(address)?;
        let unit = self.units.get(&self.dwarf, offset)?;
        let (functions, lines) =
            self.tables.entry(offset).or_insert_with(|| (Functions::parse(unit), LineTable::parse(unit)));
        let chain = functions.at(unit, address);
        let mut line = lines.as_ref().and_then(|lines| lines.find(address));
        let frame = |function: Declaration, line: Option<SourceLine>| RawFrame {
            name: function.name.unwrap_or_default(),
            start_line: function.line.unwrap_or(0),
            file: line.and_then(|line| file_path(unit, line.file)).unwrap_or_default(),
            line: line.map_or(0, |line| line.line),
            discriminator: line.map_or(0, |line| line.discriminator),
        };
        // Code in assembly has lines, but no function.
        if chain.is_empty() {
            return Some(vec![frame(Declaration::default(), line)]);
        }
        let mut frames = Vec::new();
        for &entry in chain.iter().rev() {
            frames.push(frame(self.declaration(unit, entry), line));
            line = call_site(unit, entry);
        }
        Some(frames)
    }

    /// An inlined call has no name or line of its own, and a definition may leave either to the declaration.
    fn declaration<'b>(&'b self, mut unit: UnitRef<'b, Reader<'a>>, mut offset: UnitOffset) -> Declaration {
        let (mut units, mut found) = (&self.units, Declaration::default());
        for _ in 0..MAX_REFERENCES {
            let Ok(entry) = unit.entry(offset) else { break };
            let first_of = |names: &[DwAt]| names.iter().find_map(|&name| entry.attr_value(name));
            found.name = found.name.or_else(|| {
                let name = first_of(&[DW_AT_linkage_name, DW_AT_MIPS_linkage_name, DW_AT_name])?;
                Some(unit.attr_string(name).ok()?.to_string_lossy().into())
            });
            found.line = found.line.or_else(|| entry.attr(DW_AT_decl_line)?.udata_value()?.try_into().ok());
            if found.name.is_some() && found.line.is_some() {
                break;
            }
            let reference = first_of(&[DW_AT_abstract_origin, DW_AT_specification]);
            let Some(next) = reference.and_then(|reference| self.follow(units, unit, reference)) else {
                break;
            };
            (units, unit, offset) = next;
        }
        found
    }

    /// The entry that a reference leads to, with its unit and the units of its file.
    fn follow<'b>(
        &'b self,
        units: &'b Units<'a>,
        unit: UnitRef<'b, Reader<'a>>,
        reference: AttributeValue<Reader<'a>>,
    ) -> Option<(&'b Units<'a>, UnitRef<'b, Reader<'a>>, UnitOffset)> {
        let (units, dwarf, target) = match reference {
            AttributeValue::UnitRef(target) => {
                (units, unit.dwarf, target.to_debug_info_offset(&unit.header)?)
            }
            AttributeValue::DebugInfoRef(target) => (units, unit.dwarf, target),
            AttributeValue::DebugInfoRefSup(target) => {
                (self.supplement_units.as_ref()?, unit.dwarf.sup()?, target)
            }
            _ => return None,
        };
        let unit = units.get(dwarf, target)?;
        Some((units, unit, target.to_unit_offset(&unit.header)?))
    }
}

fn call_site(unit: UnitRef<Reader>, call: UnitOffset) -> Option<SourceLine> {
    let entry = unit.entry(call).ok()?;
    let number = |name| entry.attr(name)?.udata_value()?.try_into().ok();
    Some(SourceLine {
        file: number(DW_AT_call_file)?,
        line: number(DW_AT_call_line).unwrap_or(0),
        discriminator: number(DW_AT_GNU_discriminator).unwrap_or(0),
    })
}

#[cfg(test)]
mod tests {
    use gimli::{LittleEndian, SectionId};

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
        Lookup::new(dwarf, None).frames(20).unwrap()
    }

    #[test]
    fn nesting_takes_no_stack_and_its_frames_are_limited() {
        let symbols = |calls| frames_of_nested_calls(calls).into_iter().map(|it| it.name).collect::<String>();
        assert_eq!(symbols(2), "iif");
        assert_eq!(symbols(50_000), "i".repeat(256) + "f");
    }
}
