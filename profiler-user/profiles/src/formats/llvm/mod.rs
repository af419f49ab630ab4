//! LLVM's sample profile as text, for clang's `-fprofile-sample-use` and rustc's `-Zprofile-sample-use`.
//!
//! LLVM takes a line's count for how often it ran. Stacks give the time that it took, which is the nearest measure.

mod binary;
mod body;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::io::{self, Write};

use self::body::{Body, Place, symbol};
use super::refusal::refusal;
use crate::profile::{Line, Location, Profile, printable};

/// Without a name for the binary, it is the busiest program.
pub fn write(profile: &Profile, binary: Option<&str>, out: &mut impl Write) -> io::Result<()> {
    let leaves = leaves(profile);
    let by_leaf = leaves.iter().map(|(&(leaf, _), &samples)| (leaf, samples));
    let binary = binary::choose(profile, by_leaf, binary).map_err(refusal)?;
    let functions = functions(profile, &leaves, binary);
    if functions.is_empty() {
        return Err(refusal(format!(
            "the samples of {} have no lines, or their functions no start lines; record a build that has debug \
             information, such as clang -g or -gline-tables-only -fdebug-info-for-profiling",
            printable(binary)
        )));
    }
    let mut calls = BTreeMap::new();
    functions.values().for_each(|body| body.add_calls_to(&mut calls));
    writeln!(out, "# {}", printable(binary))?;
    for (name, body) in &functions {
        // A function is entered as often as its calls run, and as its prologue does.
        let entries = calls.get(name).copied().unwrap_or(0).max(body.in_prologue());
        writeln!(out, "{name}:{}:{entries}", body.total)?;
        body.write(1, out)?;
    }
    Ok(())
}

/// The samples of each location as a leaf, with the location that called it.
type Leaves = BTreeMap<(u32, Option<u32>), u64>;

fn leaves(profile: &Profile) -> Leaves {
    let metadata = &profile.metadata;
    let column = metadata.sample_types.iter().position(|kind| kind.is_cpu()).or(metadata.default_column());
    let mut leaves = Leaves::new();
    for sample in &profile.samples {
        if let (Some(&leaf), value @ 1..) = (sample.stack.first(), sample.value(column)) {
            let sum = leaves.entry((leaf, sample.stack.get(1).copied())).or_default();
            *sum = sum.saturating_add(value as u64);
        }
    }
    // Nanoseconds would soon be beyond the 32 bits that LLVM has for a branch's weight.
    if let Some(unit_ns) = column.and_then(|column| metadata.sample_types[column].unit_ns()) {
        let period = (metadata.period_ns().unwrap_or(1_000_000) / unit_ns).max(1) as u64;
        leaves.values_mut().for_each(|time| *time = (time.saturating_add(period / 2) / period).max(1));
    }
    leaves
}

fn functions<'a>(profile: &'a Profile, leaves: &Leaves, binary: &str) -> BTreeMap<&'a str, Body<'a>> {
    let path_to = |location: u32| {
        let location = &profile.locations[location as usize];
        binary::name_of(profile, location)
            .filter(|&name| name == binary)
            .and_then(|_| path(profile, location))
    };
    let mut functions = BTreeMap::<_, Body>::new();
    for (&(leaf, caller), &samples) in leaves {
        let Some(leaf) = path_to(leaf) else { continue };
        functions.entry(leaf[0].0).or_default().add_samples(&leaf, samples);
        if let Some(caller) = caller.and_then(path_to) {
            functions.entry(caller[0].0).or_default().add_callee(&caller, leaf[0].0, samples);
        }
    }
    functions.retain(|_, body| body.total > 0);
    functions
}

/// A location's function and the calls inlined into it, each with the place in it. It ends before the first that
/// LLVM could not find, whose samples then count for the line that calls it.
fn path<'a>(profile: &'a Profile, location: &Location) -> Option<Vec<(&'a str, Place)>> {
    let step = |line: &Line| {
        let function = &profile.functions[line.function as usize];
        Some((symbol(function)?, Place::of(line, function)?))
    };
    Some(location.lines.iter().rev().map_while(step).collect::<Vec<_>>()).filter(|path| !path.is_empty())
}
