//! What a recording tells its user in words.

mod figures;
mod memory;
mod quality;
mod unread;
mod waits;

use std::time::Duration;

use anyhow::{Result, ensure};
pub use figures::{count, seconds};
use figures::{percent, shortened};
use profiler_capture::record::{Recording, SamplerKind, Scope, Stats};
use profiler_profiles::formats::is_refusal;
use profiler_profiles::{CodeKind, Profile};

use super::output::Written;
use super::processor::Processor;
use super::terminal::{self, say};

const PROGRAMS: usize = 5;
const FUNCTIONS: usize = 10;

/// Scripts wait for a line that starts with `Profiling`.
pub fn announce(processor: &Processor, recording: &Recording, duration: Option<Duration>) {
    let until = match duration {
        Some(duration) => format!("for {}", seconds(duration)),
        None if processor.scope.command.is_some() => "until it ends".into(),
        None => "until Ctrl-C".into(),
    };
    let cpus = if recording.cpus() == 1 { "1 CPU".into() } else { format!("{} CPUs", recording.cpus()) };
    let rate = match recording.event() {
        Some(event) => format!("by {}", event.name),
        None => format!("at {} Hz", recording.frequency()),
    };
    say(format!("Profiling {} {rate} on {cpus}, {until}.", processor.shown_scope()));
}

pub fn report(profile: &Profile, stats: &Stats, scope: &Scope) -> Vec<String> {
    let (samples, wall) = (count(stats.recorded), seconds(stats.duration));
    let used = match stats.event {
        Some(event) => format!("{} {}", count(stats.events), event.name),
        None => format!("{:.2} of {} cores used", stats.cores(), stats.cpus),
    };
    let mut lines = vec![String::new(), format!("{samples} samples in {wall} of wall time: {used}.")];
    lines.extend(why_quiet(stats, scope));
    lines.extend(most_throttled(profile));
    let width = terminal::columns(std::io::stderr()).unwrap_or(200);
    lines.extend(stats.memory.iter().flat_map(memory::overview));
    if let Some(waits) = &stats.waits {
        let mut shown = profile.clone();
        let idle = shown.set_idle_threads_aside();
        lines.extend(waits::overview(&shown, stats, waits, idle));
        lines.extend(waits::longest(&shown, width));
        if shown.select_sample_type("cpu").is_ok() {
            lines.extend(busiest(&shown, stats, width));
        }
    } else if stats.memory.is_none() {
        lines.extend(busiest(profile, stats, width));
    }
    if stats.memory.is_some() {
        lines.extend(memory::largest(profile, width));
    }
    lines.push(String::new());
    lines.extend(quality::report(stats));
    lines.extend(unread::report(profile));
    lines.extend(stats.waits.iter().flat_map(|waits| waits::quality(stats, waits)));
    lines.extend(stats.memory.iter().flat_map(|memory| memory::quality(stats, memory)));
    lines
}

/// Where the CPU time went, or the events in its place.
fn busiest(profile: &Profile, stats: &Stats, width: usize) -> Vec<String> {
    let mut lines = Vec::new();
    if profile.samples.is_empty() {
        return lines;
    }
    let of_total =
        |value: i64| percent(value as u64, if stats.event.is_some() { stats.events } else { stats.cpu_ns });
    let busiest = [("programs", "comm", 1), ("containers", "container_name", 2)];
    for (title, label, at_least) in busiest {
        let totals = profile.totals_by_label(label);
        if totals.len() >= at_least {
            lines.extend([String::new(), format!("Busiest {title}")]);
            let totals = totals.into_iter().take(PROGRAMS);
            lines.extend(totals.map(|(name, value)| format!("  {:>6}  {name}", of_total(value))));
        }
    }
    lines.extend([String::new(), "Hottest functions".into(), "    self   total".into()]);
    for function in profile.hottest_functions(FUNCTIONS).iter().filter(|it| it.self_value > 0) {
        let is_offset = function.name.starts_with(&function.binary) && function.name.contains("+0x");
        let is_kernel = function.kind == Some(CodeKind::Kernel);
        let origin = match function.binary.as_str() {
            binary if is_kernel && binary.starts_with("[kernel") => "  [kernel]".into(),
            binary if is_offset || binary.is_empty() => String::new(),
            binary if binary.starts_with('[') => format!("  {binary}"),
            binary => format!("  ({binary})"),
        };
        let room = width.saturating_sub(19 + origin.chars().count()).max(30);
        let (own, total) = (of_total(function.self_value), of_total(function.total_value));
        lines.push(format!("  {own:>6}  {total:>6}  {}{origin}", shortened(&function.name, room)));
    }
    lines
}

fn most_throttled(profile: &Profile) -> Option<String> {
    let worst = profile.metadata.notes.cgroups.iter().max_by_key(|load| load.throttled_ns)?;
    let time = seconds(Duration::from_nanos(worst.throttled_ns));
    (worst.throttled_ns > 0).then(|| format!("Its CPU limit held back cgroup {} for {time}.", worst.path))
}

/// So that an empty graph is no riddle.
pub fn why_quiet(stats: &Stats, scope: &Scope) -> Option<String> {
    if let Some(event) = stats.event {
        return (stats.recorded == 0).then(|| format!("No {} were sampled in this scope.", event.name));
    }
    if stats.memory.is_some() || stats.waits.is_some_and(|waits| waits.off_cpu_ns > 0) {
        return None;
    }
    if stats.sampler == SamplerKind::Perf && !scope.is_everything() {
        return why_quiet_with_perf(stats);
    }
    let Some(wait_ns) = stats.run_queue_wait_ns else {
        let (idle, elsewhere) = (stats.kernel.idle, stats.kernel.out_of_scope);
        let share = percent(elsewhere, stats.kernel.ticks);
        return (stats.cores() < 0.1).then(|| match elsewhere > idle {
            true => format!("{share} of the ticks were in processes outside this PID namespace."),
            false if stats.blocked > idle => "The blocklist left out most of the samples.".into(),
            false => {
                "The CPUs were mostly idle: whatever is slow is waiting, not computing. --wall shows where."
                    .into()
            }
        });
    };
    if stats.recorded == 0 && stats.blocked > 0 {
        return Some("The blocklist left out every sample.".into());
    }
    let hertz = stats.frequency;
    if stats.recorded == 0 && stats.duration.as_secs_f64() * f64::from(hertz) < 3.0 {
        return Some(format!("The run was too short for {hertz} Hz: raise --freq, or repeat the work."));
    }
    let (running, waiting) = (Duration::from_nanos(stats.cpu_ns), Duration::from_nanos(wait_ns));
    let cause = if waiting > running && waiting > stats.duration / 4 {
        "It needs more CPU than it gets: other work or a CPU limit is in its way. --wall shows where."
    } else if stats.cores() >= 0.5 {
        return None;
    } else if stats.recorded == 0 && !scope.comms.is_empty() {
        "Either no process had that name, or it slept."
    } else {
        "For the rest it slept (on I/O, a lock or a timer), which a CPU profile does not show. --wall does."
    };
    let (running, waiting) = (seconds(running), seconds(waiting));
    Some(format!(
        "The target was mostly waiting: it ran for {running}, with a run-queue wait of {waiting}. {cause}"
    ))
}

/// This sampler does not know why a thread was off the CPU.
fn why_quiet_with_perf(stats: &Stats) -> Option<String> {
    let (sampled_ns, unsampled_ns) = (stats.cpu_ns, stats.kernel.unsampled_ns);
    if unsampled_ns > sampled_ns / 20 {
        let (time, share) =
            (seconds(Duration::from_nanos(unsampled_ns)), percent(unsampled_ns, sampled_ns + unsampled_ns));
        return Some(format!(
            "Another {time}, {share} of the target's CPU time, has no samples: it was in the kernel, or in threads that \
             ran for less than a period. With sudo, that is sampled too."
        ));
    }
    let running = seconds(Duration::from_nanos(sampled_ns));
    (stats.cores() < 0.5 && stats.blocked == 0).then(|| {
        format!("The target ran for only {running}. For the rest it slept or waited for a CPU, which a CPU profile does not show.")
    })
}

pub fn warn_of_unmatched(patterns: &[String]) {
    patterns.iter().for_each(|pattern| log::warn!("blocklist pattern '{pattern}' matched nothing"));
}

/// Fails if an output is not where it was asked for.
pub fn report_written(written: &[Written]) -> Result<()> {
    let (mut saved, mut failures) = (Vec::new(), 0);
    for output in written {
        match output {
            Written::Saved(path) => saved.push(path.display().to_string()),
            Written::Stdout => {}
            Written::Failed { path, cause, rescued: None } if is_refusal(cause) => {
                failures += 1;
                say(format!("Could not write {}: {cause}", path.display()));
            }
            Written::Failed { path, cause, rescued } => {
                failures += 1;
                let outcome = rescued.as_ref().map_or("nor could it be saved elsewhere".into(), |rescued| {
                    format!("saved as {} instead", rescued.display())
                });
                say(format!("Could not write {}: {cause}; {outcome}", path.display()));
            }
        }
    }
    if !saved.is_empty() {
        say(format!("Wrote {}", saved.join(", ")));
    }
    ensure!(failures == 0, "{failures} of {} outputs could not be written as asked", written.len());
    Ok(())
}
