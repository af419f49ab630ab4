//! Consecutive slices of one recording, added up within a bound on memory.

use std::io;
use std::sync::{Arc, Once};

use profiler_capture::record::Stats;
use profiler_code::symbols::is_unnamed;
use profiler_common::unwind::Stop;
use profiler_profiles::{CodeKind, Function, Line, Location, Merger, Profile, Sample};

use super::spill::Spill;
use crate::cli::output::Append;
use crate::cli::shape::{Shaped, Shaper};

/// Keeps a sum well within what a reader takes, however much memory there is.
const MAX_BYTES: u64 = 640 << 20;
/// A sum that has a spill keeps no more sets of labels than this in memory. So many come only from processes and
/// cgroups that come and go, whose samples will not recur, and a service should not grow with those.
const UNSPILLED_LABEL_SETS: usize = 3000;
const TRUNCATED: &str = "[truncated]";

pub struct Sum {
    /// Most windows are one slice, which needs no merging.
    first: Option<Profile>,
    merger: Option<Merger>,
    /// Past this, the time of new stacks is kept as `[truncated]`.
    max_bytes: u64,
    spill: Option<Spill>,
    shaper: Arc<Shaper>,
    stats: Stats,
    /// The ticks whose stacks it has had to drop.
    pub truncated_ticks: u64,
    unmatched: Option<Vec<String>>,
}

impl Sum {
    pub fn new(max_bytes: u64, spill: Option<Spill>, shaper: Arc<Shaper>) -> Self {
        let (first, merger, stats, unmatched) = Default::default();
        Self { first, merger, max_bytes, spill, shaper, stats, truncated_ticks: 0, unmatched }
    }

    pub fn add(&mut self, slice: Shaped) {
        let Shaped { profile, stats, unmatched } = slice;
        self.stats.add(&stats);
        self.unmatched.get_or_insert_with(|| unmatched.clone()).retain(|it| unmatched.contains(it));
        if self.first.is_none() && self.merger.is_none() {
            self.first = Some(profile);
            return;
        }
        for profile in self.first.take().into_iter().chain([profile]) {
            self.merge(profile).unwrap_or_else(|error| log::warn!("a slice is left out: {error:#}"));
        }
    }

    /// The blocklist's patterns that have matched nothing in any slice.
    pub fn unmatched(&self) -> &[String] {
        self.unmatched.as_deref().unwrap_or_default()
    }

    fn merge(&mut self, profile: Profile) -> anyhow::Result<()> {
        let merger = self.merger.get_or_insert_default();
        let max_bytes = self.max_bytes.min(MAX_BYTES);
        let is_too_large = merger.bytes() + profile.bytes() > max_bytes;
        if let Some(spill) = self.spill.as_mut().filter(|spill| spill.has_room())
            && merger.stacks() > 0
            && (is_too_large || merger.label_sets() > UNSPILLED_LABEL_SETS)
        {
            let samples = merger.take_samples()?;
            if let Err(cause) = spill.add(&samples) {
                log::debug!("the output's stacks stay in memory from now on: {cause}");
                merger.add(samples)?;
            }
        }
        if merger.stacks() == 0 || merger.bytes() + profile.bytes() <= max_bytes {
            return merger.add(profile);
        }
        let mut rest = merger.add_known(profile)?;
        if rest.samples.is_empty() {
            return Ok(());
        }
        static WARNING: Once = Once::new();
        WARNING.call_once(|| {
            log::warn!("near the memory limit: new stacks are counted under their process's name alone")
        });
        let newly_truncated = count_as_truncated(&rest, &mut self.stats);
        self.truncated_ticks += newly_truncated;
        rest.metadata.notes.truncated = Some(newly_truncated);
        drop_stacks(&mut rest, &self.shaper.labels);
        merger.add(rest)
    }

    /// The sum so far, in parts.
    pub fn copy(&self, is_stopping: impl Fn() -> bool, append: Append) -> io::Result<()> {
        self.first.iter().try_for_each(&mut *append)?;
        self.merger.iter().try_for_each(|merger| append(&merger.clone().finish()))?;
        self.spill.iter().flat_map(Spill::profiles).try_for_each(|profile| {
            if is_stopping() {
                return Err(io::ErrorKind::Interrupted.into());
            }
            let mut profile = profile?;
            profile.metadata.notes = Default::default();
            append(&profile)
        })
    }

    /// Takes back what it has spilled, for which it may use `more_bytes`.
    pub fn unspill(&mut self, more_bytes: u64) {
        self.max_bytes = self.merger.as_ref().map_or(0, Merger::bytes) + more_bytes;
        for profile in self.spill.take().iter().flat_map(Spill::profiles) {
            let merged = profile.map_err(Into::into).and_then(|profile| self.merge(profile));
            merged.unwrap_or_else(|error| log::warn!("some stacks are left out: {error:#}"));
        }
    }

    pub fn finish(self) -> Shaped {
        let profile = self.merger.map(Merger::finish).or(self.first).unwrap_or_default();
        Shaped { profile, stats: self.stats, unmatched: self.unmatched.unwrap_or_default() }
    }
}

/// Changes the account for samples that lose their stacks. Returns how many ticks had not been truncated before.
fn count_as_truncated(profile: &Profile, stats: &mut Stats) -> u64 {
    let mut moved = 0;
    for sample in &profile.samples {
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

/// Keeps only the labels that have few values: the host, the process's name, and the user's own.
fn drop_stacks(profile: &mut Profile, own_labels: &[(String, String)]) {
    profile.functions = vec![Function::named(TRUNCATED)];
    profile.locations =
        vec![Location { mapping: None, address: 0, lines: vec![Line { function: 0, line: 0 }] }];
    let is_kept = |key: &str| ["comm", "host"].contains(&key) || own_labels.iter().any(|(own, _)| own == key);
    profile.label_sets.iter_mut().for_each(|labels| labels.retain(|label| is_kept(&label.key)));
    profile.samples.iter_mut().for_each(|sample| sample.stack = vec![0]);
    profile.compact();
}

#[cfg(test)]
mod tests {
    use profiler_profiles::examples::{counts, recording};

    use super::*;

    /// Three slices, of which only the first fits.
    fn sum_of_slices(spill: Option<Spill>) -> Sum {
        let slices = [
            recording(&[("a", "main;known", 1)]),
            recording(&[("a", "main;known", 2), ("a", "main;new", 4), ("b", "[truncated];cut", 8)]),
            recording(&[("a", "main;new", 16)]),
        ];
        let mut sum = Sum::new(slices[0].bytes(), spill, Arc::default());
        for (profile, (whole, cut)) in slices.into_iter().zip([(1, 0), (6, 8), (16, 0)]) {
            let mut stats = Stats::default();
            stats.stops = [(Stop::Entry, whole), (Stop::NoRule, cut)].into();
            sum.add(Shaped { profile, stats, unmatched: Vec::new() });
        }
        sum
    }

    fn lines(profile: &Profile) -> Vec<String> {
        counts(profile).iter().map(|(stack, count)| format!("{stack} {count}")).collect()
    }

    #[test]
    fn what_does_not_fit_waits_on_disk_and_comes_back_whole() {
        let mut sum = sum_of_slices(Some(Spill::new(vec!["/none/such".into(), std::env::temp_dir()])));
        sum.unspill(1 << 20);
        let Shaped { profile, stats, .. } = sum.finish();
        assert_eq!(lines(&profile), ["a;main;known 3", "a;main;new 20", "b;[truncated];cut 8"]);
        assert_eq!((stats.truncated(), profile.metadata.notes.merged), (8, Some(3)));
        assert_eq!(profile.metadata.duration_ns, 3 * recording(&[]).metadata.duration_ns);
    }

    #[test]
    fn what_fits_nowhere_is_in_the_account() {
        let Shaped { profile, stats, .. } = sum_of_slices(None).finish();
        assert_eq!(lines(&profile), ["a;[truncated] 20", "a;main;known 3", "b;[truncated] 8"]);
        assert_eq!(
            [Stop::Entry, Stop::ProfileFull, Stop::NoRule].map(|stop| stats.stopped_at(stop)),
            [3, 20, 8]
        );
        assert_eq!(profile.metadata.notes.truncated, Some(20));
    }
}
