//! `profiler symbolize`

use std::collections::BTreeSet;
use std::path::PathBuf;

use anyhow::Result;
use clap::Args;
use profiler_code::binary::{DebugFinder, missing_file};
use profiler_code::symbols::{add_names, unnamed_build_ids};

use super::convert::OUTPUT_HELP;
use super::reading::{ReadArguments, Reader};
use crate::cli::output::{Outputs, Target};
use crate::cli::signals::Signals;
use crate::cli::summary::{self, count};
use crate::cli::terminal::say;
use crate::cli::watch::block_on;
use crate::cli::{fetch, privileges};

#[derive(Args)]
pub struct SymbolizeArguments {
    /// A profile with build ids: pprof or perf.data; `-` is stdin
    #[arg(value_name = "FILE")]
    file: PathBuf,
    #[arg(short, long, value_name = "[FORMAT:]FILE", required = true, help = OUTPUT_HELP)]
    output: Vec<Target>,
    #[command(flatten)]
    reading: ReadArguments,
}

pub fn run(arguments: SymbolizeArguments) -> Result<()> {
    let mut reader = Reader::new(&arguments.reading)?;
    // Its patterns may be for the names that are yet to come.
    let blocklist = std::mem::take(&mut reader.blocklist);
    let finder = DebugFinder::new(arguments.reading.debug_dir, fetch::client()?);
    let outputs = Outputs::prepare(&arguments.output, None, privileges::sudo_caller())?;
    let mut profile = reader.sum(&reader.sources(&[arguments.file], &[])?)?;
    reader.finish();
    let wanted = unnamed_build_ids(&profile);
    if let Some(client) = &finder.debuginfod {
        wanted.iter().filter_map(|id| missing_file(&finder, id)).for_each(|id| client.request(&id));
        block_on(async { Ok(fetch::wait(client, &mut Signals::catch()?, None).await) })?;
    }
    let named = add_names(&mut profile, &finder, &wanted, None);
    say(format!("Named {} more addresses.", count(named as u64)));
    summary::warn_of_unmatched(&blocklist.apply(&mut profile));
    let still_wanted = unnamed_build_ids(&profile);
    let unnamed = profile.mappings.iter().filter(|mapping| still_wanted.contains(&mapping.build_id));
    for (path, build_id) in unnamed.map(|it| (&it.path, &it.build_id)).collect::<BTreeSet<_>>() {
        say(format!("Still unnamed: frames of {path}, build id {build_id}"));
    }
    outputs.check_limits(&profile)?;
    summary::report_written(&outputs.write(&profile, &[], None))
}
