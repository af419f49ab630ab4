//! From replayed stacks to a profile.

use anyhow::{Result, anyhow};
use profiler_profiles::formats::perf_data::{Event, Facts};
use profiler_profiles::timeline::{Events, Timeline};
use profiler_profiles::{Label, Metadata, Profile, Sample, ValueType};
use profiler_support::clock::SECOND_NS;

use super::tasks::Owner;
use super::{Replay, best_event, locations};

/// In the event's own unit.
pub fn period(event: &Event) -> Option<u64> {
    let period = match event.is_frequency {
        true => SECOND_NS.checked_div(event.period).filter(|_| event.is_clock()),
        false => Some(event.period),
    };
    period.filter(|&period| period as i64 > 0)
}

pub fn timeline(mut replay: Replay, facts: &Facts) -> Result<Timeline> {
    let mut profile = Profile { metadata: metadata(&replay, facts), ..Profile::default() };
    if replay.kernel.has_names == Some(false) {
        log::warn!(
            "kernel frames get no names: this is another kernel, or /proc/kallsyms hides its addresses"
        );
    }
    if replay.of_other_events > 0 {
        log::warn!("{} samples of the file's other events are left out", replay.of_other_events);
    }
    // A file without times has 0 for each.
    let has_times = replay.times_ns.as_ref().is_some_and(|times| times.end > 0);
    let ticks = replay.ticks.take().filter(|_| has_times).map(|log| log.finish());
    ticks.as_ref().and_then(|ticks| ticks.loss()).map_or(Ok(()), |loss| Err(anyhow!(loss)))?;

    let owners: Vec<_> = replay.owners.iter().map(|owner| labels(owner, facts)).collect();
    let skipped = 2 - profile.metadata.sample_types.len();
    for (((owner, stack), sums), index) in replay.stacks.into_iter().zip(0..) {
        let label_set = if ticks.is_some() {
            profile.label_sets.push([&[Timeline::link(index)], &owners[owner as usize][..]].concat());
            index
        } else {
            owner
        };
        let values = sums[skipped..].iter().map(|&sum| sum.try_into().unwrap_or(i64::MAX)).collect();
        profile.samples.push(Sample { stack, label_set, values });
    }
    if ticks.is_none() {
        profile.label_sets = owners;
    }
    locations::add(&mut profile, &replay.places, &mut replay.files, facts)?;
    Ok(Timeline { profile, events: ticks.map_or(Events::Untimed, Events::Ticks) })
}

fn metadata(replay: &Replay, facts: &Facts) -> Metadata {
    let event = &facts.events[replay.event.unwrap_or_else(|| best_event(facts))];
    let kind = |name: &str, unit: &str| ValueType { name: name.into(), unit: unit.into() };
    let weight = match event.name().split_once('/').filter(|_| facts.is_ours) {
        _ if event.is_clock() => kind("cpu", "nanoseconds"),
        Some((name, unit)) => kind(name, unit),
        None => kind(event.name(), "count"),
    };
    let times_ns = replay.times_ns.clone().unwrap_or_default();
    let mut metadata = Metadata {
        sample_types: vec![kind("samples", "count"), weight.clone()],
        period_type: period(event).map(|_| weight),
        period: period(event).unwrap_or(0) as i64,
        start_ns: facts.wall_offset_ns.map_or(0, |offset| offset.saturating_add_unsigned(times_ns.start)),
        duration_ns: (times_ns.end - times_ns.start).try_into().unwrap_or(0),
        ..Metadata::default()
    };
    metadata.sample_types.dedup();
    metadata.notes.hosts.extend(facts.host.clone());
    metadata.notes.kernels.extend(facts.kernel_release.clone());
    if event.is_frequency {
        metadata.notes.rates.push(profiler_profiles::Rate::from_hertz(event.period as f64));
    }
    metadata.notes.lost = Some(replay.lost[0].max(replay.lost[1]));
    metadata
}

fn labels(owner: &Owner, facts: &Facts) -> Vec<Label> {
    let [pid, tid] = [owner.pid, owner.tid].map(|id| (id as i32 > 0).then(|| id.to_string()));
    let labels = [
        ("comm", owner.comm.as_deref()),
        ("exe", owner.exe.as_deref()),
        ("host", facts.host.as_deref()),
        ("pid", pid.as_deref()),
        ("thread", owner.thread.as_deref()),
        ("tid", tid.as_deref()),
    ];
    labels.into_iter().filter_map(|(key, value)| Some(Label::text(key, value?))).collect()
}
