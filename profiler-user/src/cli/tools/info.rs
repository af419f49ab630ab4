//! `profiler info`

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use anyhow::{Context, Result};
use clap::Args;
use indexmap::IndexMap;
use profiler_profiles::formats::comments;
use profiler_profiles::formats::quantity::{duration, grouped, utc_time};
use profiler_profiles::{Metadata, Profile};
use serde_json::{Value, json};

use super::reading::{Loaded, ReadArguments, Reader};
use super::table::{self, Cell, Column, Table, TableArguments, TableFormat};
use super::words;

const LISTED: usize = 6;

#[derive(Args)]
pub struct InfoArguments {
    /// A profile in any format, a folder of them, or a store; `-` is stdin
    #[arg(value_name = "FILE")]
    file: PathBuf,
    #[command(flatten)]
    table: TableArguments,
    #[command(flatten)]
    reading: ReadArguments,
}

/// A key and a value for scripts, and the same for people.
struct Fact(String, Value, String, String);

fn fact(key: &str, value: impl Into<Value>, title: &str, shown: impl Into<String>) -> Fact {
    Fact(key.into(), value.into(), title.into(), shown.into())
}

pub fn run(arguments: &InfoArguments) -> Result<()> {
    let reader = Reader::new(&arguments.reading)?;
    let sources = reader.sources(std::slice::from_ref(&arguments.file), &[])?;
    let (mut format, mut profile) =
        (if sources.iter().all(|it| it.is_window) { "store" } else { "folder" }, Profile::default());
    if sources.first().is_some_and(|source| source.path == arguments.file) {
        // As it is, without the columns that its period implies.
        reader.each(&sources, |_, Loaded { kind, profile: read, .. }| {
            (format, profile) = (kind.name(), read);
            Ok(())
        })?;
        reader.select(&mut profile).with_context(|| format!("cannot use {}", sources[0].name()))?;
    } else {
        profile = reader.sum(&sources)?;
    }
    reader.finish();
    let mut facts = vec![fact("format", format, "Format", format)];
    facts.extend(when(&profile.metadata).into_iter().chain(content(&profile)));
    let notes: Vec<_> =
        notes(&profile).into_iter().filter(|note| facts.iter().all(|fact| fact.0 != note.0)).collect();
    facts.extend(notes);
    print(facts, arguments.table.format)
}

fn when(metadata: &Metadata) -> Vec<Fact> {
    let (start, wall) = (metadata.start_ns, metadata.duration_ns);
    let known = |value: i64| Some(value).filter(|&value| value > 0);
    let or_unknown = |text: Option<String>| text.unwrap_or_else(|| "not recorded".into());
    let period = match (&metadata.period_type, metadata.period_ns()) {
        (_, Some(period)) if metadata.has_mixed_rates() => {
            Some(format!("mixed; the shortest is {}", duration(period)))
        }
        (_, Some(period)) => metadata.rate().map(|rate| format!("{} ({rate})", duration(period))),
        (Some(kind), _) => known(metadata.period).map(|period| format!("{} ({kind})", grouped(period))),
        _ => None,
    };
    let wall_time = known(wall).map(|wall| duration(wall) + &words::over_hosts(metadata));
    vec![
        fact("start_ns", known(start), "Started", or_unknown(known(start).map(utc_time))),
        fact("duration_ns", known(wall), "Wall time", or_unknown(wall_time)),
        fact("period", known(metadata.period), "Period", or_unknown(period)),
        fact("period_type", metadata.period_type.as_ref().map(ToString::to_string), "", ""),
    ]
}

fn content(profile: &Profile) -> Vec<Fact> {
    let mut facts = Vec::new();
    for (kind, total) in profile.metadata.sample_types.iter().zip(profile.totals()) {
        let shown = match kind.unit_ns() {
            Some(unit) => {
                format!("{} {} ({})", grouped(total), kind.unit, duration(total.saturating_mul(unit)))
            }
            None if kind.unit == "count" => grouped(total),
            None => format!("{} {}", grouped(total), kind.unit),
        };
        facts.push(fact(&kind.to_string(), total, &format!("Total {}", kind.name), shown));
    }
    let functions = profile.hottest_functions(usize::MAX);
    facts.push(fact("stacks", profile.samples.len(), "Stacks", grouped(profile.samples.len() as i64)));
    facts.push(fact("functions", functions.len(), "Functions", grouped(functions.len() as i64)));
    let binaries: indexmap::IndexSet<_> =
        functions.iter().map(|it| &*it.binary).filter(|it| !it.is_empty()).collect();
    let binaries: Vec<_> = binaries.into_iter().collect();
    facts.push(fact("binaries", &binaries[..], "Binaries", listed(&binaries)));
    let mut labels = BTreeMap::<_, BTreeSet<_>>::new();
    for label in profile.label_sets.iter().flatten() {
        labels.entry(&*label.key).or_default().insert(label.value.text());
    }
    let shown = labels.iter().map(|(key, values)| match values.first() {
        Some(value) if values.len() == 1 => format!("{key}={value}"),
        _ => format!("{key} ({} values)", grouped(values.len() as i64)),
    });
    let keys: Vec<_> = labels.keys().copied().collect();
    facts.push(fact("labels", keys, "Labels", shown.collect::<Vec<_>>().join(", ")));
    facts
}

fn notes(profile: &Profile) -> Vec<Fact> {
    let metadata = &profile.metadata;
    let mut notes = IndexMap::<&str, Vec<&str>>::new();
    let comments = comments::without_cgroups(&metadata.notes);
    for comment in &comments {
        let is_key =
            |key: &str| !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_lowercase() || byte == b'_');
        let (key, value) =
            comment.split_once(": ").filter(|(key, _)| is_key(key)).unwrap_or(("comments", comment));
        notes.entry(key).or_default().push(value);
    }
    let mut facts: Vec<_> = notes.iter().map(|(key, values)| note(metadata, key, values)).collect();
    if metadata.notes.lost.is_none() {
        facts.push(fact("lost", Value::Null, "Lost", "not recorded"));
    }
    let loads = &metadata.notes.cgroups;
    let throttled = loads.iter().filter(|load| load.throttled_ns > 0);
    let throttled: Vec<_> =
        throttled.map(|load| format!("{} for {}", load.path, duration(load.throttled_ns as i64))).collect();
    facts.push(fact("cgroups", json!(loads), "Throttled", listed(&throttled)));
    facts
}

fn note(metadata: &Metadata, key: &str, values: &[&str]) -> Fact {
    let title = key[..1].to_uppercase() + &key[1..].trim_end_matches("_ns").replace('_', " ");
    let is_single = values.len() == 1;
    let number = values[0].parse::<i64>().ok().filter(|_| is_single && !matches!(key, "host" | "scope"));
    let Some(count) = number else {
        let repeats_period = key == "rate" && is_single && metadata.period > 0;
        return fact(key, values.join(", "), if repeats_period { "" } else { &title }, listed(values));
    };
    match (key, metadata.notes.ticks) {
        ("lost", Some(ticks @ 1..)) if count > 0 => {
            let percent = 100.0 * count as f64 / ticks as f64;
            fact(key, count, &title, format!("{} ({percent:.2}% of the ticks)", grouped(count)))
        }
        ("cpus", _) => fact(key, count, "CPUs", grouped(count)),
        ("merged", _) => fact(key, count, "Merged from", format!("{} profiles", grouped(count))),
        _ if key.ends_with("_ns") => fact(key, count, &title, duration(count)),
        _ => fact(key, count, &title, grouped(count)),
    }
}

fn listed(items: &[impl AsRef<str>]) -> String {
    let first = items.iter().take(LISTED).map(AsRef::as_ref).collect::<Vec<_>>().join(", ");
    if items.len() > LISTED {
        format!("{first} and {} more", grouped((items.len() - LISTED) as i64))
    } else {
        first
    }
}

fn print(facts: Vec<Fact>, format: TableFormat) -> Result<()> {
    let mut table = Table::new(vec![Column::text("key", ""), Column::text("value", "")]);
    match format {
        TableFormat::Json => {
            let fields = facts.iter().map(|Fact(key, value, ..)| {
                format!("  {}: {}", table::json(&json!(key)), table::json(value))
            });
            return table::print(format!("{{\n{}\n}}\n", fields.collect::<Vec<_>>().join(",\n")));
        }
        TableFormat::Csv => {
            for Fact(key, value, ..) in facts {
                let flat = if value.is_array() { value.to_string().into() } else { value };
                table.rows.push(vec![Cell::text(&key), Cell::new(flat, "")]);
            }
        }
        TableFormat::Table => {
            let shown =
                || facts.iter().filter(|Fact(.., title, shown)| !title.is_empty() && !shown.is_empty());
            let width = shown().map(|fact| fact.2.chars().count()).max().unwrap_or(0).min(30);
            table.above = shown().map(|Fact(.., title, shown)| format!("{title:width$}  {shown}")).collect();
        }
    }
    table.print(format)
}
