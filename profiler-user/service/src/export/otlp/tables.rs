//! A request's dictionary, in which no row occurs twice.

use std::hash::Hash;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use opentelemetry_proto::tonic::common::v1::AnyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::profiles::v1development as otlp;
use profiler_profiles::{Location, Mapping, Profile, ValueType};

use super::frame_type::frame_type;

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
    /// The index of each key, with its value. Like its locations, the library's attributes cannot be hashed.
    attributes: Table<(i32, Option<AttributeValue>)>,
    mappings: Table<otlp::Mapping>,
    functions: Table<otlp::Function>,
    locations: Table<LocationRow>,
    stacks: Table<otlp::Stack>,
}

#[derive(PartialEq, Eq, Hash)]
enum AttributeValue {
    Text(String),
    Integer(i64),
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
        self.attributes.index((key, Some(AttributeValue::Text(text.into()))))
    }

    pub fn integer_attribute(&mut self, key: &str, number: i64) -> i32 {
        let key = self.string(key);
        self.attributes.index((key, Some(AttributeValue::Integer(number))))
    }

    pub fn value_type(&mut self, kind: &ValueType) -> otlp::ValueType {
        otlp::ValueType { type_strindex: self.string(&kind.name), unit_strindex: self.string(&kind.unit) }
    }

    /// Every mapping must have a build id. The frames of the kernel and of runtimes have none, so they get no mapping.
    fn mapping(&mut self, mapping: &Mapping) -> Option<i32> {
        let id = if !mapping.build_id.is_empty() {
            self.attribute("process.executable.build_id.gnu", &mapping.build_id)
        } else if !mapping.htlhash.is_empty() {
            self.attribute("process.executable.build_id.htlhash", &mapping.htlhash)
        } else {
            return None;
        };
        let filename_strindex = self.string(&mapping.path);
        Some(self.mappings.index(otlp::Mapping {
            memory_start: mapping.start,
            memory_limit: mapping.limit,
            file_offset: mapping.file_offset,
            filename_strindex,
            attribute_indices: vec![id],
        }))
    }

    pub fn location(&mut self, piece: &Profile, location: &Location) -> i32 {
        let mapping = piece.mapping_of(location).and_then(|mapping| self.mapping(mapping)).unwrap_or(0);
        let mut row = LocationRow { mapping, ..Default::default() };
        // An address means nothing without its mapping, but servers drop a frame that has neither one nor a name.
        if row.mapping != 0 || location.lines.is_empty() {
            row.address = location.address;
        }
        row.attributes.extend(frame_type(piece, location).map(|it| self.attribute("profile.frame.type", it)));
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
        let attribute = |(key_strindex, value): (i32, Option<AttributeValue>)| {
            let value = value.map(|value| match value {
                AttributeValue::Text(text) => AnyValue { value: Some(Value::StringValue(text)) },
                AttributeValue::Integer(number) => AnyValue { value: Some(Value::IntValue(number)) },
            });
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
