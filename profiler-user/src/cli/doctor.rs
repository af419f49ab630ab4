//! `profiler doctor`, and the same checks before a recording.

use std::io::Write;

use anyhow::{Error, Result, anyhow};
use profiler_capture::kernel::doctor::{Facts, Finding, Request, SamplerChoice, Topic, Verdict, diagnose};
use profiler_profiles::printable;

use super::args::DoctorArguments;
use super::exit::FAILED;

pub fn run(arguments: &DoctorArguments) -> Result<u8> {
    super::privileges::raise_file_limit();
    let findings = diagnose(&Facts::gather(), &request(arguments)?);
    let mut report = String::new();
    for Finding { topic, verdict, text, fix, .. } in &findings {
        let mark = ["ok", "warn", "FAIL"][*verdict as usize];
        report += &format!("{mark:5} {:16} {}\n", topic.name(), printable(text));
        if !fix.is_empty() {
            report += &format!("{:22} fix: {}\n", "", printable(fix));
        }
    }
    let worst = findings.iter().map(|finding| finding.verdict).max().unwrap_or(Verdict::Fine);
    let is_fatal = |it: &Finding| it.verdict == Verdict::Broken && it.topic != Topic::Loading;
    let conclusion = match worst {
        Verdict::Fine => "Ready to profile.",
        Verdict::Limited => "Ready to profile, within the limits above.",
        Verdict::Broken if findings.iter().any(is_fatal) => "Profiling will not work until this is fixed.",
        Verdict::Broken => "Profiling will use perf events alone until this is fixed.",
    };
    writeln!(std::io::stdout(), "{report}\n{conclusion}").ok();
    Ok(if worst == Verdict::Broken { FAILED } else { 0 })
}

pub fn request(arguments: &DoctorArguments) -> Result<Request> {
    Ok(Request {
        sampler: arguments.sampler.map_or_else(SamplerChoice::from_environment, Ok).map_err(Error::msg)?,
        frequency: arguments.freq,
        skips_kernel_check: arguments.skip_kernel_check,
        ..Request::default()
    })
}

pub fn failure(finding: Finding) -> Error {
    anyhow!("{finding}")
}
