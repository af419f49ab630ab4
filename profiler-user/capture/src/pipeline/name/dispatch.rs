//! Hiding a runtime's own frames between those of the program that it runs.

use profiler_code::runtimes::RuntimeKind;
use profiler_code::symbols::is_unnamed;
use profiler_profiles::{CodeKind, Location, Profile};

use crate::pipeline::config::Config;
use crate::pipeline::stack::{Frame, NamedFrame};

#[derive(Clone, Copy)]
enum Visibility {
    Hidden,
    /// It may be dispatch, unless it is where the time is spent.
    Unnamed,
    /// As this location, which lacks the dispatch that was inlined into it.
    Shown(u32),
}

/// The profile's first locations are those of `frames`.
pub fn hide<'a>(profile: &mut Profile, config: &Config, frames: impl Fn(u32) -> Option<&'a Frame>) {
    let mut visibilities = vec![None; profile.locations.len()];
    let mut samples = std::mem::take(&mut profile.samples);
    for sample in &mut samples {
        // A runtime that has no frames in a stack keeps its own, or nothing would show what it was doing.
        let runtimes = sample.stack.iter().fold(0, |set, &index| match frames(index) {
            Some(Frame::Runtime { runtime, .. }) => set | runtime.bit(),
            _ => set,
        });
        if runtimes == 0 {
            continue;
        }
        let mut is_at_leaf = true;
        sample.stack.retain_mut(|index| match frames(*index) {
            Some(Frame::Native(site))
                if runtimes & site.runtime().bit() != 0
                    && let Some(runtime) = config.runtime(site.runtime()) =>
            {
                match *visibilities[*index as usize]
                    .get_or_insert_with(|| visibility(profile, *index, runtime))
                {
                    Visibility::Hidden => false,
                    Visibility::Unnamed => is_at_leaf,
                    Visibility::Shown(shown) => {
                        *index = shown;
                        true
                    }
                }
            }
            Some(Frame::Named(frame)) if is_trampoline(frame, runtimes, config) => false,
            other => {
                is_at_leaf &= other.is_some_and(Frame::is_in_kernel);
                true
            }
        });
    }
    profile.samples = samples;
}

/// Whether it is generated code that only makes a call for one of a set of runtimes.
fn is_trampoline(frame: &NamedFrame, runtimes: u16, config: &Config) -> bool {
    let Some(name) = frame.name.as_deref().filter(|_| frame.kind == Some(CodeKind::Jit)) else {
        return false;
    };
    config.runtimes.iter().any(|kind| runtimes & kind.id.bit() != 0 && (kind.is_trampoline)(name))
}

fn visibility(profile: &mut Profile, index: u32, runtime: &RuntimeKind) -> Visibility {
    let location = &profile.locations[index as usize];
    if is_unnamed(profile, location) {
        return Visibility::Unnamed;
    }
    let mut lines = location.lines.clone();
    lines.retain(|line| !(runtime.is_dispatch)(&profile.functions[line.function as usize].name));
    if lines.last() != location.lines.last() {
        return Visibility::Hidden;
    }
    if lines.len() == location.lines.len() {
        return Visibility::Shown(index);
    }
    profile.locations.push(Location { lines, ..*location });
    Visibility::Shown(profile.locations.len() as u32 - 1)
}
