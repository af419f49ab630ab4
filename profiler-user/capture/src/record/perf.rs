//! A recording whose source is perf events alone.

use std::sync::Arc;

use anyhow::Result;
use profiler_code::binary::DebugFinder;
use profiler_code::symbols::KernelSymbols;

use super::host::LiveHost;
use super::recording::{LiveSource, Recording};
use super::scope::Scope;
use crate::kernel::PerfSampler;
use crate::kernel::doctor::PerfPlan;
use crate::pipeline::{Config, Options, SamplerKind};
use crate::process::Hierarchy;

impl Recording {
    pub(super) fn with_perf(
        plan: &PerfPlan,
        options: Options,
        scope: &Scope,
        finder: Arc<DebugFinder>,
    ) -> Result<Self> {
        let kernel_symbols =
            if plan.access.sees_kernel() { KernelSymbols::running(None) } else { KernelSymbols::default() };
        let hierarchy = Hierarchy::find();
        let mut sampler = PerfSampler::open(&scope.load_options(options), plan.access, hierarchy.clone())?;
        sampler.choose(|marks| scope.mark(marks), scope.command.is_some(), !scope.without_children)?;
        log::warn!("{}", plan.describe(sampler.stack_bytes()));
        let host = LiveHost::new(kernel_symbols, &options, scope.command_user);
        let source = LiveSource {
            counters: sampler.counters(),
            saved_mappings: host.saved_mappings.clone(),
            host: Box::new(host),
            // No record says how long a thread had waited when it ended.
            run_queue_wait_ns: Box::new(|_| None),
            kernel_bytes: sampler.locked_bytes(),
            sampler: Box::new(sampler),
        };
        let config = Config { sampler: SamplerKind::Perf, ..scope.config(options, hierarchy) };
        Self::of_source(source, config, finder)
    }
}
