//! A recording whose source is the BPF programs.

use std::sync::Arc;

use anyhow::Result;
use profiler_code::binary::{DebugFinder, ExecutedFiles};
use profiler_code::runtimes::RUNTIMES;
use profiler_code::symbols::KernelSymbols;

use super::host::LiveHost;
use super::read_ahead::SavedMappings;
use super::recording::{LiveSource, Recording};
use super::scope::Scope;
use super::threads::OWN_THREADS;
use crate::kernel;
use crate::pipeline::{Config, Options};
use crate::process::Hierarchy;

impl Recording {
    /// Returns once every CPU is sampling.
    pub fn start(options: Options, scope: &Scope, finder: Arc<DebugFinder>) -> Result<Self> {
        let loaded = kernel::load(&scope.load_options(options))?;
        let ask =
            loaded.symbol_printer.map(|mut printer| Box::new(move |address| printer.print(address)) as _);
        let mut kernel_symbols = KernelSymbols::running(ask);
        kernel::loaded_programs().into_iter().for_each(|code| kernel_symbols.add_listed(code));
        let mut hierarchy = Hierarchy::find();
        hierarchy.anchor(&loaded.own_cgroup);
        let config = Config {
            options,
            skipped_threads: if options.is_of_own_process { &OWN_THREADS } else { &[] },
            launcher: scope.command.is_some().then(std::process::id),
            runtimes: RUNTIMES,
            hierarchy: hierarchy.clone(),
            cgroups: scope.cgroups.clone(),
            limits: Default::default(),
        };
        let executed = if options.holds_executed_files { watch_executed_files() } else { None };
        let command_user = scope.command_user;
        let scope = scope.activate(loaded.marks, hierarchy);
        let (maps, saved_mappings) = (Some(Box::new(loaded.maps) as _), SavedMappings::default());
        let source = LiveSource {
            sampler: Box::new(loaded.sampler),
            counters: Arc::new(loaded.counters),
            host: Box::new(LiveHost {
                kernel_symbols,
                maps,
                saved_mappings: saved_mappings.clone(),
                command_user,
                executed,
                sleepers: loaded.sleepers,
            }),
            saved_mappings,
            run_queue_wait_ns: Box::new(move |totals| scope.wait_ns(totals)),
            kernel_bytes: loaded.map_bytes,
        };
        Self::of_source(source, config, finder)
    }
}

/// A build runs and deletes its probes in these places.
fn watch_executed_files() -> Option<ExecutedFiles> {
    let watched = ExecutedFiles::watch(&["/".as_ref(), ".".as_ref(), &std::env::temp_dir()]);
    watched.inspect_err(|error| log::debug!("cannot watch for programs that start: {error}")).ok()
}
