//! The functions in one file's `.debug_info`.

use foldhash::HashMap;
use gimli::constants::*;
use gimli::{AbbreviationsCacheStrategy, DebugInfoOffset, Dwarf, UnitOffset, UnitRef};

use super::declaration::{Declaration, Entry};
use super::functions::{Functions, Place};
use super::lines::SourceLine;
use super::sections::Reader;
use super::units::Units;

pub struct Info<'a> {
    pub dwarf: Dwarf<Reader<'a>>,
    pub units: Units<'a>,
    supplement_units: Option<Units<'a>>,
    /// For each unit in which an address has been looked up.
    functions: HashMap<DebugInfoOffset, Functions>,
}

/// A function, and where it was called if it is inlined.
pub type Call = (Declaration, Option<SourceLine>);

impl<'a> Info<'a> {
    /// The supplement is the file into which `dwz` has moved what several files share.
    pub fn new(mut dwarf: Dwarf<Reader<'a>>, supplement: Option<Dwarf<Reader<'a>>>) -> Self {
        dwarf.populate_abbreviations_cache(AbbreviationsCacheStrategy::Duplicates);
        if let Some(mut supplement) = supplement {
            supplement.populate_abbreviations_cache(AbbreviationsCacheStrategy::Duplicates);
            dwarf.set_sup(supplement);
        }
        let (units, supplement_units) = (Units::list(&dwarf), dwarf.sup().map(Units::list));
        Self { dwarf, units, supplement_units, functions: HashMap::default() }
    }

    pub fn unit(&self, offset: DebugInfoOffset) -> Option<UnitRef<'_, Reader<'a>>> {
        Some(self.units.get(&self.dwarf, offset)?.unit.unit_ref(&self.dwarf))
    }

    /// The innermost comes first.
    pub fn calls(&mut self, unit_offset: DebugInfoOffset, place: &Place) -> Vec<Call> {
        let (dwarf, units, supplement_units) = (&self.dwarf, &self.units, self.supplement_units.as_ref());
        let Some(parsed) = units.get(dwarf, unit_offset) else { return Vec::new() };
        let unit = parsed.unit.unit_ref(dwarf);
        let chain =
            self.functions.entry(unit_offset).or_insert_with(|| Functions::parse(unit)).at(unit, place);
        let call = |offset| {
            (
                Entry { dwarf, units, supplement_units, unit: parsed, offset }.declaration(),
                call_site(unit, offset),
            )
        };
        chain.into_iter().rev().map(call).collect()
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
