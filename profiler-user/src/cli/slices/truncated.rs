//! What becomes of the account when samples lose their stacks for lack of memory.

use profiler_capture::record::Stats;
use profiler_code::symbols::is_unnamed;
use profiler_common::unwind::Stop;
use profiler_profiles::{CodeKind, Profile, Sample, TRUNCATED};

/// Returns how many ticks had not been truncated before.
pub fn count_as_truncated(profile: &Profile, stats: &mut Stats) -> u64 {
    let mut moved = 0;
    for sample in &profile.samples {
        if profile.wait_kind(sample).is_some() {
            if let Some(waits) = stats.waits.as_mut().filter(|_| !is_truncated(profile, sample)) {
                waits.truncated_ns +=
                    (sample.value(profile.metadata.default_column()) as u64).min(waits.whole_ns());
            }
            continue;
        }
        let ticks = sample.value(profile.metadata.count_column()) as u64;
        let mut locations = sample.stack.iter().map(|&index| &profile.locations[index as usize]);
        let kind = |location| profile.mapping_of(location).map(|mapping| mapping.kind);
        if locations.clone().next().is_some_and(|leaf| leaf.mapping.is_some() && is_unnamed(profile, leaf)) {
            stats.unnamed = stats.unnamed.saturating_sub(ticks);
        }
        if locations.any(|location| kind(location) == Some(CodeKind::Runtime)) {
            stats.interpreted = stats.interpreted.saturating_sub(ticks);
        }
        let mut left = if is_truncated(profile, sample) { 0 } else { ticks };
        // A blocklist may have removed the frames that tell which it was.
        let root = sample.stack.last().map(|&root| &profile.locations[root as usize]);
        let stops = match root.and_then(kind) {
            Some(CodeKind::Kernel) => [Stop::KernelThread, Stop::NoUserMemory, Stop::Entry],
            _ => [Stop::Entry, Stop::KernelThread, Stop::NoUserMemory],
        };
        for stop in stops {
            let Some(counted) = stats.stops.get_mut(&stop) else { continue };
            let taken = left.min(*counted);
            (*counted, left, moved) = (*counted - taken, left - taken, moved + taken);
        }
    }
    *stats.stops.entry(Stop::ProfileFull).or_default() += moved;
    moved
}

fn is_truncated(profile: &Profile, sample: &Sample) -> bool {
    let root = sample.stack.last().and_then(|&root| profile.locations[root as usize].lines.last());
    root.is_some_and(|line| profile.functions[line.function as usize].name == TRUNCATED)
}

#[cfg(test)]
mod tests {
    use profiler_profiles::examples::recording;

    use super::*;

    #[test]
    fn a_stack_that_was_truncated_already_keeps_its_reason() {
        let mut stats = Stats::default();
        stats.stops = [(Stop::Entry, 23), (Stop::NoRule, 8)].into();
        let samples = recording(&[("a", "main;new", 20), ("b", "[truncated];cut", 8)]);
        assert_eq!(count_as_truncated(&samples, &mut stats), 20);
        assert_eq!(
            [Stop::Entry, Stop::ProfileFull, Stop::NoRule].map(|stop| stats.stopped_at(stop)),
            [3, 20, 8]
        );
    }
}
