//! Views of one sample of a profile.

use std::fmt;
use std::hash::{Hash, Hasher};

use profiler_profiles::{self as inner, LabelValue, Location};

/// One stack with its labels and its value.
#[derive(Clone, Copy)]
pub struct Sample<'a> {
    pub(super) profile: &'a inner::Profile,
    pub(super) inner: &'a inner::Sample,
    pub(super) diff_value: i64,
}

/// One function of a stack, inlined or not. A text that is not known is empty, and such a number is 0.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[non_exhaustive]
pub struct Frame<'a> {
    /// The function's name, as the profiled program gave it: it may hold any character.
    pub function: &'a str,
    /// The source file.
    pub file: &'a str,
    /// The line in it.
    pub line: i64,
    /// Whether it was inlined into the next frame.
    pub is_inlined: bool,
    /// The instruction's address. See [`Profile::normalized`](crate::Profile::normalized).
    pub address: u64,
    /// The binary's path, or a name in brackets.
    pub binary: &'a str,
    /// The binary's build id, in hexadecimal.
    pub build_id: &'a str,
}

/// A label with a number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct NumericLabel<'a> {
    /// Its name.
    pub key: &'a str,
    /// Its number.
    pub value: i64,
    /// Empty if it has none.
    pub unit: &'a str,
}

/// Equal for samples with the same frames and labels, in any profiles, whatever their values and wherever
/// their binaries were loaded. It is for comparing and hashing in memory.
#[derive(Clone, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct StacktraceKey(Vec<u8>);

impl<'a> Sample<'a> {
    /// In the unit of the profile's sample type.
    pub fn value(&self) -> i64 {
        self.inner.value(self.profile.metadata.default_column())
    }

    /// How much it grew, in a profile from [`Profile::diff`](crate::Profile::diff); 0 in any other.
    pub fn diff_value(&self) -> i64 {
        self.diff_value
    }

    /// Leaf first.
    pub fn frames(&self) -> impl DoubleEndedIterator<Item = Frame<'a>> + use<'a> {
        let profile = self.profile;
        self.locations().flat_map(move |location| {
            let mapping = profile.mapping_of(location);
            let (binary, build_id) = mapping.map_or(("", ""), |mapping| (&mapping.path, &mapping.build_id));
            let bare = Frame { address: location.address, binary, build_id, ..Frame::default() };
            let named = location.lines.iter().enumerate().map(move |(depth, line)| {
                let inner::Function { name, system_name, file, .. } =
                    &profile.functions[line.function as usize];
                let function = if name.is_empty() { system_name } else { name };
                let is_inlined = depth + 1 < location.lines.len();
                Frame { function, file, line: line.line, is_inlined, ..bare }
            });
            named.chain(location.lines.is_empty().then_some(bare))
        })
    }

    /// The string labels as keys and values, sorted. A key may have several.
    pub fn labels(&self) -> impl Iterator<Item = (&'a str, &'a str)> + use<'a> {
        self.all_labels().iter().filter_map(|label| match &label.value {
            LabelValue::Text(text) => Some((&*label.key, &**text)),
            LabelValue::Number { .. } => None,
        })
    }

    /// Sorted by key.
    pub fn numeric_labels(&self) -> impl Iterator<Item = NumericLabel<'a>> + use<'a> {
        self.all_labels().iter().filter_map(|label| match &label.value {
            LabelValue::Number { value, unit } => Some(NumericLabel { key: &label.key, value: *value, unit }),
            LabelValue::Text(_) => None,
        })
    }

    /// What tells it from other samples.
    pub fn key(&self) -> StacktraceKey {
        let (profile, mut bytes) = (self.profile, HashedBytes(Vec::new()));
        self.all_labels().hash(&mut bytes);
        for location in self.locations() {
            let binary = profile.mapping_of(location).map(inner::Mapping::identity);
            (binary, normal_address(profile, location), location.lines.len()).hash(&mut bytes);
            for line in &location.lines {
                (&profile.functions[line.function as usize], line.line).hash(&mut bytes);
            }
        }
        StacktraceKey(bytes.0)
    }

    fn locations(&self) -> impl DoubleEndedIterator<Item = &'a Location> + use<'a> {
        let locations = &self.profile.locations;
        self.inner.stack.iter().map(|&index| &locations[index as usize])
    }

    fn all_labels(&self) -> &'a [inner::Label] {
        &self.profile.label_sets[self.inner.label_set as usize]
    }
}

impl fmt::Debug for Sample<'_> {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let functions: Vec<_> = self.frames().map(|frame| frame.function).collect();
        out.debug_struct("Sample")
            .field("value", &self.value())
            .field("frames", &functions)
            .finish_non_exhaustive()
    }
}

/// 0 means that there is no address.
pub(super) fn normal_address(profile: &inner::Profile, location: &Location) -> u64 {
    let address = location.address;
    let around =
        profile.mapping_of(location).filter(|it| address != 0 && (it.start..it.limit).contains(&address));
    around.map_or(address, |mapping| (address - mapping.start).saturating_add(mapping.file_offset))
}

/// Keeps all that `Hash` writes, which is never the start of what it writes for another value.
struct HashedBytes(Vec<u8>);

impl Hasher for HashedBytes {
    fn write(&mut self, bytes: &[u8]) {
        self.0.extend_from_slice(bytes);
    }

    fn finish(&self) -> u64 {
        crc32fast::hash(&self.0).into()
    }
}
