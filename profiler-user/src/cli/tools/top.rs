//! `profiler top`

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::{Args, ValueEnum};
use profiler_profiles::formats::quantity::grouped;
use profiler_profiles::memory::BEFORE_RECORDING;
use profiler_profiles::waits::IdleThreads;
use profiler_profiles::{FrameTable, Glob, Profile, TreeView};

use super::reading::{ReadArguments, Reader};
use super::table::{Cell, Column, Table, TableArguments};
use super::words::{self, Whole};
use super::{lines, tree};
use crate::cli::exit::WrongUsage;

const ROWS: usize = 25;
const PROCESSES: usize = 5;
/// What a recording writes if it is given no output.
const DEFAULT_FILE: &str = "profile.pb.gz";
pub const SELF_AND_TOTAL: &[(&str, &str)] =
    &[("self_percent", "self%"), ("self", "self"), ("total_percent", "total%"), ("total", "total")];

#[derive(Args)]
pub struct TopArguments {
    /// Profiles in any format, folders of them, or stores; `-` is stdin. By default profile.pb.gz
    #[arg(value_name = "FILE_OR_DIR")]
    files: Vec<PathBuf>,
    /// Sum by a label, such as comm, thread or container_name, or by binary
    #[arg(long, value_name = "LABEL|binary", group = "view")]
    by: Option<String>,
    /// Rank source lines
    #[arg(long, group = "view")]
    lines: bool,
    /// Show the call tree, from the roots down
    #[arg(long, group = "view")]
    tree: bool,
    /// Show who calls these functions, and who calls those
    #[arg(long, value_name = "PATTERN", value_parser = Glob::of_function, group = "view")]
    callers: Option<Glob>,
    /// Show what these functions call
    #[arg(long, value_name = "PATTERN", value_parser = Glob::of_function, group = "view")]
    callees: Option<Glob>,
    /// Cut a tree this many levels below its roots; implies --tree
    #[arg(long, value_name = "N", conflicts_with_all = ["by", "lines"])]
    depth: Option<usize>,
    /// Show this many rows; 0 is all. By default 25, a tree's branches from 1%, and all in CSV and JSON
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    /// Rank by the time in a function itself, or with what it calls
    #[arg(long, value_enum, default_value_t)]
    sort: Order,
    /// Also show the time in which threads only waited for work
    #[arg(long)]
    idle: bool,
    #[command(flatten)]
    table: TableArguments,
    #[command(flatten)]
    reading: ReadArguments,
}

#[derive(Clone, Copy, Default, PartialEq, ValueEnum)]
enum Order {
    #[default]
    #[value(name = "self")]
    Own,
    Total,
}

pub fn run(arguments: &TopArguments) -> Result<()> {
    let mut reader = Reader::new(&arguments.reading)?;
    reader.needs_processes |= arguments.by.as_deref() == Some("comm");
    let mut profile = reader.sum(&reader.sources(&files_or_default(&arguments.files)?, &[])?)?;
    reader.finish();
    let shows_waits = profile.shows_waits();
    let sets_idle_aside = shows_waits && !arguments.idle && !profile.is_difference();
    let idle = if sets_idle_aside { profile.set_idle_threads_aside() } else { IdleThreads::default() };
    let value = if profile.is_difference() { profile.sides()[0].total() } else { profile.total() };
    let whole = Whole { kind: words::shown_type(&profile), value };
    let format = arguments.table.format;
    let view = (arguments.callers.as_ref().map(TreeView::Callers))
        .or(arguments.callees.as_ref().map(TreeView::Callees))
        .or((arguments.tree || arguments.depth.is_some()).then_some(TreeView::Whole));
    let ranks_frames = view.is_none() && arguments.by.as_deref().is_none_or(|key| key == "binary");
    let is_cut = ranks_frames && profile.shows_blamed();
    if is_cut {
        profile.cut_at_application();
    }
    let mut table = match (view, arguments.by.as_deref()) {
        (Some(view), _) => tree::table(&profile, view, &whole, arguments.limit, arguments.depth, format)?,
        (_, Some("binary")) => by_binary(&profile, &whole, arguments.sort),
        (_, Some(key)) => by_label(&profile, &whole, key)?,
        (_, None) if arguments.lines => by_line(&profile, &whole, arguments.sort),
        (_, None) => by_function(&profile, &whole, arguments.sort),
    };
    let limit = words::row_limit(arguments.limit, format, ROWS);
    if view.is_none() && table.rows.len() > limit {
        let more = grouped((table.rows.len() - limit) as i64);
        table.below.push(format!("{more} more; --limit 0 shows all."));
        table.rows.truncate(limit);
    }
    if arguments.lines {
        table.below.push("profiler annotate --function FUNCTION shows a function's source.".into());
    } else if view.is_none() && arguments.by.is_none() && !table.rows.is_empty() {
        table.below.push("--callers FUNCTION shows who calls one, and --tree all paths.".into());
    }
    table.above.splice(..0, heading(&profile, &whole, arguments.by.is_none()));
    table.facts = words::facts(&profile);
    if shows_waits {
        table.above.extend(about_waits(idle, &whole, ranks_frames));
        table.facts.insert("idle_threads".into(), idle.threads.into());
        table.facts.insert("idle".into(), idle.value.into());
    }
    if is_cut && !shows_waits {
        table.above.push(
            "Memory counts for the application's function that first touched it. --callees shows how.".into(),
        );
    }
    table.print(format)
}

pub fn files_or_default(files: &[PathBuf]) -> Result<Vec<PathBuf>> {
    if !files.is_empty() {
        return Ok(files.into());
    }
    ensure!(
        Path::new(DEFAULT_FILE).exists(),
        WrongUsage(format!("there is no {DEFAULT_FILE} in this folder; name a profile, or - for stdin"))
    );
    Ok(vec![DEFAULT_FILE.into()])
}

fn heading(profile: &Profile, whole: &Whole, shows_processes: bool) -> Vec<String> {
    if profile.is_difference() {
        return vec![format!("A difference of {}. Shares are of its base.", words::totals(profile))];
    }
    let metadata = &profile.metadata;
    let wall = words::wall_time(profile).map_or(String::new(), |wall| format!(" {wall}"));
    let merged = metadata.notes.merged.map_or(String::new(), |count| format!(", from {count} profiles"));
    let mut lines = vec![format!("{}{wall}{merged}", words::totals(profile))];
    if metadata.sample_types.len() > 2 {
        let names: Vec<_> = metadata.sample_types.iter().map(|kind| &*kind.name).collect();
        lines.push(format!("--sample-type chooses among {}.", names.join(", ")));
    }
    let processes = profile.totals_by_label("comm");
    if shows_processes && processes.len() > 1 {
        let share = |(name, value): &(String, i64)| {
            format!("{name} {:.1}%", 100.0 * *value as f64 / whole.value as f64)
        };
        let busiest: Vec<_> = processes.iter().take(PROCESSES).map(share).collect();
        lines.push(format!("Busiest processes: {}", busiest.join(", ")));
    }
    if let before @ 1.. = profile.bytes_before_recording() {
        lines.push(format!("{} of it is {BEFORE_RECORDING}.", words::amount(before, &whole.kind)));
    }
    if let Some(lost @ 1..) = metadata.notes.lost {
        lines.push(format!("{} more samples were lost; see profiler info.", grouped(lost as i64)));
    }
    lines.extend(metadata.notes.remarks.first().filter(|_| merged.is_empty()).cloned());
    lines
}

fn about_waits(idle: IdleThreads, whole: &Whole, ranks_frames: bool) -> Vec<String> {
    let mut lines = Vec::new();
    if idle.threads > 0 {
        let (time, threads) = (words::amount(idle.value, &whole.kind), idle.threads_in_words());
        lines.push(format!("Set aside: {time} in which {threads} only waited for work. --idle shows it."));
    }
    if ranks_frames {
        lines.push(
            "A wait is the self time of the application's function that waited. --callees shows how.".into(),
        );
    }
    lines
}

/// The columns of [`Whole::row`].
pub fn table_of(figures: &[(&'static str, &str)], names: impl IntoIterator<Item = Column>) -> Table {
    let figures = figures.iter().map(|&(key, title)| Column::number(key, title));
    Table::new(figures.chain(names).chain([Column::text("unit", "")]).collect())
}

fn rank(order: Order, own: i64, total: i64) -> Reverse<(u64, u64)> {
    let (own, total) = (own.unsigned_abs(), total.unsigned_abs());
    Reverse(if order == Order::Own { (own, total) } else { (total, own) })
}

fn by_function(profile: &Profile, whole: &Whole, order: Order) -> Table {
    let mut functions = profile.hottest_functions(usize::MAX);
    // The samples of a recording's other events weigh nothing here.
    functions.retain(|function| function.total_value != 0 || !whole.kind.is_bytes());
    functions.sort_by_key(|function| rank(order, function.self_value, function.total_value));
    if order == Order::Own {
        // What was there before is often the most, but it says nothing of what is growing.
        functions.sort_by_key(|function| (function.self_value == 0, function.name == BEFORE_RECORDING));
    }
    let has_binaries = functions.iter().any(|function| !function.binary.is_empty());
    let binary = Column::text("binary", if has_binaries { "binary" } else { "" });
    let mut table = table_of(SELF_AND_TOTAL, [Column::text("function", "function"), binary]);
    for function in functions {
        let names = [Cell::text(&function.name), Cell::text(&function.binary)];
        table.rows.push(whole.row(&[function.self_value, function.total_value], names));
    }
    table
}

fn by_line(profile: &Profile, whole: &Whole, order: Order) -> Table {
    let (mut table, mut rows) = (table_of(SELF_AND_TOTAL, lines::columns()), lines::rows(profile));
    rows.sort_by_key(|(time, _)| rank(order, time.own, time.total));
    table.rows.extend(rows.into_iter().map(|(time, names)| whole.row(&[time.own, time.total], names)));
    table
}

fn by_binary(profile: &Profile, whole: &Whole, order: Order) -> Table {
    let (frames, weights) = (FrameTable::new(profile), profile.metadata.default_column());
    let mut sums = BTreeMap::<&str, [i64; 2]>::new();
    for sample in &profile.samples {
        let mut binaries: Vec<_> =
            frames.stack(sample).map(|frame| frames.frames[frame as usize].binary).collect();
        let leaf = binaries.last().copied().unwrap_or_default();
        binaries.dedup();
        // A marker such as `[truncated]` is in no binary.
        let binaries: BTreeSet<_> =
            binaries.into_iter().filter(|binary| !binary.is_empty()).chain([leaf]).collect();
        for (binary, column) in binaries.into_iter().map(|binary| (binary, 1)).chain([(leaf, 0)]) {
            let sum = &mut sums.entry(binary).or_default()[column];
            *sum = sum.saturating_add(sample.value(weights));
        }
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by_key(|&(_, [own, total])| rank(order, own, total));
    let mut table = table_of(SELF_AND_TOTAL, [Column::text("binary", "binary")]);
    for (binary, sums) in sums {
        let name = Cell::new(binary, if binary.is_empty() { "(none)" } else { binary });
        table.rows.push(whole.row(&sums, [name]));
    }
    table
}

fn by_label(profile: &Profile, whole: &Whole, key: &str) -> Result<Table> {
    let keys: BTreeSet<_> = profile.label_sets.iter().flatten().map(|label| &*label.key).collect();
    let choices: Vec<_> = keys.iter().copied().chain(["binary"]).collect();
    let is_known = keys.contains(key) || profile.samples.is_empty();
    ensure!(is_known, "no sample has the label '{key}'; --by can be {}", choices.join(", "));
    let (mut sums, weights) = (BTreeMap::<_, i64>::new(), profile.metadata.default_column());
    for sample in &profile.samples {
        let label = profile.label_sets[sample.label_set as usize].iter().find(|label| label.key == key);
        let sum = sums.entry(label.map(|label| label.value.text())).or_default();
        *sum = sum.saturating_add(sample.value(weights));
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by_key(|(_, sum)| Reverse(sum.unsigned_abs()));
    let mut table =
        table_of(&[("total_percent", "total%"), ("total", "total")], [Column::text("value", key)]);
    for (text, sum) in sums {
        let name = Cell::new(text.as_deref(), text.as_deref().unwrap_or("(none)"));
        table.rows.push(whole.row(&[sum], [name]));
    }
    Ok(table)
}
