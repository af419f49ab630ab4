//! Sums a function's time by line, and puts the source beside it.

use std::collections::{BTreeMap, BTreeSet};

use profiler_profiles::{FrameTable, Place, Places, Profile, SelfAndTotal, printable};
use serde::Serialize;

use super::excerpt::{as_shown, excerpt};
use super::files::{SourceFile, SourceFiles};

#[derive(Default)]
pub struct FunctionLines {
    pub time: SelfAndTotal,
    /// The samples of which no file is known are under the empty name.
    files: BTreeMap<String, FileLines>,
    /// The path and the build id of each binary that it was sampled in.
    binaries: BTreeSet<(String, String)>,
    /// When its earliest profile started.
    start_ns: Option<i64>,
}

#[derive(Default)]
struct FileLines {
    start_line: Option<usize>,
    /// 0 stands for an unknown line.
    lines: BTreeMap<usize, SelfAndTotal>,
}

/// A function's lines in one file.
#[derive(Serialize)]
pub struct Listing {
    /// As the profile has it.
    pub file: String,
    /// Where it was read from, if it was.
    pub found: Option<String>,
    /// Whole sentences that say why source is missing, or may not fit.
    pub notes: Vec<String>,
    pub lines: Vec<SourceLine>,
}

#[derive(Serialize)]
pub struct SourceLine {
    /// 0 for the samples whose line is not known.
    pub number: usize,
    #[serde(flatten)]
    pub time: SelfAndTotal,
    pub text: Option<String>,
}

impl FunctionLines {
    /// By index, for each frame that is `wanted` and has samples.
    pub fn of_frames(profile: &Profile, table: &FrameTable, wanted: &[bool]) -> BTreeMap<u32, Self> {
        let is_wanted = |place: &Place| wanted[place.frame as usize];
        let start_ns = Some(profile.metadata.start_ns).filter(|&start| start > 0);
        let frames = Places::new(profile, table, |place| is_wanted(&place).then_some(place.frame)).sums();
        let mut functions: BTreeMap<_, _> =
            frames.map(|(frame, time)| (frame, Self { time, start_ns, ..Self::default() })).collect();
        let (mut start_lines, mut binaries) = (BTreeMap::new(), BTreeSet::new());
        let lines = Places::new(profile, table, |place| {
            let frame = Some(place.frame).filter(|frame| functions.contains_key(frame))?;
            binaries.extend(profile.mapping_of(place.location).map(|it| (frame, &it.path, &it.build_id)));
            // A start line says nothing about the other files that a function has lines in.
            if place.start_line > 0 && place.file == table.definition(frame).file {
                start_lines.insert((frame, place.file), place.start_line as usize);
            }
            Some((frame, place.file, place.line_number()))
        });
        for ((frame, file, line), time) in lines.sums() {
            let lines = functions.entry(frame).or_default().files.entry(file.into()).or_default();
            lines.start_line = start_lines.get(&(frame, file)).copied();
            lines.lines.insert(line, time);
        }
        for (frame, path, build_id) in binaries {
            functions.entry(frame).or_default().binaries.insert((path.clone(), build_id.clone()));
        }
        functions
    }

    /// Adds its lines from another profile.
    pub fn add(&mut self, other: Self) {
        self.time.add(other.time);
        self.binaries.extend(other.binaries);
        self.start_ns = self.start_ns.into_iter().chain(other.start_ns).min();
        for (file, theirs) in other.files {
            let ours = self.files.entry(file).or_default();
            ours.start_line = theirs.start_line.or(ours.start_line);
            theirs.lines.into_iter().for_each(|(line, time)| ours.lines.entry(line).or_default().add(time));
        }
    }

    /// How many lines and binaries it holds.
    pub fn rows(&self) -> usize {
        self.binaries.len() + self.files.values().map(|file| file.lines.len()).sum::<usize>()
    }

    /// The file with most time comes first. All text is printable, except for [`Listing::file`].
    pub fn listings(&self, sources: &SourceFiles) -> Vec<Listing> {
        let mut files: Vec<_> = self.files.iter().collect();
        let size = |file: &FileLines| file.lines.values().map(|time| time.total.unsigned_abs()).max();
        files.sort_by_key(|(_, file)| std::cmp::Reverse(size(file)));
        files.into_iter().map(|(name, file)| self.listing(name, file, sources)).collect()
    }

    fn listing(&self, name: &str, file: &FileLines, sources: &SourceFiles) -> Listing {
        let (mut notes, mut found, mut texts) = (Vec::new(), None, BTreeMap::new());
        let sampled: Vec<_> = file.lines.keys().copied().filter(|&line| line != 0).collect();
        if sampled.is_empty() {
            notes.push(
                "The profile has no lines for this code. A native binary needs debug information (-g)."
                    .into(),
            );
        } else {
            match sources.read(name) {
                Ok(source) => {
                    let text: Vec<_> = source.text.lines().collect();
                    let shown = excerpt(&text, file.start_line, &sampled).into_iter();
                    texts.extend(shown.map(|line| (line, printable(&as_shown(text[line - 1])).into_owned())));
                    notes.extend(self.staleness(&source, sources).map(String::from));
                    if sampled.last() > Some(&text.len()) {
                        notes.push(
                            "The source ends before a sampled line, so it is not what was running.".into(),
                        );
                    }
                    found = Some(printable(&source.path.to_string_lossy()).into());
                }
                Err(cause) => notes.push(printable(&format!("The source is missing: {cause:#}.")).into()),
            }
            let builds: BTreeSet<_> = self.binaries.iter().map(|(_, build_id)| build_id).collect();
            if builds.len() > 1 {
                notes.push(format!("The samples are from {} builds, whose lines may differ.", builds.len()));
            }
        }
        let numbers: BTreeSet<_> = file.lines.keys().chain(texts.keys()).copied().collect();
        let lines = numbers.into_iter().map(|number| SourceLine {
            number,
            time: file.lines.get(&number).copied().unwrap_or_default(),
            text: texts.remove(&number),
        });
        Listing { file: name.into(), found, notes, lines: lines.collect() }
    }

    /// A script has no binary, and a binary may have been built again since, so the profile's time counts too.
    fn staleness(&self, source: &SourceFile, sources: &SourceFiles) -> Option<&'static str> {
        let is_before_source = |time: i64| time < source.modified_ns;
        if self.binaries.iter().filter_map(|(path, _)| sources.binary_time(path)).any(is_before_source) {
            Some("The source is newer than the binary, so its lines may have moved.")
        } else if self.start_ns.is_some_and(is_before_source) {
            Some("The source is newer than the profile, so its lines may have moved.")
        } else {
            None
        }
    }
}
