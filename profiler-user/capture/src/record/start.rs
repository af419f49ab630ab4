//! Starting a recording with the sampler that this kernel and these privileges allow.

use std::sync::Arc;

use profiler_code::binary::DebugFinder;

use super::recording::Recording;
use super::scope::Scope;
use crate::kernel::doctor::{Facts, Finding, Plan, Request, Verdict, explain, explain_perf};
use crate::pipeline::Options;

impl Recording {
    /// Returns once every CPU is sampling, and warns of whatever limits the profile. The options and the scope
    /// complete the request. If the scope has a command, the calling thread must start it.
    pub fn start(
        facts: &Facts,
        request: Request,
        options: Options,
        scope: &Scope,
        finder: Arc<DebugFinder>,
    ) -> Result<Self, Finding> {
        let request = Request { needs_bpf: options.needs_bpf(), open_scope: scope.if_open(), ..request };
        let mut limits = request.findings(facts);
        limits.retain(|finding| finding.verdict == Verdict::Limited);
        let plan = match request.plan(facts)? {
            Plan::Perf(plan) => plan,
            Plan::Bpf => match Self::with_bpf(options, scope, finder.clone()) {
                Ok(recording) => {
                    limits.iter().for_each(|finding| log::warn!("{finding}"));
                    return Ok(recording);
                }
                Err(error) => request.without_bpf(facts, Some(explain(facts, &error)))?,
            },
        };
        let recording =
            Self::with_perf(&plan, options, scope, finder).map_err(|it| explain_perf(facts, &it))?;
        limits.iter().filter(|it| plan.is_affected_by(it)).for_each(|finding| log::warn!("{finding}"));
        Ok(recording)
    }
}
