//! Hiding an interpreter's own frames between the interpreted ones.

use foldhash::HashMap;
use profiler_code::runtimes::{self, Runtime};
use profiler_code::symbols::is_unnamed;
use profiler_profiles::{Location, Profile};

use super::tally::Place;

#[derive(Clone, Copy)]
enum Verdict {
    Hidden,
    /// It may be dispatch, unless it is where the time is spent.
    Unnamed,
    /// As this location, which lacks the dispatch that was inlined into it.
    Shown(u32),
}

/// The profile's first locations are those of `places`.
pub fn hide<'a>(profile: &mut Profile, places: impl Fn(u32) -> Option<&'a Place>) {
    let mut verdicts = HashMap::default();
    let mut samples = std::mem::take(&mut profile.samples);
    for sample in &mut samples {
        let runtime = sample.stack.iter().find_map(|&index| match places(index)? {
            Place::Interpreted { runtime, .. } => Some(*runtime),
            _ => None,
        });
        let Some(runtime) = runtime else { continue };
        let mut is_at_leaf = true;
        sample.stack.retain_mut(|index| match places(*index) {
            Some(Place::Native(site)) if site.runtime() == runtime as u32 => {
                match *verdicts.entry(*index).or_insert_with(|| judge(profile, *index, runtime)) {
                    Verdict::Hidden => false,
                    Verdict::Unnamed => is_at_leaf,
                    Verdict::Shown(shown) => {
                        *index = shown;
                        true
                    }
                }
            }
            other => {
                is_at_leaf &= matches!(other, Some(Place::Kernel(_)));
                true
            }
        });
    }
    profile.samples = samples;
}

fn judge(profile: &mut Profile, index: u32, runtime: Runtime) -> Verdict {
    let location = &profile.locations[index as usize];
    if is_unnamed(profile, location) {
        return Verdict::Unnamed;
    }
    let mut lines = location.lines.clone();
    lines.retain(|line| !runtimes::is_dispatch(runtime, &profile.functions[line.function as usize].name));
    if lines.last() != location.lines.last() {
        return Verdict::Hidden;
    }
    if lines.len() == location.lines.len() {
        return Verdict::Shown(index);
    }
    profile.locations.push(Location { lines, ..*location });
    Verdict::Shown(profile.locations.len() as u32 - 1)
}
