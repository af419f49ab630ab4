//! Frames as people see them: one for each function, inlined or not, whatever the address.

use std::borrow::Cow;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::{CodeKind, Line, Location, Mapping, Profile, Sample};

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Frame<'a> {
    pub name: Cow<'a, str>,
    /// The file name; empty for a marker.
    pub binary: &'a str,
    pub kind: Option<CodeKind>,
}

pub struct FrameTable<'a> {
    pub frames: Vec<Frame<'a>>,
    /// Each location's frames, outermost first, one location after another.
    expansions: Vec<u32>,
    /// Where each location starts in `expansions`, and where the last one ends.
    starts: Vec<usize>,
}

impl<'a> FrameTable<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let mut frames = IndexSet::<_, RandomState>::default();
        let mut expansions = Vec::new();
        let mut starts = vec![0];
        for location in &profile.locations {
            let mapping = profile.mapping_of(location);
            let (binary, kind) =
                (mapping.map_or("", Mapping::file_name), mapping.map(|mapping| mapping.kind));
            let mut add = |name| expansions.push(frames.insert_full(Frame { name, binary, kind }).0 as u32);
            if location.lines.is_empty() {
                add(profile.address_name(location).into());
            }
            location.lines.iter().rev().for_each(|line| add(profile.line_name(location, line)));
            starts.push(expansions.len());
        }
        Self { frames: frames.into_iter().collect(), expansions, starts }
    }

    /// Indices into `frames`, root first.
    pub fn stack(&self, sample: &Sample) -> impl DoubleEndedIterator<Item = u32> {
        self.frames_of(&sample.stack)
    }

    /// The same for a part of a stack, which is given leaf first.
    pub fn frames_of(&self, locations: &[u32]) -> impl DoubleEndedIterator<Item = u32> {
        locations.iter().rev().flat_map(|&location| {
            let location = location as usize;
            self.expansions[self.starts[location]..self.starts[location + 1]].iter().copied()
        })
    }
}

impl Profile {
    /// Whether it shows as an address, or as its binary's name in brackets.
    pub fn lacks_name(&self, location: &Location) -> bool {
        let Some(line) = location.lines.first() else { return true };
        let (name, binary) =
            (self.line_name(location, line), self.mapping_of(location).map_or("", Mapping::file_name));
        let bracketed = name.strip_prefix('[').and_then(|name| name.strip_suffix(']'));
        bracketed.is_some_and(|name| name == "unknown" || name == binary.trim_matches(['[', ']']))
            || name.strip_prefix(binary).is_some_and(|rest| rest.starts_with("+0x") || rest.starts_with("0x"))
    }

    pub(super) fn line_name(&self, location: &Location, line: &Line) -> Cow<'_, str> {
        let function = &self.functions[line.function as usize];
        match [&function.name, &function.system_name].into_iter().find(|name| !name.is_empty()) {
            Some(name) => name.into(),
            None => self.address_name(location).into(),
        }
    }

    pub(super) fn address_name(&self, location: &Location) -> String {
        match self.mapping_of(location).map_or("", Mapping::file_name) {
            "" => format!("{:#x}", location.address),
            binary => format!("{binary}+{:#x}", location.address),
        }
    }
}
