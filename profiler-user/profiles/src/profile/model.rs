//! Stacks with values, in tables that refer to each other by index.
//!
//! Every string may come from a profiled program. It is kept as it came, and each writer makes it
//! harmless for its own format.

use super::notes::Notes;
use super::value_type::ValueType;

/// The marker at the root of a stack whose outer frames are missing.
pub const TRUNCATED: &str = "[truncated]";
/// Stands where a hidden name was.
pub const BLOCKED: &str = "[blocked]";

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    pub metadata: Metadata,
    pub mappings: Vec<Mapping>,
    pub functions: Vec<Function>,
    pub locations: Vec<Location>,
    /// Each set is sorted by key.
    pub label_sets: Vec<Vec<Label>>,
    pub samples: Vec<Sample>,
}

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Metadata {
    /// The columns of each sample's values. Find one with `default_column`, `count_column` or `column_named`.
    pub sample_types: Vec<ValueType>,
    /// The sample type that a pprof file asks `go tool pprof` to show. It is only passed on.
    pub default_sample_type: Option<String>,
    pub period_type: Option<ValueType>,
    pub period: i64,
    /// Since the Unix epoch.
    pub start_ns: i64,
    pub duration_ns: i64,
    pub notes: Notes,
}

#[derive(Clone, Debug, PartialEq)]
pub struct Sample {
    /// Indices of locations, leaf first.
    pub stack: Vec<u32>,
    pub label_set: u32,
    /// One for each sample type.
    pub values: Vec<i64>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Label {
    pub key: String,
    pub value: LabelValue,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub enum LabelValue {
    Text(String),
    Number { value: i64, unit: String },
}

/// One physical frame.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Location {
    /// `None` for a marker such as `[truncated]`.
    pub mapping: Option<u32>,
    pub address: u64,
    /// The innermost inlined function first, and the physical one last. A recording always has one;
    /// other tools' profiles may not.
    pub lines: Vec<Line>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Line {
    pub function: u32,
    /// 0 if unknown.
    pub line: i64,
    /// DWARF's number for one of several blocks of code on the line, as the compiler wrote it. Usually 0.
    pub discriminator: u32,
}

#[derive(Clone, Debug, Default, Eq, Hash)]
#[allow(clippy::derived_hash_with_manual_eq, reason = "`eq` gives what a derived one would")]
pub struct Function {
    /// Demangled.
    pub name: String,
    /// The mangled name; empty if it is the same.
    pub system_name: String,
    /// The file of this row's lines. A function with lines in several files has a row for each.
    pub file: String,
    /// The line on which its definition starts; 0 if unknown.
    pub start_line: i64,
    /// The file in which its definition starts; empty if that is `file`, or is unknown.
    pub start_file: String,
}

/// One stretch of code. A recording gives a binary's own addresses, not a process's.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Mapping {
    /// A file's path, or a name in brackets: `[kernel.kallsyms]`, `[ext4]`, `[bpf]`, `[vdso]`, `[jit]`,
    /// or a [`Runtime`]'s.
    pub path: String,
    /// Hexadecimal; empty if there is none.
    pub build_id: String,
    /// OpenTelemetry's hash of the file's head, tail and length. Only a binary without a build id has one.
    pub htlhash: String,
    pub start: u64,
    pub limit: u64,
    pub file_offset: u64,
    pub kind: CodeKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum CodeKind {
    Kernel,
    Native,
    /// Generated code that a perf map names.
    Jit,
    /// The frames of a program that a [`Runtime`] runs.
    Runtime,
}

/// A language's runtime, whose frames are in a mapping of their own.
pub struct Runtime {
    pub mapping: &'static str,
    /// OpenTelemetry's `profile.frame.type`.
    pub frame_type: &'static str,
}

const RUNTIMES: &[Runtime] = &[
    Runtime { mapping: "[python]", frame_type: "cpython" },
    Runtime { mapping: "[jvm]", frame_type: "jvm" },
    Runtime { mapping: "[v8]", frame_type: "v8js" },
    Runtime { mapping: "[ruby]", frame_type: "ruby" },
    Runtime { mapping: "[php]", frame_type: "php" },
    Runtime { mapping: "[perl]", frame_type: "perl" },
    Runtime { mapping: "[dotnet]", frame_type: "dotnet" },
];

impl Runtime {
    /// The runtime whose mapping has this path.
    pub fn of_path(path: &str) -> Option<&'static Self> {
        RUNTIMES.iter().find(|runtime| runtime.mapping == path)
    }
}

impl Sample {
    /// Its value in a column of the profile's sample types, or 0 if the profile has no such column.
    #[inline]
    pub fn value(&self, column: Option<usize>) -> i64 {
        column.and_then(|column| self.values.get(column)).copied().unwrap_or(0)
    }
}

impl Mapping {
    /// A mapping of which only the name is known.
    pub fn named(path: &str) -> Self {
        let (kind, limit) = (CodeKind::of_path(path), i64::MAX as u64);
        Self {
            path: path.into(),
            build_id: String::new(),
            htlhash: String::new(),
            start: 0,
            limit,
            file_offset: 0,
            kind,
        }
    }

    /// What one stretch of a binary has in common in all processes: build id, name, offset and number of pages.
    /// The name is part of it, since `lib:` patterns and `--by binary` go by names.
    pub fn identity(&self) -> (&str, &str, u64, u64) {
        let (id, name) = if self.build_id.is_empty() {
            (&self.htlhash, &*self.path)
        } else {
            (&self.build_id, self.file_name())
        };
        (id, name, self.file_offset, self.limit.saturating_sub(self.start).div_ceil(4096))
    }

    pub fn file_name(&self) -> &str {
        self.path.rsplit('/').next().unwrap_or_default()
    }
}

impl CodeKind {
    /// The kind of the mapping with this path.
    pub fn of_path(path: &str) -> Self {
        // The kernel's name may go on after the bracket, as in `[kernel.kallsyms]_text`.
        match path.strip_prefix('[').and_then(|rest| rest.split_once(']')).map(|(name, _)| name) {
            Some("jit") => Self::Jit,
            Some(_) if Runtime::of_path(path).is_some() => Self::Runtime,
            None | Some("vdso" | "vsyscall" | "unknown" | "blocked" | "uprobes" | "heap" | "stack") => {
                Self::Native
            }
            Some(name) if name.starts_with("anon") => Self::Native,
            Some(_) => Self::Kernel,
        }
    }
}

impl LabelValue {
    /// A number comes without its unit.
    pub fn text(&self) -> std::borrow::Cow<'_, str> {
        match self {
            Self::Text(text) => text.into(),
            Self::Number { value, .. } => value.to_string().into(),
        }
    }
}

impl Line {
    pub fn new(function: u32, line: i64) -> Self {
        Self { function, line, discriminator: 0 }
    }
}

impl Function {
    pub fn named(name: impl Into<String>) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

/// Keeps empty strings from `memcmp`. They point to no memory, which stalls its AVX-512 version for a quarter of a
/// merge's time.
impl PartialEq for Function {
    fn eq(&self, other: &Self) -> bool {
        let same = |a: &str, b: &str| a.len() == b.len() && (a.is_empty() || a == b);
        let Self { name, system_name, file, start_line, start_file } = self;
        *start_line == other.start_line
            && same(name, &other.name)
            && same(system_name, &other.system_name)
            && same(file, &other.file)
            && same(start_file, &other.start_file)
    }
}

impl Label {
    pub fn text(key: impl Into<String>, value: impl Into<String>) -> Self {
        Self { key: key.into(), value: LabelValue::Text(value.into()) }
    }
}

pub(super) fn text_of<'a>(labels: &'a [Label], key: &str) -> Option<&'a str> {
    labels.iter().find_map(|label| match &label.value {
        LabelValue::Text(text) if label.key == key => Some(text.as_str()),
        _ => None,
    })
}

impl Profile {
    pub fn text_label(&self, sample: &Sample, key: &str) -> Option<&str> {
        text_of(&self.label_sets[sample.label_set as usize], key)
    }

    /// Adds a function that has only a name, and returns a line in it.
    pub(crate) fn add_function(&mut self, name: impl Into<String>) -> Line {
        self.functions.push(Function::named(name));
        Line::new(self.functions.len() as u32 - 1, 0)
    }

    /// Adds a frame that is in no binary, such as [`TRUNCATED`], and returns its location.
    pub fn add_marker(&mut self, name: &str) -> u32 {
        let lines = vec![self.add_function(name)];
        self.locations.push(Location { mapping: None, address: 0, lines });
        self.locations.len() as u32 - 1
    }

    pub fn mapping_of(&self, location: &Location) -> Option<&Mapping> {
        location.mapping.map(|index| &self.mappings[index as usize])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_runtimes_mapping_is_not_taken_for_a_kernel_module() {
        assert_eq!(["[python]", "[ruby]", "[jvm]"].map(CodeKind::of_path), [CodeKind::Runtime; 3]);
        assert_eq!(["[ext4]", "[kernel.kallsyms]_text"].map(CodeKind::of_path), [CodeKind::Kernel; 2]);
    }
}
