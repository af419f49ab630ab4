//! A request's dictionary, in which no row occurs twice.

use std::hash::Hash;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use profiler_profiles::{CodeKind, Location, Profile};

use super::messages::{self, AnyValue};

/// Starts with the zero value, which stands for "not set".
struct Table<T>(IndexSet<T, RandomState>);

impl<T: Default + Hash + Eq> Default for Table<T> {
    fn default() -> Self {
        Self([T::default()].into_iter().collect())
    }
}

impl<T: Hash + Eq> Table<T> {
    fn index(&mut self, row: T) -> i32 {
        self.0.insert_full(row).0 as i32
    }

    fn rows(self) -> Vec<T> {
        self.0.into_iter().collect()
    }
}

#[derive(Default)]
pub struct Tables {
    strings: Table<String>,
    attributes: Table<messages::Attribute>,
    mappings: Table<messages::Mapping>,
    functions: Table<messages::Function>,
    locations: Table<messages::Location>,
    stacks: Table<messages::Stack>,
}

impl Tables {
    pub fn string(&mut self, text: &str) -> i32 {
        self.strings
            .0
            .get_index_of(text)
            .map_or_else(|| self.strings.index(text.into()), |index| index as i32)
    }

    pub fn attribute(&mut self, key: &str, text: &str) -> i32 {
        let (key, value) = (self.string(key), Some(AnyValue { text: Some(text.into()), number: None }));
        self.attributes.index(messages::Attribute { key, value })
    }

    pub fn location(&mut self, piece: &Profile, location: &Location) -> i32 {
        let mut row = messages::Location { address: location.address, ..Default::default() };
        if let Some(mapping) = piece.mapping_of(location) {
            let build_id = Some(&mapping.build_id).filter(|id| !id.is_empty());
            let build_id = build_id.map(|id| self.attribute("process.executable.build_id.gnu", id));
            let filename = self.string(&mapping.path);
            row.mapping = self.mappings.index(messages::Mapping {
                memory_start: mapping.start,
                memory_limit: mapping.limit,
                file_offset: mapping.file_offset,
                filename,
                attributes: build_id.into_iter().collect(),
            });
            // The conventions name generated code by its runtime, which a perf map does not tell.
            let kind = match mapping.kind {
                CodeKind::Kernel => Some("kernel"),
                CodeKind::Jit => None,
                CodeKind::Native => Some("native"),
                CodeKind::Runtime => {
                    profiler_profiles::Runtime::of_path(&mapping.path).map(|it| it.frame_type)
                }
            };
            row.attributes.extend(kind.map(|kind| self.attribute("profile.frame.type", kind)));
        }
        for line in &location.lines {
            let function = &piece.functions[line.function as usize];
            let [name, system_name, filename] =
                [&function.name, &function.system_name, &function.file].map(|text| self.string(text));
            let function = self.functions.index(messages::Function { name, system_name, filename });
            row.lines.push(messages::Line { function, line: line.line });
        }
        self.locations.index(row)
    }

    pub fn stack(&mut self, locations: Vec<i32>) -> i32 {
        self.stacks.index(messages::Stack { locations })
    }

    pub fn finish(self) -> messages::Dictionary {
        messages::Dictionary {
            mappings: self.mappings.rows(),
            locations: self.locations.rows(),
            functions: self.functions.rows(),
            links: vec![()],
            strings: self.strings.rows(),
            attributes: self.attributes.rows(),
            stacks: self.stacks.rows(),
        }
    }
}
