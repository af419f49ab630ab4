//! Frames as people see them: one for each function, inlined or not, whatever the address.

use std::borrow::Cow;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::{CodeKind, Glob, Line, Location, Mapping, Origin, Profile, Sample};

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Frame<'a> {
    /// With a suffix, if another function in its binary has the same name.
    pub name: Cow<'a, str>,
    /// The file name; empty for a marker.
    pub binary: &'a str,
    pub kind: Option<CodeKind>,
}

/// What is known of a frame's function.
#[derive(Clone, Copy, Default)]
pub struct Definition<'a> {
    pub file: &'a str,
    pub origin: Origin<'a>,
    suffix_bytes: usize,
    starts_elsewhere: bool,
}

pub struct FrameTable<'a> {
    pub frames: Vec<Frame<'a>>,
    definitions: Vec<Definition<'a>>,
    /// Each location's frames, outermost first, one location after another.
    expansions: Vec<u32>,
    /// Where each location starts in `expansions`, and where the last one ends.
    starts: Vec<usize>,
}

impl Definition<'_> {
    fn detail(&self) -> ([bool; 4], bool, bool) {
        (self.origin.detail(), !self.file.is_empty(), !self.starts_elsewhere)
    }
}

impl<'a> FrameTable<'a> {
    pub fn new(profile: &'a Profile) -> Self {
        let mut frames = IndexSet::<_, RandomState>::default();
        let (mut expansions, mut starts, mut definitions) = (Vec::new(), vec![0], Vec::new());
        let distinct_names = profile.distinct_names();
        // Each function's mapping and frame when it was last seen. It has many locations, nearly always in one mapping.
        let mut latest = vec![None; profile.functions.len()];
        for location in &profile.locations {
            let mapping = profile.mapping_of(location);
            let (binary, kind) =
                (mapping.map_or("", Mapping::file_name), mapping.map(|mapping| mapping.kind));
            let mut add = |name, definition: Definition<'a>| {
                let (frame, is_new) = frames.insert_full(Frame { name, binary, kind });
                if is_new {
                    definitions.push(definition);
                } else if definition.detail() > definitions[frame].detail() {
                    definitions[frame] = definition;
                }
                frame as u32
            };
            if location.lines.is_empty() {
                expansions.push(add(profile.address_name(location).into(), Definition::default()));
            }
            for line in location.lines.iter().rev() {
                let function = &profile.functions[line.function as usize];
                let frame = match latest[line.function as usize] {
                    Some((seen_in, frame)) if seen_in == location.mapping && !function.name.is_empty() => {
                        frame
                    }
                    _ => {
                        let distinct = distinct_names.get(&line.function);
                        let suffix_bytes = distinct.map_or(0, |name| name.len() - function.name.len());
                        let name = distinct
                            .map_or_else(|| profile.line_name(location, line), |it| it.clone().into());
                        add(
                            name,
                            Definition {
                                file: &function.file,
                                origin: Origin::of(function, mapping),
                                suffix_bytes,
                                starts_elsewhere: !function.start_file.is_empty(),
                            },
                        )
                    }
                };
                latest[line.function as usize] = Some((location.mapping, frame));
                expansions.push(frame);
            }
            starts.push(expansions.len());
        }
        Self { frames: frames.into_iter().collect(), definitions, expansions, starts }
    }

    pub fn definition(&self, frame: u32) -> Definition<'a> {
        self.definitions[frame as usize]
    }

    /// Its name without the suffix that a clash has added.
    pub fn plain_name(&self, frame: u32) -> &str {
        let name = &self.frames[frame as usize].name;
        &name[..name.len() - self.definition(frame).suffix_bytes]
    }

    /// For each frame, whether the pattern names it, with or without a suffix.
    pub fn named_by(&self, glob: &Glob) -> Vec<bool> {
        let frames = self.frames.iter().zip(0..).map(|(frame, index)| {
            glob.names(&frame.name)
                || glob.names_with_suffix(self.plain_name(index), self.definition(index).origin)
        });
        frames.collect()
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
