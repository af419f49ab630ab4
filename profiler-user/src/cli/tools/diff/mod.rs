//! `profiler diff`

mod gate;
mod report;
mod side;

use std::io;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use clap::Args;
use gate::{Finding, Gate, Unsure};
use profiler_profiles::formats::Format;
use profiler_profiles::{Glob, Profile, ValueType, align, matching_shares, printable};
use side::Side;

use super::reading::{ReadArguments, Reader};
use super::table::{self, TableArguments, TableFormat};
use super::words;
use crate::cli::exit::WrongUsage;
use crate::cli::output::{Outputs, StyleArguments, Target};
use crate::cli::terminal::say;
use crate::cli::{privileges, summary};

const ROWS: usize = 25;
/// If neither side has this share of its time in stacks that the other has, they are hardly comparable.
const FEW_MATCHES: f64 = 0.5;

#[derive(Args)]
pub struct DiffArguments {
    /// The profile from before, a store, or a folder with one for each run; `-` is stdin
    base: PathBuf,
    /// The same from after
    new: PathBuf,
    /// Also write the difference; repeatable. .svg is a differential flame graph, .html the page, .pb.gz is
    /// for go tool pprof, and .folded has two counts
    #[arg(short, long, value_name = "[FORMAT:]FILE")]
    output: Vec<Target>,
    /// Scale NEW to BASE's total, to compare shares and not amounts
    #[arg(long)]
    normalize: bool,
    /// Exit with status 3 if the total rose by more than this, and by more than noise explains; with 4 if
    /// noise, lost samples or a missing function leave that open
    #[arg(long, value_name = "PERCENT", value_parser = gate::percentage, allow_negative_numbers = true)]
    fail_above: Option<f64>,
    /// Gate the time in and below these functions, not the total; repeatable
    #[arg(long, value_name = "PATTERN", value_parser = Glob::of_function, requires = "fail_above")]
    function: Vec<Glob>,
    /// What the gate does when it cannot tell: exit with status 4, or with 0
    #[arg(long, value_name = "ACTION", value_enum, default_value_t, requires = "fail_above")]
    unsure: Unsure,
    /// Show this many rows; 0 is all. By default 25, and all in CSV and JSON
    #[arg(short = 'n', long, value_name = "N")]
    limit: Option<usize>,
    #[command(flatten)]
    table: TableArguments,
    #[command(flatten)]
    reading: ReadArguments,
    #[command(flatten)]
    style: StyleArguments,
}

pub fn run(arguments: &DiffArguments) -> Result<u8> {
    if let Some(mistake) = mistake(arguments) {
        bail!(WrongUsage(mistake.into()));
    }
    let mut outputs = Outputs::prepare(&arguments.output, None, privileges::sudo_caller())?;
    outputs.style = arguments.style.style();
    // Scaling up comes before fractions are rounded, and scaling down after the runs are measured.
    let scale = arguments.reading.scale.unwrap_or(1.0);
    let early_scale = scale.abs().max(1.0);
    let [mut base, mut new] = read_sides(arguments, early_scale)?;
    for side in [&base, &new] {
        let has_samples = side.totals.iter().any(|run| run.value != 0.0);
        ensure!(has_samples || arguments.fail_above.is_none(), "cannot judge: {} has no samples", side.name);
    }
    let counted = [&base, &new].map(|side| {
        side.mean.metadata.period_type.as_ref().filter(|_| words::shown_type(&side.mean).is_samples())
    });
    if let [Some(base), Some(new)] = counted {
        let [of_base, of_new] = [base, new].map(|kind| kind.title());
        ensure!(
            base.name == new.name || ![base, new].contains(&&ValueType::wall()),
            "the base's samples are of {of_base}, and the new side's of {of_new}"
        );
    }
    let renamed = align(&mut base.mean, &mut new.mean);
    for (index, glob) in arguments.function.iter().enumerate() {
        let is_matched = base.has_matched(index) || new.has_matched(index);
        ensure!(is_matched, words::no_match(glob, &[&base.mean, &new.mean]));
    }
    let matching = matching_shares([&base.mean, &new.mean]);
    for side in [&mut base, &mut new] {
        side.scale(scale / early_scale)?;
    }
    let mut table = report::heading([&base, &new], renamed, matching);
    // Whoever gets a file has not seen the command, so the file says which figures are not as measured.
    let mut scalings = Vec::from_iter((scale != 1.0).then(|| format!("scaled: both sides by {scale}")));
    if arguments.normalize {
        scalings.push("scaled: the new side to the base's total".into());
        new.normalize_to(&mut base)?;
        table.above.push("NEW is scaled to BASE's total below.".into());
    } else if (base.has_store || new.has_store) && new.stretch_to(&mut base)? {
        scalings.push("scaled: the new side to the base's wall time".into());
        say(
            "A store is compared per second, so NEW is scaled to BASE's wall time in the table and any gate.",
        );
    }
    let findings = arguments.fail_above.map_or(Vec::new(), |percent| {
        Gate { sides: [&base, &new], globs: &arguments.function, percent, unsure: arguments.unsure }
            .findings()
    });
    table.facts.insert("gates".into(), findings.iter().map(|finding| finding.facts.clone()).collect());
    let limit = words::row_limit(arguments.limit, arguments.table.format, ROWS);
    report::add_rows(&mut table, [&base.with_waits_cut(), &new.with_waits_cut()], limit);
    let prints_table = !arguments.output.iter().any(Target::is_stdout);
    if prints_table {
        table.print(arguments.table.format)?;
    }
    if matching.iter().all(|&share| share < FEW_MATCHES) {
        log::warn!(
            "few stacks match ({:.0}% of the base): is it the same program and work, with symbols on both sides?",
            100.0 * matching[0]
        );
    }
    tell(&findings, prints_table && arguments.table.format == TableFormat::Table)?;
    if arguments.fail_above.is_some() && base.runs() + new.runs() == 2 {
        say("One run a side shows no run-to-run noise. To measure it, give folders of five runs or more.");
    }
    if !arguments.output.is_empty() {
        let notes = [base.description("base"), new.description("new")];
        let mut difference = Profile::difference(base.mean.clone(), new.mean.clone())?;
        difference.metadata.notes.other = [&notes[..], &scalings].concat();
        new.mean.metadata.notes.other.extend(scalings);
        outputs.check_limits(&difference)?;
        summary::report_written(&outputs.write_comparison(&difference, [&base.mean, &new.mean]))?;
    }
    Ok(gate::exit_status(&findings))
}

/// The verdict ends the report. Where stdout is for a program or goes to a file, stderr has it for the log.
fn tell(findings: &[Finding], is_stdout_for_people: bool) -> Result<()> {
    let file_id = |status: rustix::fs::Stat| (status.st_dev, status.st_ino);
    let is_one_stream =
        rustix::fs::fstat(io::stdout()).map(file_id) == rustix::fs::fstat(io::stderr()).map(file_id);
    if is_stdout_for_people && !findings.is_empty() {
        let lines = findings.iter().map(|finding| format!("{}\n", printable(&finding.sentence)));
        table::print(format!("\n{}", lines.collect::<String>()))?;
    }
    if !is_stdout_for_people || !is_one_stream {
        findings.iter().for_each(|finding| say(&finding.sentence));
    }
    Ok(())
}

fn mistake(arguments: &DiffArguments) -> Option<&'static str> {
    if arguments.base == Path::new("-") && arguments.new == Path::new("-") {
        return Some("only one side can come from stdin");
    }
    if arguments
        .output
        .iter()
        .any(|target| target.format.has_times() || matches!(target.format, Format::Dtrace | Format::Llvm))
    {
        return Some("a difference can be written as .svg, .html, .pb.gz or .folded");
    }
    if arguments.fail_above.is_some() && arguments.reading.scale.is_some_and(|scale| scale < 0.0) {
        return Some("a negative --scale would turn --fail-above around");
    }
    let gates_total = arguments.fail_above.is_some() && arguments.function.is_empty();
    (arguments.normalize && gates_total)
        .then_some("--normalize makes the totals equal, so --fail-above needs --function")
}

fn read_sides(arguments: &DiffArguments, scale: f64) -> Result<[Side; 2]> {
    let reader = Reader::new(&ReadArguments { scale: Some(scale), ..arguments.reading.clone() })?;
    let read = |path| Side::read(&reader, path, &arguments.output, &arguments.function);
    let (base, new) = (read(&arguments.base)?, read(&arguments.new)?);
    reader.finish();
    let alike = base.mean.metadata.check_alike(&new.mean.metadata);
    alike.with_context(|| format!("cannot compare {} with {}", new.name, base.name))?;
    Ok([base, new])
}
