//! Loading the BPF programs as a recording does.

use anyhow::Result;
use profiler_profiles::Glob;
use profiler_support::sync::lock;

use super::facts::Facts;
use super::finding::{Finding, REPORT, Topic};
use super::refusals::explain;
use crate::kernel::{LoadOptions, comm_pattern, load};
use crate::pipeline::Options;

/// Loads every program, those for runtimes too, and samples nothing.
pub fn try_loading(facts: &Facts, frequency: u32) -> Finding {
    load_all(frequency).unwrap_or_else(|error| explain(facts, &error))
}

fn load_all(frequency: u32) -> Result<Finding> {
    // With every kind of scope, the verifier can skip no part of the programs.
    let options = Options { records_waits: true, records_memory: true, ..Options::at(frequency) };
    let comm_patterns = vec![comm_pattern(&Glob::new("*")?)];
    let loaded = load(&LoadOptions { options, filters_pids: true, comm_patterns, chooses_cgroups: true })?;
    let mut programs = lock(&loaded.programs);
    for name in programs.not_loaded() {
        if let Err(error) = programs.load(&name) {
            log::debug!("{error:#}");
            let text = format!("the kernel refused {name}, which a recording can do without");
            return Ok(Topic::Loading.limited(text, REPORT));
        }
    }
    let cpus = loaded.sampler.cpu_count();
    Ok(Topic::Loading.fine(format!("accepted, with a clock event on each of {cpus} CPUs")))
}
