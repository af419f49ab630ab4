//! A request's dictionary, in which no row occurs twice.

use std::hash::Hash;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use opentelemetry_proto::tonic::common::v1::AnyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::profiles::v1development as otlp;
use profiler_profiles::{CodeKind, Location, Profile, Runtime, ValueType};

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

    fn rows(self) -> impl Iterator<Item = T> {
        self.0.into_iter()
    }
}

#[derive(Default)]
pub struct Tables {
    strings: Table<String>,
    /// The index of each key, with its text. Like its locations, the library's attributes cannot be hashed.
    attributes: Table<(i32, Option<String>)>,
    mappings: Table<otlp::Mapping>,
    functions: Table<otlp::Function>,
    locations: Table<LocationRow>,
    stacks: Table<otlp::Stack>,
}

#[derive(Default, PartialEq, Eq, Hash)]
struct LocationRow {
    mapping: i32,
    address: u64,
    lines: Vec<otlp::Line>,
    attributes: Vec<i32>,
}

impl Tables {
    fn string(&mut self, text: &str) -> i32 {
        let known = self.strings.0.get_index_of(text);
        known.map_or_else(|| self.strings.index(text.into()), |index| index as i32)
    }

    pub fn attribute(&mut self, key: &str, text: &str) -> i32 {
        let key = self.string(key);
        self.attributes.index((key, Some(text.into())))
    }

    pub fn value_type(&mut self, kind: &ValueType) -> otlp::ValueType {
        otlp::ValueType { type_strindex: self.string(&kind.name), unit_strindex: self.string(&kind.unit) }
    }

    pub fn location(&mut self, piece: &Profile, location: &Location) -> i32 {
        let mut row = LocationRow { address: location.address, ..Default::default() };
        if let Some(mapping) = piece.mapping_of(location) {
            let build_id = Some(&mapping.build_id).filter(|id| !id.is_empty());
            let build_id = build_id.map(|id| self.attribute("process.executable.build_id.gnu", id));
            let filename_strindex = self.string(&mapping.path);
            row.mapping = self.mappings.index(otlp::Mapping {
                memory_start: mapping.start,
                memory_limit: mapping.limit,
                file_offset: mapping.file_offset,
                filename_strindex,
                attribute_indices: build_id.into_iter().collect(),
            });
            // The conventions name generated code by its runtime, which a perf map does not tell.
            let kind = match mapping.kind {
                CodeKind::Kernel => Some("kernel"),
                CodeKind::Jit => None,
                CodeKind::Native => Some("native"),
                CodeKind::Runtime => Runtime::of_path(&mapping.path).map(|it| it.frame_type),
            };
            row.attributes.extend(kind.map(|kind| self.attribute("profile.frame.type", kind)));
        }
        for line in &location.lines {
            let function = &piece.functions[line.function as usize];
            let [name_strindex, system_name_strindex, filename_strindex] =
                [&function.name, &function.system_name, &function.file].map(|text| self.string(text));
            let function = otlp::Function {
                name_strindex,
                system_name_strindex,
                filename_strindex,
                start_line: function.start_line,
            };
            let function_index = self.functions.index(function);
            row.lines.push(otlp::Line { function_index, line: line.line, column: 0 });
        }
        self.locations.index(row)
    }

    pub fn stack(&mut self, location_indices: Vec<i32>) -> i32 {
        self.stacks.index(otlp::Stack { location_indices })
    }

    pub fn finish(self) -> otlp::ProfilesDictionary {
        let location = |LocationRow { mapping, address, lines, attributes }| otlp::Location {
            mapping_index: mapping,
            address,
            lines,
            attribute_indices: attributes,
        };
        let attribute = |(key_strindex, text): (i32, Option<String>)| {
            let value = text.map(|text| AnyValue { value: Some(Value::StringValue(text)) });
            otlp::KeyValueAndUnit { key_strindex, value, unit_strindex: 0 }
        };
        otlp::ProfilesDictionary {
            mapping_table: self.mappings.rows().collect(),
            location_table: self.locations.rows().map(location).collect(),
            function_table: self.functions.rows().collect(),
            link_table: vec![otlp::Link::default()],
            string_table: self.strings.rows().collect(),
            attribute_table: self.attributes.rows().map(attribute).collect(),
            stack_table: self.stacks.rows().collect(),
        }
    }
}
