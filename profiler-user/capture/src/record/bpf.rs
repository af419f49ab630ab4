//! A recording whose source is the BPF programs.

use std::sync::Arc;

use anyhow::Result;
use profiler_code::binary::DebugFinder;
use profiler_code::symbols::KernelSymbols;

use super::host::LiveHost;
use super::recording::{LiveSource, Recording};
use super::scope::Scope;
use crate::kernel;
use crate::pipeline::Options;
use crate::process::Hierarchy;

impl Recording {
    pub(super) fn with_bpf(options: Options, scope: &Scope, finder: Arc<DebugFinder>) -> Result<Self> {
        let loaded = kernel::load(&scope.load_options(options))?;
        let ask =
            loaded.symbol_printer.map(|mut printer| Box::new(move |address| printer.print(address)) as _);
        let mut kernel_symbols = KernelSymbols::running(ask);
        kernel::loaded_programs().into_iter().for_each(|code| kernel_symbols.add_listed(code));
        let mut hierarchy = Hierarchy::find();
        hierarchy.anchor(&loaded.own_cgroup);
        let config = scope.config(options, hierarchy.clone());
        let host = LiveHost {
            maps: Some(Box::new(loaded.maps)),
            sleepers: loaded.sleepers,
            ..LiveHost::new(kernel_symbols, &options, scope.command_user)
        };
        let scope = scope.activate(loaded.marks, hierarchy);
        let source = LiveSource {
            sampler: Box::new(loaded.sampler),
            counters: Arc::new(loaded.counters),
            saved_mappings: host.saved_mappings.clone(),
            host: Box::new(host),
            run_queue_wait_ns: Box::new(move |totals| scope.wait_ns(totals)),
            kernel_bytes: loaded.map_bytes,
        };
        Self::of_source(source, config, finder)
    }
}
