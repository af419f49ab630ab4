//! A profile's totals and origin, in words.

use profiler_profiles::formats::quantity::{duration, grouped, quantity};
use profiler_profiles::{Glob, Metadata, Profile, ValueType};
use serde_json::{Map, Value, json};

use super::table::{Cell, TableFormat};

const MAX_SUGGESTIONS: usize = 5;

/// What a row's figures are shares of.
pub struct Whole {
    pub kind: ValueType,
    pub value: i64,
}

impl Whole {
    /// A share and an amount for each of `values`, then `rest`, and last the unit.
    pub fn row(&self, values: &[i64], rest: impl IntoIterator<Item = Cell>) -> Vec<Cell> {
        let cells =
            |&value: &i64| [Cell::percent(value, self.value), Cell::new(value, amount(value, &self.kind))];
        values.iter().flat_map(cells).chain(rest).chain([Cell::text(&self.kind.unit)]).collect()
    }
}

/// The type that tables show.
pub fn shown_type(profile: &Profile) -> ValueType {
    profile.metadata.default_type().cloned().unwrap_or_else(ValueType::samples)
}

/// For a table's cell, where a count needs no name.
pub fn amount(value: i64, of: &ValueType) -> String {
    if of.unit == "count" { grouped(value) } else { quantity(value, of) }
}

/// `2,974 samples, 29.74 s of CPU time`
pub fn totals(profile: &Profile) -> String {
    let kind = shown_type(profile);
    let mut total = quantity(profile.total(), &kind);
    if kind.unit != "count" {
        total += &format!(" of {}", kind.title());
    }
    match profile.metadata.count_column() {
        Some(counts) if !kind.is_samples() && !kind.is_bytes() => {
            format!("{}, {total}", quantity(profile.total_of(Some(counts)), &ValueType::samples()))
        }
        _ => total,
    }
}

/// `in 30.00 s of wall time (0.99 cores)`
pub fn wall_time(profile: &Profile) -> Option<String> {
    let wall = Some(profile.metadata.duration_ns).filter(|&wall| wall > 0)?;
    let cpu = (shown_type(profile) == ValueType::cpu()).then(|| profile.total());
    let hosts = over_hosts(&profile.metadata);
    let each = if hosts.is_empty() { "" } else { " per host" };
    let cores = cpu.map_or(String::new(), |cpu| format!(" ({:.2} cores{each})", cpu as f64 / wall as f64));
    let during = if shown_type(profile).is_level() { "at the end of" } else { "in" };
    Some(format!("{during} {} of wall time{hosts}{cores}", duration(wall)))
}

/// What follows a wall time that several hosts have added to.
pub fn over_hosts(metadata: &Metadata) -> String {
    match metadata.notes.hosts.len() {
        0 | 1 => String::new(),
        hosts => format!(" summed over {hosts} hosts"),
    }
}

/// The same for JSON. What is not known is null.
pub fn facts(profile: &Profile) -> Map<String, Value> {
    let (metadata, kind) = (&profile.metadata, shown_type(profile));
    let total_of = |column: Option<usize>| column.map(|_| profile.total_of(column));
    Map::from_iter([
        ("sample_type".into(), json!(kind.name)),
        ("unit".into(), json!(kind.unit)),
        ("total".into(), json!(total_of(metadata.default_column()))),
        ("samples".into(), json!(total_of(metadata.count_column()))),
        ("duration_ns".into(), json!(Some(metadata.duration_ns).filter(|&wall| wall > 0))),
    ])
}

/// Says that no function matches, and names those that may have been meant.
pub fn no_match(glob: &Glob, profiles: &[&Profile]) -> String {
    let wanted = glob.to_string().trim_matches('*').to_lowercase();
    let is_near = |name: &String| {
        let name = name.to_lowercase();
        name.contains(&wanted)
            || name.len() < wanted.len() + 3 && strsim::damerau_levenshtein(&name, &wanted) <= 2
    };
    let functions = profiles.iter().flat_map(|profile| profile.hottest_functions(usize::MAX));
    let near: indexmap::IndexSet<_> = functions.map(|function| function.name).filter(is_near).collect();
    let near: Vec<_> = near.iter().take(MAX_SUGGESTIONS).map(|name| format!("'{name:.100}'")).collect();
    if near.is_empty() {
        return format!("no function matches '{glob}'");
    }
    format!("no function matches '{glob}'; a pattern covers the whole name, as in {}", near.join(", "))
}

/// `--limit`, where 0 is all. Only people need it by default.
pub fn row_limit(given: Option<usize>, format: TableFormat, for_people: usize) -> usize {
    let limit = given.or((format == TableFormat::Table).then_some(for_people));
    limit.filter(|&limit| limit > 0).unwrap_or(usize::MAX)
}
