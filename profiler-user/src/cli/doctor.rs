//! `profiler doctor`, and the same checks before a recording.

use std::io::Write;

use anyhow::{Result, anyhow};
use profiler_capture::kernel::doctor::{self, Facts, Finding, Topic, Verdict};
use profiler_profiles::printable;

use super::args::DoctorArguments;
use super::exit::FAILED;

pub fn run(arguments: &DoctorArguments) -> u8 {
    let facts = Facts::gather();
    let mut findings = examine(&facts, arguments);
    if worst(&findings) < Verdict::Broken {
        super::privileges::raise_file_limit();
        findings.push(doctor::try_loading(&facts, arguments.freq));
        findings.push(doctor::try_naming());
    }
    let mut report = String::new();
    for Finding { topic, verdict, text, fix, .. } in &findings {
        let mark = ["ok", "warn", "FAIL"][*verdict as usize];
        report += &format!("{mark:5} {:16} {}\n", topic.name(), printable(text));
        if !fix.is_empty() {
            report += &format!("{:22} fix: {}\n", "", printable(fix));
        }
    }
    let conclusions = [
        "Ready to profile.",
        "Ready to profile, with fewer names.",
        "Profiling will not work until this is fixed.",
    ];
    writeln!(std::io::stdout(), "{report}\n{}", conclusions[worst(&findings) as usize]).ok();
    if worst(&findings) == Verdict::Broken { FAILED } else { 0 }
}

/// Fails with the first thing that is broken, and warns of what limits the profile.
pub fn check(facts: &Facts, arguments: &DoctorArguments) -> Result<()> {
    let findings = examine(facts, arguments);
    if let Some(broken) = findings.iter().find(|finding| finding.verdict == Verdict::Broken) {
        return Err(failure(broken));
    }
    for finding in findings.iter().filter(|finding| finding.verdict == Verdict::Limited) {
        log::warn!("{}. Fix: {}", finding.text, finding.fix);
    }
    Ok(())
}

pub fn failure(finding: &Finding) -> anyhow::Error {
    anyhow!("{}. Fix: {}", finding.text, finding.fix)
}

fn examine(facts: &Facts, arguments: &DoctorArguments) -> Vec<Finding> {
    let mut findings = doctor::examine(facts, arguments.freq);
    if arguments.skip_kernel_check {
        for finding in findings.iter_mut().filter(|finding| finding.topic == Topic::Kernel) {
            *finding = Topic::Kernel.fine(format!("Linux {}, not checked", facts.release));
        }
    }
    findings
}

fn worst(findings: &[Finding]) -> Verdict {
    findings.iter().map(|finding| finding.verdict).max().unwrap_or(Verdict::Fine)
}
