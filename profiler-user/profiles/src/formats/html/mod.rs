//! The interactive page, and the shapes of data that it reads. As a file, it holds its profiles.

mod columns;
mod document;
mod lines;
#[cfg(test)]
mod tests;
mod zoom;

use std::collections::BTreeMap;
use std::io::{self, Write};

pub use columns::Columns;
use document::DataDocument;
pub use document::Document;
use lines::Lines;
use serde::Serialize;
use serde_json::{Value, json, to_string};
pub use zoom::Zoom;

use super::comments;
use crate::profile::{LabelTable, Metadata, Profile, Sample, SymbolTree, add_values, printable};

/// A tree takes several times the memory of its stacks, so a file is written in parts of about 8 MB.
const PART_NODES: usize = 200_000;

/// The page of a difference opens on what changed.
pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    if profile.is_difference() {
        let [base, new] = profile.sides();
        return write_comparison(&base, &new, out);
    }
    write_sources(&[(profile.metadata.notes.hosts.first().map_or("profile", String::as_str), profile)], out)
}

/// Unlike a difference, this keeps each side's own time and notes. Both must measure the same thing.
pub fn write_comparison(base: &Profile, new: &Profile, out: &mut impl Write) -> io::Result<()> {
    write_sources(&[("base", base), ("new", new)], out)
}

fn write_sources(sources: &[(&str, &Profile)], out: &mut impl Write) -> io::Result<()> {
    let mut document = DataDocument::start(out)?;
    let (mut labels, mut separator) = (LabelTable::default(), "");
    let mut lines = Vec::new();
    document.write_json(r#"{"parts":["#)?;
    for (index, &(name, profile)) in sources.iter().enumerate() {
        let sets = labels.add(profile, (sources.len() > 1).then_some(name));
        lines.push(Lines::of(profile, &sets));
        let mut samples = &profile.samples[..];
        loop {
            let part = Part::take(index, profile, &sets, &mut samples);
            document.write_json(std::mem::replace(&mut separator, ","))?;
            document.write_json(&to_string(&part)?)?;
            if samples.is_empty() {
                break;
            }
        }
    }
    let profiles: Vec<_> = sources.iter().map(|(name, profile)| describe(name, &profile.metadata)).collect();
    let (pairs, sets): (Vec<_>, Vec<_>) = (labels.pairs.iter().collect(), labels.sets.iter().collect());
    let [profiles, pairs, sets] = [to_string(&profiles)?, to_string(&pairs)?, to_string(&sets)?];
    document.write_json(&format!(r#"],"lines":{}"#, to_string(&lines)?))?;
    document.write_json(&format!(r#","profiles":{profiles},"pairs":{pairs},"sets":{sets}}}"#))?;
    document.finish()
}

/// Some of a profile's samples, over a tree of their own. The page joins the trees.
#[derive(Serialize)]
struct Part {
    profile: usize,
    tree: Columns,
    /// For each stack and label set: the node, the set, and a value for each sample type.
    rows: Vec<i64>,
}

impl Part {
    /// Takes as many of the first `samples` as one part holds. `sets` has the label set of each of the profile's.
    fn take(index: usize, profile: &Profile, sets: &[u32], samples: &mut &[Sample]) -> Self {
        let mut tree = SymbolTree::default();
        let nodes = tree.add_up_to(PART_NODES, profile, samples);
        let (taken, rest) = samples.split_at(nodes.len());
        let sets = &sets[sets.len() - samples.len()..];
        *samples = rest;
        let mut sums = BTreeMap::new();
        for ((sample, node), &set) in taken.iter().zip(nodes).zip(sets) {
            let nothing = || vec![0; profile.metadata.sample_types.len()];
            add_values(sums.entry((node, set)).or_insert_with(nothing), &sample.values);
        }
        let rows =
            sums.into_iter().flat_map(|((node, set), sum)| [node.into(), set.into()].into_iter().chain(sum));
        Self { profile: index, tree: Columns::new(&tree, |_| false).0, rows: rows.collect() }
    }
}

fn describe(name: &str, metadata: &Metadata) -> Value {
    let notes = &metadata.notes;
    json!({
        "name": printable(name),
        "notes": comments::shown(notes),
        "sample_types": metadata.shown_types(),
        "count_column": metadata.count_column(),
        "has_mixed_rates": metadata.has_mixed_rates(),
        "start_ms": metadata.start_ns / 1_000_000,
        "duration_ns": metadata.duration_ns,
        "period_ns": metadata.period_ns(),
        "trouble": {
            "lost": notes.lost.unwrap_or(0),
            "late_ticks": notes.late_ticks.unwrap_or(0),
            "stalled_ns": notes.stalled_ns.unwrap_or(0),
            "throttled_ns": notes.cgroups.iter().map(|load| load.throttled_ns).fold(0, u64::saturating_add),
        },
    })
}
