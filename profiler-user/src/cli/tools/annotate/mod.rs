//! `profiler annotate`

mod assembly;
mod report;

use std::cmp::Reverse;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use assembly::Assembly;
use clap::Args;
use profiler_profiles::formats::quantity::grouped;
use profiler_profiles::{FrameTable, Glob};
use profiler_service::source::{FunctionLines, SourceAccess, SourceFiles};
use report::Report;

use super::reading::{ReadArguments, Reader};
use super::table::TableArguments;
use super::{top, words};
use crate::cli::privileges;
use crate::cli::terminal::say;

const FUNCTIONS: usize = 10;

#[derive(Args)]
pub struct AnnotateArguments {
    /// Profiles in any format, folders of them, or stores; `-` is stdin. By default profile.pb.gz
    #[arg(value_name = "FILE_OR_DIR")]
    files: Vec<PathBuf>,
    /// The functions to show; repeatable. By default the one with most self time
    #[arg(long, value_name = "PATTERN", value_parser = Glob::of_function)]
    function: Vec<Glob>,
    /// Show each line's instructions too. The binary must be at its path, or in a --debug-dir
    #[arg(long)]
    assembly: bool,
    /// Look for source files below this folder, before the paths that the profile has; repeatable
    #[arg(long, value_name = "DIR")]
    source_dir: Vec<PathBuf>,
    /// Show this many functions; 0 is all. By default 10, and all in CSV and JSON
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    table: TableArguments,
    #[command(flatten)]
    reading: ReadArguments,
}

pub fn run(arguments: &AnnotateArguments) -> Result<()> {
    let reader = Reader::new(&arguments.reading)?;
    let mut profile = reader.sum(&reader.sources(&top::files_or_default(&arguments.files)?, &[])?)?;
    reader.finish();
    if profile.shows_blamed() {
        profile.cut_at_application();
    }
    ensure!(
        !profile.is_difference(),
        "the two sides of a difference have different lines; annotate one side"
    );
    // The user has named the files so far. Those from here on are named by the profile.
    privileges::become_sudo_caller()?;
    let sources = SourceFiles::new(&arguments.source_dir, SourceAccess::AnyFile)?;

    let table = FrameTable::new(&profile);
    let mut wanted = vec![false; table.frames.len()];
    for glob in &arguments.function {
        let named = table.named_by(glob);
        ensure!(named.contains(&true), words::no_match(glob, &[&profile]));
        wanted.iter_mut().zip(named).for_each(|(is_wanted, is_named)| *is_wanted |= is_named);
    }
    if arguments.function.is_empty()
        && let Some(hottest) = profile.hottest_functions(1).pop()
    {
        wanted =
            table.frames.iter().map(|it| it.name == hottest.name && it.binary == hottest.binary).collect();
    }
    let mut functions: Vec<_> = FunctionLines::of_frames(&profile, &table, &wanted).into_iter().collect();
    ensure!(!functions.is_empty(), "there are no samples to show");
    functions.sort_by_key(|(_, function)| Reverse((function.time.own, function.time.total)));

    let limit = words::row_limit(arguments.limit, arguments.table.format, FUNCTIONS);
    let mut assembly =
        arguments.assembly.then(|| Assembly::new(&profile, &table, &wanted, &reader.format.debug_dirs));
    let mut report = Report::new(&profile, arguments.table.format);
    for (frame, function) in functions.iter().take(limit) {
        let code = assembly.as_mut().map(|assembly| assembly.of_frame(*frame)).unwrap_or_default();
        report.add(&table.frames[*frame as usize], function.time, function.listings(&sources), code)?;
    }
    report.finish()?;
    if functions.len() > limit {
        say(format!(
            "{} more functions match; --limit 0 shows all.",
            grouped((functions.len() - limit) as i64)
        ));
    }
    Ok(())
}
