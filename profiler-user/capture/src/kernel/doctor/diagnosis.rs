//! All that `doctor` finds: the checks, a trial of the sampler that a recording would use, and one of naming.

use super::choice::{PerfPlan, Plan, Request, SamplerChoice};
use super::facts::Facts;
use super::finding::{Finding, Topic, Verdict};
use super::loading::try_loading;
use super::naming::try_naming;
use super::refusals::{ANY_PROCESS_FIX, explain_perf};
use crate::kernel::{Access, LoadOptions, PerfSampler};
use crate::pipeline::Options;
use crate::process::Hierarchy;

/// Samples nothing. The finding about the sampler is broken if no recording can be made.
pub fn diagnose(facts: &Facts, request: &Request) -> Vec<Finding> {
    let mut findings = request.findings(facts);
    let mut plan = request.plan(facts);
    if let Ok(Plan::Bpf) = plan {
        let loading = try_loading(facts, request.frequency);
        if loading.verdict == Verdict::Broken {
            plan = request.without_bpf(facts, Some(loading.clone())).map(Plan::Perf);
        }
        findings.push(loading);
    }
    let sampler = match plan {
        Ok(Plan::Bpf) => Topic::Sampler.fine("BPF, for any process"),
        Ok(Plan::Perf(plan)) => {
            let explains_choice =
                |it: &Finding| it.concerns_only_bpf && request.sampler == SamplerChoice::Auto;
            findings.retain(|finding| plan.is_affected_by(finding) || explains_choice(finding));
            // A fault of our own programs stays a failure, so that it gets reported.
            for finding in findings.iter_mut().filter(|it| it.concerns_only_bpf && !it.is_our_fault()) {
                finding.verdict = finding.verdict.min(Verdict::Limited);
            }
            try_perf(facts, &plan, request.frequency)
        }
        Err(refusal) if findings.contains(&refusal) => {
            Topic::Sampler.broken("none, because of the above", "")
        }
        Err(refusal) => Finding { topic: Topic::Sampler, ..refusal },
    };
    let can_sample = sampler.verdict != Verdict::Broken;
    findings.push(sampler);
    findings.extend(can_sample.then(try_naming));
    findings
}

fn try_perf(facts: &Facts, plan: &PerfPlan, frequency: u32) -> Finding {
    let options = Options::at(frequency);
    let wanted =
        LoadOptions { options, filters_pids: false, comm_patterns: Vec::new(), chooses_cgroups: false };
    let text = match PerfSampler::open(&wanted, plan.access, Hierarchy::default()) {
        Ok(sampler) => plan.describe(sampler.stack_bytes()),
        Err(error) => return explain_perf(facts, &error),
    };
    if plan.access == Access::AllProcesses {
        return Topic::Sampler.limited(text, "");
    }
    Topic::Sampler
        .limited(format!("{text}. It can profile only a command or your own processes"), ANY_PROCESS_FIX)
}
