//! `profiler convert` and `profiler merge`, which differ only in how many inputs they take.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use profiler_profiles::Profile;
use profiler_profiles::formats::{Format, InputKind, Style};
use profiler_profiles::timeline::Timeline;

use super::reading::{Loaded, ReadArguments, Reader, Source};
use crate::cli::exit::WrongUsage;
use crate::cli::output::{Outputs, StyleArguments, Target};
use crate::cli::{privileges, summary};

pub const OUTPUT_HELP: &str = "Write here; repeatable. The ending gives the format: .pb.gz, .folded, .svg, .html, \
    .stacks, .spall, .data. So does a prefix, such as firefox: or chrome: for a timeline, or llvm: for a compiler. \
    `-` is stdout";

#[derive(Args)]
pub struct ConvertArguments {
    /// A profile in any format; `-` is stdin
    #[arg(value_name = "FILE")]
    pub file: PathBuf,
    #[command(flatten)]
    pub writing: WritingArguments,
}

#[derive(Args)]
pub struct MergeArguments {
    /// Profiles in any format, folders of them, or stores; `-` is stdin
    #[arg(value_name = "FILE_OR_DIR", required = true)]
    pub files: Vec<PathBuf>,
    #[command(flatten)]
    pub writing: WritingArguments,
}

#[derive(Args)]
pub struct WritingArguments {
    #[arg(short, long, value_name = "[FORMAT:]FILE", required = true, help = OUTPUT_HELP)]
    output: Vec<Target>,
    /// Drop folders from paths, and the labels and notes that name the host
    #[arg(long)]
    redact: bool,
    /// The binary that an llvm: output describes; by default, the busiest program
    #[arg(long, value_name = "NAME")]
    binary: Option<String>,
    #[command(flatten)]
    reading: ReadArguments,
    #[command(flatten)]
    style: StyleArguments,
}

pub fn run(paths: &[PathBuf], arguments: &WritingArguments) -> Result<()> {
    ensure!(
        arguments.binary.is_none() || arguments.output.iter().any(|target| target.format == Format::Llvm),
        WrongUsage(
            "--binary is for -o llvm:FILE; to keep one program's samples, use --where exe=NAME".into()
        )
    );
    let mut reader = Reader::new(&arguments.reading)?;
    let mut outputs = Outputs::prepare(&arguments.output, None, privileges::sudo_caller())?;
    outputs.style = Style { binary: arguments.binary.clone(), ..arguments.style.style() };
    reader.format.options.keeps_offsets = outputs.style.fold.include_offsets;
    let sources = reader.sources(paths, &arguments.output)?;
    // Events keep the weights that they had.
    reader.format.keeps_times =
        outputs.needs_times() && arguments.reading.scale.is_none() && arguments.reading.sample_type.is_none();
    let (mut profile, mut parts) = if reader.format.keeps_times {
        timelines(&reader, &sources, arguments.output.iter().any(|target| !target.format.has_lanes()))?
    } else {
        (reader.sum(&sources)?, Vec::new())
    };
    reader.finish();
    // Whoever gets a file has not seen the command, so the file says that its figures are not as measured.
    if let Some(scale) = arguments.reading.scale.filter(|&scale| scale != 1.0) {
        profile.metadata.notes.other.push(format!("scaled: by {scale}"));
    }
    if arguments.redact {
        parts.iter_mut().map(|part| &mut part.profile).chain([&mut profile]).for_each(Profile::redact);
    }
    outputs.style.fold.include_binaries |= reader.has_read_only(InputKind::Dtrace);
    for profile in parts.iter().map(|part| &part.profile).chain([&profile]) {
        outputs.check_limits(profile)?;
    }
    summary::report_written(&outputs.write(&profile, &parts, None))
}

/// The sum, if it is needed, and the parts: each input that has times, and the sum of the others.
fn timelines(reader: &Reader, sources: &[Source], needs_sum: bool) -> Result<(Profile, Vec<Timeline>)> {
    let (mut sum, mut untimed, mut parts) = (reader.start_sum(), None, Vec::new());
    reader.each(sources, |source, Loaded { profile, events, .. }| {
        let (part, failure) = (Timeline { profile, events }, || format!("cannot add {}", source.name()));
        if needs_sum {
            sum.add(part.to_profile()).with_context(failure)?;
        }
        if !part.has_times() {
            return untimed.get_or_insert_with(|| reader.start_sum()).add(part.profile).with_context(failure);
        }
        parts.push(part);
        Ok(())
    })?;
    parts.extend(untimed.map(|untimed| Timeline::untimed(untimed.finish())));
    Ok((sum.finish(), parts))
}
