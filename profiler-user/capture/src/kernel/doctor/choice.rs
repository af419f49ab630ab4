//! Choosing between the two samplers, or refusing with what would work.

use std::io;
use std::str::FromStr;

use super::checks::examine;
use super::facts::Facts;
use super::finding::{Finding, Topic, Verdict};
use super::refusals::{ANY_PROCESS_FIX, perf_is_denied};
use crate::kernel::Access;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum SamplerChoice {
    #[default]
    Auto,
    Bpf,
    Perf,
}

impl SamplerChoice {
    /// For those who take no flags of a recording: the library and `doctor`.
    pub fn from_environment() -> Result<Self, String> {
        match std::env::var_os("PROFILER_SAMPLER").filter(|value| !value.is_empty()) {
            Some(value) => {
                value.to_string_lossy().trim().parse().map_err(|it| format!("PROFILER_SAMPLER: {it}"))
            }
            None => Ok(Self::Auto),
        }
    }
}

impl FromStr for SamplerChoice {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match text {
            "auto" => Ok(Self::Auto),
            "bpf" => Ok(Self::Bpf),
            "perf" => Ok(Self::Perf),
            _ => Err("expected auto, bpf or perf".into()),
        }
    }
}

/// What a recording asks of the kernel.
#[derive(Clone, Debug, Default)]
pub struct Request {
    pub sampler: SamplerChoice,
    pub frequency: u32,
    pub skips_kernel_check: bool,
    /// Something to record that only BPF can, in words.
    pub needs_bpf: Option<&'static str>,
    /// The scope in words, if it can hold processes that are not known at the start.
    pub open_scope: Option<String>,
}

#[derive(Debug)]
pub enum Plan {
    Bpf,
    Perf(PerfPlan),
}

#[derive(Debug)]
pub struct PerfPlan {
    pub access: Access,
    /// Why BPF cannot be used. `None` if perf was asked for.
    pub obstacle: Option<Finding>,
}

impl Request {
    pub fn findings(&self, facts: &Facts) -> Vec<Finding> {
        let mut findings = examine(facts, self.frequency);
        for finding in &mut findings {
            if self.skips_kernel_check && finding.topic == Topic::Kernel {
                *finding = Topic::Kernel.fine(format!("Linux {}, not checked", facts.release));
            }
        }
        findings
    }

    /// Loads nothing. If BPF then fails to load, [`Self::without_bpf`] decides again.
    pub fn plan(&self, facts: &Facts) -> Result<Plan, Finding> {
        let mut broken = self.findings(facts);
        broken.retain(|finding| finding.verdict == Verdict::Broken);
        if let Some(for_both) = broken.iter().find(|finding| !finding.concerns_only_bpf) {
            return Err(for_both.clone());
        }
        match broken.into_iter().next() {
            _ if self.sampler == SamplerChoice::Perf => self.without_bpf(facts, None).map(Plan::Perf),
            None => Ok(Plan::Bpf),
            obstacle => self.without_bpf(facts, obstacle).map(Plan::Perf),
        }
    }

    pub fn without_bpf(&self, facts: &Facts, obstacle: Option<Finding>) -> Result<PerfPlan, Finding> {
        self.plan_perf(facts, obstacle, Access::probe)
    }

    pub(super) fn plan_perf(
        &self,
        facts: &Facts,
        obstacle: Option<Finding>,
        probe: impl FnOnce() -> io::Result<Access>,
    ) -> Result<PerfPlan, Finding> {
        match (&obstacle, self.needs_bpf) {
            (Some(obstacle), _) if self.sampler == SamplerChoice::Bpf => return Err(obstacle.clone()),
            (Some(obstacle), Some(what)) => {
                let text = format!("{what} needs BPF, which cannot be used: {}", obstacle.text);
                return Err(Finding { text, ..obstacle.clone() });
            }
            (None, Some(what)) => {
                let text = format!("{what} needs BPF, but the sampler is set to perf");
                return Err(Topic::Sampler.broken(text, "set --sampler or PROFILER_SAMPLER to auto"));
            }
            (_, None) => {}
        }
        let refusal = match (probe(), &self.open_scope) {
            (Err(error), _) => perf_is_denied(facts, &error),
            (Ok(Access::OwnProcesses | Access::OwnUserCode), Some(scope)) => Topic::Sampler.broken(
                format!("may not profile {scope}, since perf events may watch only your own processes"),
                format!(
                    "profile a command with `-- COMMAND` or your own process with --pid, or {ANY_PROCESS_FIX}"
                ),
            ),
            (Ok(access), _) => return Ok(PerfPlan { access, obstacle }),
        };
        let Some(obstacle) = obstacle else { return Err(refusal) };
        let text = format!("{}, and BPF cannot be used: {}", refusal.text, obstacle.text);
        // The library tells its caller which privileges are missing.
        let topic = if obstacle.topic == Topic::Privileges { obstacle.topic } else { refusal.topic };
        Err(Finding { text, topic, ..refusal })
    }
}

impl PerfPlan {
    /// Whether a finding has any bearing on this sampler.
    pub fn is_affected_by(&self, finding: &Finding) -> bool {
        match finding.topic {
            Topic::Processes => self.access == Access::AllProcesses,
            Topic::KernelNames => self.access.sees_kernel(),
            _ => !finding.concerns_only_bpf,
        }
    }

    /// One line that says why this sampler is used, and what the profile lacks as a result.
    pub fn describe(&self, stack_bytes: usize) -> String {
        let why = match &self.obstacle {
            Some(obstacle) if obstacle.is_our_fault() => {
                format!("since BPF cannot be used ({}; {})", obstacle.text, obstacle.fix)
            }
            Some(obstacle) => format!("since BPF cannot be used ({})", obstacle.text),
            None => "as asked".into(),
        };
        let kernel = if self.access.sees_kernel() { "" } else { "time in the kernel, " };
        format!(
            "sampling with perf events alone, {why}. The profile will lack {kernel}the frames of interpreters such \
             as Python, and some callers of stacks larger than {} KiB",
            stack_bytes >> 10
        )
    }
}
