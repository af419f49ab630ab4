//! The namespaces, classes and functions around a unit's functions. An entry does not say what its parent is.

use foldhash::HashMap;
use gimli::constants::*;
use gimli::{UnitOffset, UnitRef};

use super::entries::{entries, has_any};
use super::sections::Reader;

const SCOPES: [DwTag; 5] =
    [DW_TAG_namespace, DW_TAG_class_type, DW_TAG_structure_type, DW_TAG_union_type, DW_TAG_subprogram];
pub const LINKAGE_NAMES: [DwAt; 2] = [DW_AT_linkage_name, DW_AT_MIPS_linkage_name];

/// The parent of each function that has no linkage name, of each such parent, and so on.
pub struct Scopes(HashMap<UnitOffset, UnitOffset>);

impl Scopes {
    pub fn parse(unit: UnitRef<Reader>) -> Self {
        let mut parents = HashMap::default();
        // The scopes around the current entry, each with its depth.
        let mut open: Vec<(isize, UnitOffset)> = Vec::new();
        for (offset, depth, kind) in entries(unit, None) {
            while open.pop_if(|(scope_depth, _)| *scope_depth >= depth).is_some() {}
            if !SCOPES.contains(&kind.tag()) {
                continue;
            }
            open.push((depth, offset));
            let is_wanted = match kind.tag() {
                gimli::DW_TAG_subprogram => !has_any(kind, &LINKAGE_NAMES),
                // A nested class that is defined elsewhere has its scope here.
                _ => has_any(kind, &[DW_AT_declaration]),
            };
            if is_wanted {
                for pair in open.windows(2).rev() {
                    if parents.insert(pair[1].1, pair[0].1).is_some() {
                        break;
                    }
                }
            }
        }
        Self(parents)
    }

    pub fn parent(&self, entry: UnitOffset) -> Option<UnitOffset> {
        self.0.get(&entry).copied()
    }
}
