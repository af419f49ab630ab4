//! Tells, before a profile is written, whether the file would be past a limit of its reader.
//!
//! Each figure is the most that the reader could count, so what passes here is read.

use std::borrow::Cow;

use anyhow::{Result, ensure};

use super::fold::FoldOptions;
use super::format::Format;
use super::text::{MAX_LINE_BYTES, MAX_TEXT_FILE_BYTES};
use super::{comments, pprof, spall};
use crate::profile::{
    FrameTable, Label, LabelValue, MAX_DEPTH, MAX_FRAMES, MAX_ROWS, MAX_TEXT_BYTES, Profile, Sample,
    printable,
};

/// Around a name in text: an indent, separators, a mark or a count.
const PADDING_BYTES: usize = 24;

impl Format {
    /// Fails with the limit that a file of this format would be past.
    pub fn check_limits(self, profile: &Profile, fold: &FoldOptions) -> Result<()> {
        if matches!(self, Self::Svg | Self::Html | Self::Firefox | Self::Chrome | Self::Llvm) {
            return Ok(());
        }
        let is_text = matches!(self, Self::Folded | Self::Dtrace);
        let profile = &*if is_text { fold.apply(profile) } else { Cow::Borrowed(profile) };
        // A sum counts a location once, and a reader each function that is inlined in it.
        let depths: Vec<_> = profile.locations.iter().map(|location| location.lines.len().max(1)).collect();
        let depth = |sample: &Sample| {
            let has_root = is_text && profile.text_label(sample, "comm").is_some();
            usize::from(has_root) + sample.stack.iter().map(|&index| depths[index as usize]).sum::<usize>()
        };
        let (frames, deepest) = sum_and_largest(profile.samples.iter().map(depth));
        within(deepest, MAX_DEPTH, "frames in a stack")?;
        within(frames + profile.samples.len(), MAX_FRAMES, "frames")?;
        let lines = depths.iter().sum();
        within(lines, MAX_ROWS, "source lines")?;
        match self {
            Self::Pprof => check_pprof(profile, frames, lines),
            Self::Folded | Self::Dtrace => check_text(profile),
            Self::Spall if frames > spall::MAX_PATHS => {
                within(paths(profile, &depths), spall::MAX_PATHS, "different paths of spans")
            }
            _ => within(profile.samples.len(), MAX_ROWS, "stacks"),
        }
    }
}

fn check_pprof(profile: &Profile, frames: usize, lines: usize) -> Result<()> {
    /// A row's numbers, each with its tag, apart from its lists.
    const ROW_BYTES: usize = 48;
    /// An index into any table takes at most this.
    const INDEX_BYTES: usize = 4;
    let Profile { metadata, mappings, functions, locations, label_sets, samples } = profile;
    let comments = comments::write(&metadata.notes);
    let own_rows = metadata.sample_types.len() + comments.len() + 6;
    let rows = samples.len() + locations.len() + functions.len() + mappings.len() + own_rows;
    within(rows, MAX_ROWS, "rows")?;

    let types = metadata.sample_types.iter().chain(&metadata.period_type).flat_map(|it| [&it.name, &it.unit]);
    let names = functions.iter().flat_map(|it| [&it.name, &it.system_name, &it.file, &it.start_file]);
    let paths = mappings.iter().flat_map(|it| [&it.path, &it.build_id, &it.htlhash]);
    let labels = label_sets.iter().flatten().flat_map(|label| match &label.value {
        LabelValue::Text(text) | LabelValue::Number { unit: text, .. } => [&label.key, text],
    });
    let texts = types.chain(names).chain(paths).chain(labels).chain(&comments);
    let text_bytes = texts.map(|text| text.len() + size_of::<String>()).sum();
    within(text_bytes, MAX_TEXT_BYTES, "bytes of names")?;

    let label_bytes = |label: &Label| if matches!(label.value, LabelValue::Text(_)) { 12 } else { 23 };
    let set_bytes: Vec<usize> = label_sets.iter().map(|set| set.iter().map(label_bytes).sum()).collect();
    let sample_bytes = |sample: &Sample| set_bytes[sample.label_set as usize] + 10 * sample.values.len();
    let bytes = (rows + lines + mappings.len()) * ROW_BYTES
        + frames * INDEX_BYTES
        + samples.iter().map(sample_bytes).sum::<usize>()
        + text_bytes;
    within(bytes, pprof::MAX_PPROF_BYTES, "bytes, uncompressed")
}

fn check_text(profile: &Profile) -> Result<()> {
    let table = FrameTable::new(profile);
    // Each name becomes a function and a location.
    let names = table.frames.len() + profile.label_sets.len();
    within(profile.samples.len() + 2 * names + profile.mappings.len() + 3, MAX_ROWS, "stacks and frames")?;
    let width = |name: &str| printable(name).len() + PADDING_BYTES;
    let widths: Vec<_> = table.frames.iter().map(|frame| width(&frame.name) + frame.binary.len()).collect();
    within(widths.iter().sum(), MAX_TEXT_BYTES, "bytes of names")?;
    let line_bytes = |sample| {
        let root = width(profile.text_label(sample, "comm").unwrap_or_default());
        root + table.stack(sample).map(|frame| widths[frame as usize]).sum::<usize>()
    };
    let (bytes, longest) = sum_and_largest(profile.samples.iter().map(line_bytes));
    within(longest, MAX_LINE_BYTES, "bytes in a stack")?;
    within(bytes, MAX_TEXT_FILE_BYTES as usize, "bytes")
}

/// The nodes of the call trees of all threads. In sorted stacks, each adds those that the one before lacks.
fn paths(profile: &Profile, depths: &[usize]) -> usize {
    let mut samples: Vec<_> = profile.samples.iter().collect();
    samples.sort_unstable_by(|one, other| {
        one.label_set.cmp(&other.label_set).then_with(|| one.stack.iter().rev().cmp(other.stack.iter().rev()))
    });
    let mut paths = 0;
    for thread in samples.chunk_by(|one, next| one.label_set == next.label_set) {
        let mut earlier: &[u32] = &[];
        for sample in thread {
            let from_root = sample.stack.iter().rev();
            let shared = from_root.clone().zip(earlier.iter().rev()).take_while(|(own, other)| own == other);
            paths += from_root.skip(shared.count()).map(|&index| depths[index as usize]).sum::<usize>();
            earlier = &sample.stack;
        }
    }
    paths
}

fn sum_and_largest(sizes: impl Iterator<Item = usize>) -> (usize, usize) {
    sizes.fold((0, 0), |(sum, largest), size| (sum + size, largest.max(size)))
}

fn within(count: usize, limit: usize, what: &str) -> Result<()> {
    ensure!(count <= limit, "it could have {count} {what}, and the limit for reading it back is {limit}");
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::formats::{Input, ReadOptions};
    use crate::profile::examples::recording;

    fn passes(format: Format, profile: &Profile) -> bool {
        format.check_limits(profile, &FoldOptions::default()).is_ok()
    }

    fn reads_back(format: Format, profile: &Profile) -> bool {
        let mut bytes = Vec::new();
        format.write(profile, &mut bytes).unwrap();
        Input::open(&bytes[..]).and_then(|input| input.read(&ReadOptions::default(), &mut Vec::new())).is_ok()
    }

    #[test]
    fn a_stack_passes_exactly_if_it_reads_back() {
        let mut profile = recording(&[("a", "outer>inlined;f", 1)]);
        for depth in MAX_DEPTH - 1..=MAX_DEPTH + 1 {
            profile.samples[0].stack = [vec![0; depth - 2], vec![1]].concat();
            for format in [Format::Pprof, Format::Folded, Format::Dtrace] {
                assert_eq!(passes(format, &profile), reads_back(format, &profile), "{format:?} {depth}");
            }
        }
    }

    #[test]
    fn a_line_that_is_too_long_is_foreseen() {
        let mut profile = recording(&[("a", &"f".repeat(4096), 1)]);
        profile.samples[0].stack = vec![0; 5000];
        assert!(!reads_back(Format::Folded, &profile) && !passes(Format::Folded, &profile));
        assert!(reads_back(Format::Pprof, &profile) && passes(Format::Pprof, &profile));
    }

    #[test]
    fn stacks_of_one_thread_share_their_paths() {
        let mut profile = recording(&[("a", "main;f;g", 1), ("b", "main;f", 1), ("a", "main;h>i", 1)]);
        profile.compact();
        let depths: Vec<_> = profile.locations.iter().map(|location| location.lines.len()).collect();
        assert_eq!(paths(&profile, &depths), 7);
    }
}
