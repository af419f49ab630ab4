//! A request's dictionary, in which no row occurs twice.

use std::hash::Hash;

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;
use opentelemetry_proto::tonic::common::v1::AnyValue;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::profiles::v1development as otlp;
use profiler_profiles::{Profile, ValueType};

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

/// The processes of a request share most of their frames, so each of the window's rows is converted only once.
pub struct Tables<'a> {
    window: &'a Profile,
    /// By the window's indices.
    known_mappings: Vec<Option<i32>>,
    known_functions: Vec<Option<i32>>,
    known_locations: Vec<Option<i32>>,
    frame_types: HashMap<&'static str, i32>,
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
    attribute: Option<i32>,
}

impl<'a> Tables<'a> {
    pub fn new(window: &'a Profile) -> Self {
        let (frame_types, strings, attributes, mappings, functions, locations, stacks) = Default::default();
        Self {
            window,
            known_mappings: vec![None; window.mappings.len()],
            known_functions: vec![None; window.functions.len()],
            known_locations: vec![None; window.locations.len()],
            frame_types,
            strings,
            attributes,
            mappings,
            functions,
            locations,
            stacks,
        }
    }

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

    /// Every mapping must have a build id. The frames of the kernel and of runtimes have none, so they get the mapping 0.
    fn mapping(&mut self, index: usize) -> i32 {
        if let Some(known) = self.known_mappings[index] {
            return known;
        }
        let mapping = &self.window.mappings[index];
        let id = if !mapping.build_id.is_empty() {
            self.attribute("process.executable.build_id.gnu", &mapping.build_id)
        } else if !mapping.htlhash.is_empty() {
            self.attribute("process.executable.build_id.htlhash", &mapping.htlhash)
        } else {
            return 0;
        };
        let row = otlp::Mapping {
            memory_start: mapping.start,
            memory_limit: mapping.limit,
            file_offset: mapping.file_offset,
            filename_strindex: self.string(&mapping.path),
            attribute_indices: vec![id],
        };
        *self.known_mappings[index].insert(self.mappings.index(row))
    }

    fn function(&mut self, index: usize) -> i32 {
        if let Some(known) = self.known_functions[index] {
            return known;
        }
        let function = &self.window.functions[index];
        let [name_strindex, system_name_strindex, filename_strindex] =
            [&function.name, &function.system_name, &function.file].map(|text| self.string(text));
        let row = otlp::Function {
            name_strindex,
            system_name_strindex,
            filename_strindex,
            start_line: function.start_line,
        };
        *self.known_functions[index].insert(self.functions.index(row))
    }

    fn frame_type(&mut self, name: &'static str) -> i32 {
        if let Some(&known) = self.frame_types.get(name) {
            return known;
        }
        let attribute = self.attribute("profile.frame.type", name);
        self.frame_types.insert(name, attribute);
        attribute
    }

    fn location(&mut self, index: usize) -> i32 {
        if let Some(known) = self.known_locations[index] {
            return known;
        }
        let location = &self.window.locations[index];
        let mapping = location.mapping.map_or(0, |mapping| self.mapping(mapping as usize));
        let mut row = LocationRow { mapping, ..Default::default() };
        // An address means nothing without its mapping, but servers drop a frame that has neither one nor a name.
        if row.mapping != 0 || location.lines.is_empty() {
            row.address = location.address;
        }
        row.attribute = frame_type(self.window, location).map(|name| self.frame_type(name));
        let lines = location.lines.iter().map(|line| otlp::Line {
            function_index: self.function(line.function as usize),
            line: line.line,
            column: 0,
        });
        row.lines = lines.collect();
        *self.known_locations[index].insert(self.locations.index(row))
    }

    /// For a stack of the window's locations.
    pub fn stack(&mut self, stack: &[u32]) -> i32 {
        let location_indices = stack.iter().map(|&index| self.location(index as usize)).collect();
        self.stacks.index(otlp::Stack { location_indices })
    }

    pub fn finish(self) -> otlp::ProfilesDictionary {
        let location = |LocationRow { mapping, address, lines, attribute }| otlp::Location {
            mapping_index: mapping,
            address,
            lines,
            attribute_indices: attribute.into_iter().collect(),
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
