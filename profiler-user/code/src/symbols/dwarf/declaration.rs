//! The name of a function or of an inlined call, and the file and line where that function starts.

use gimli::constants::*;
use gimli::{AttributeValue, Dwarf, UnitOffset};
use profiler_profiles::demangle::demangle;

use super::lines::file_path;
use super::scopes::{LINKAGE_NAMES, Scopes};
use super::sections::Reader;
use super::units::{ParsedUnit, Units};

/// So many references are followed from an entry to its name. Two are usual.
const MAX_REFERENCES: usize = 16;
const MAX_SCOPES: usize = 32;
const LAMBDA: &str = "{lambda}";

/// What is unknown is empty or 0.
#[derive(Default)]
pub struct Declaration {
    pub name: String,
    pub line: u32,
    pub file: Option<DeclaredFile>,
}

pub enum DeclaredFile {
    /// Into the files of the unit that has the code. Those of a split unit are in its skeleton.
    Index(u32),
    /// From another unit.
    Path(String),
}

/// An entry, with all that it takes to follow its references.
#[derive(Clone, Copy)]
pub struct Entry<'b, 'a> {
    pub dwarf: &'b Dwarf<Reader<'a>>,
    pub units: &'b Units<'a>,
    pub supplement_units: Option<&'b Units<'a>>,
    pub unit: &'b ParsedUnit<'a>,
    pub offset: UnitOffset,
}

/// What an entry says, together with those that it refers to. An inlined call has no name or line of its own, and a
/// definition may leave either to the declaration.
struct Facts<'b, 'a> {
    tag: DwTag,
    linkage_name: Option<String>,
    name: Option<String>,
    line: Option<u32>,
    /// The index, and the entry whose unit it counts in.
    file: Option<(u32, Entry<'b, 'a>)>,
    is_external: bool,
    /// The last of those entries, which is in the right scope.
    declared_at: Entry<'b, 'a>,
}

impl<'b, 'a> Entry<'b, 'a> {
    pub fn declaration(self) -> Declaration {
        let facts = self.facts();
        let name = match (&facts.linkage_name, &facts.name) {
            (Some(symbol), _) => symbol.clone(),
            (None, Some(name)) if self.is_cpp() => qualified(name, &facts),
            (None, name) => name.clone().unwrap_or_default(),
        };
        // GCC has a lambda's line only on its type, and nothing else tells the lambdas of one function apart.
        let of_lambda = || name.contains(LAMBDA).then(|| facts.declared_at.parent())??.facts().line;
        let file = facts.file.and_then(|(index, at)| {
            if std::ptr::eq(at.unit, self.unit) {
                return Some(DeclaredFile::Index(index));
            }
            file_path(at.unit.unit.unit_ref(at.dwarf), index).map(DeclaredFile::Path)
        });
        Declaration { line: facts.line.or_else(of_lambda).unwrap_or(0), file, name }
    }

    fn facts(self) -> Facts<'b, 'a> {
        let (linkage_name, name, line, file, is_external) = Default::default();
        let mut facts =
            Facts { tag: DW_TAG_null, linkage_name, name, line, file, is_external, declared_at: self };
        for _ in 0..MAX_REFERENCES {
            let at = facts.declared_at;
            let Ok(entry) = at.unit.unit.entry(at.offset) else { break };
            let first_of = |names: &[DwAt]| names.iter().find_map(|&name| entry.attr_value(name));
            let text = |names| {
                Some(at.dwarf.attr_string(&at.unit.unit, first_of(names)?).ok()?.to_string_lossy().into())
            };
            facts.tag = entry.tag();
            facts.linkage_name = facts.linkage_name.or_else(|| text(&LINKAGE_NAMES));
            facts.name = facts.name.or_else(|| text(&[DW_AT_name]));
            let number = |name| u32::try_from(entry.attr(name)?.udata_value()?).ok();
            facts.line = facts.line.or_else(|| number(DW_AT_decl_line));
            facts.file = facts.file.or_else(|| Some((number(DW_AT_decl_file)?, at)));
            facts.is_external |= entry.attr(DW_AT_external).is_some();
            if facts.linkage_name.is_some() && facts.line.is_some() && facts.file.is_some() {
                break;
            }
            match first_of(&[DW_AT_abstract_origin, DW_AT_specification])
                .and_then(|reference| at.follow(reference))
            {
                Some(next) => facts.declared_at = next,
                None => break,
            }
        }
        facts
    }

    fn follow(self, reference: AttributeValue<Reader<'a>>) -> Option<Self> {
        let (dwarf, units, target) = match reference {
            AttributeValue::UnitRef(offset) => return Some(Self { offset, ..self }),
            AttributeValue::DebugInfoRef(target) => (self.dwarf, self.units, target),
            AttributeValue::DebugInfoRefSup(target) => (self.dwarf.sup()?, self.supplement_units?, target),
            _ => return None,
        };
        let unit = units.get(dwarf, target)?;
        Some(Self { dwarf, units, unit, offset: target.to_unit_offset(&unit.unit.header)?, ..self })
    }

    fn parent(self) -> Option<Self> {
        let scopes = self.unit.scopes.get_or_init(|| Scopes::parse(self.unit.unit.unit_ref(self.dwarf)));
        Some(Self { offset: scopes.parent(self.offset)?, ..self })
    }

    fn is_cpp(self) -> bool {
        let unit = &self.unit.unit;
        let language =
            unit.entry(unit.header.root_offset()).ok().and_then(|root| root.attr_value(DW_AT_language));
        let Some(AttributeValue::Language(language)) = language else { return false };
        language.static_string().is_some_and(|name| name.contains("C_plus_plus"))
    }
}

/// GCC gives no linkage name to what is static, in an anonymous namespace or local to a function. The name is put
/// together as the demangler would print it.
fn qualified(name: &str, function: &Facts) -> String {
    let (mut parts, mut next) = (vec![name.to_owned()], function.declared_at.parent());
    while let Some(scope) = next.filter(|_| parts.len() < MAX_SCOPES).map(Entry::facts) {
        next = scope.declared_at.parent();
        parts.push(match (scope.tag, scope.linkage_name, scope.name) {
            // It is `extern "C"`, and so its symbol has no namespace either.
            (gimli::DW_TAG_namespace, ..) if parts.len() == 1 && function.is_external => break,
            (gimli::DW_TAG_namespace, _, None) => "(anonymous namespace)".into(),
            (gimli::DW_TAG_subprogram, Some(symbol), _) => {
                next = None;
                demangle(&symbol)
            }
            (_, _, Some(name)) => name,
            _ if parts[parts.len() - 1].starts_with("operator()") => LAMBDA.into(),
            _ => "{unnamed type}".into(),
        });
    }
    parts.reverse();
    parts.join("::")
}
