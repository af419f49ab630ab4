//! Sums profiles, one at a time.

use std::collections::BTreeMap;
use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, Hash};

use anyhow::{Result, bail};
use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::{Builder, CgroupLoad, Mapping, Metadata, Profile};

const MAX_COMMENTS: usize = 1000;
const MAX_CGROUPS: usize = 10_000;
const PAGE_BYTES: u64 = 4096;
/// The note that says how many profiles were summed.
const MERGED: &str = "merged";

/// Stands for a row's content. Comparing the rows themselves takes three cache misses for each.
type Print = u128;

#[derive(Clone, Debug, Default)]
struct Prints([foldhash::quality::RandomState; 2]);

impl Prints {
    fn of(&self, content: impl Hash) -> Print {
        Print::from(self.0[0].hash_one(&content)) << 64 | Print::from(self.0[1].hash_one(&content))
    }
}

/// Its memory grows with the distinct stacks, not with the number of profiles.
#[derive(Clone, Debug, Default)]
pub struct Merger {
    builder: Builder,
    /// Without the comments.
    metadata: Option<Metadata>,
    /// The index and start of the first mapping of each binary, by its name, offset and pages.
    mappings: HashMap<(String, u64, u64), (u32, u64)>,
    prints: Prints,
    known_locations: HashMap<Print, u32>,
    known_samples: HashMap<Print, usize>,
    comments: IndexSet<String, RandomState>,
    rates: IndexSet<String, RandomState>,
    counts: BTreeMap<String, u64>,
    cgroups: BTreeMap<String, CgroupLoad>,
}

impl Merger {
    /// Each sample keeps its own time, so rates may differ. Unlike sample types are refused, and change nothing.
    pub fn add(&mut self, mut profile: Profile) -> Result<()> {
        profile.weigh_by_time();
        self.add_samples(profile, true).map(drop)
    }

    /// Like [`Self::add`], but returns the samples that the sum has no stack for, as a profile that adds no time
    /// and no notes.
    pub fn add_known(&mut self, mut profile: Profile) -> Result<Profile> {
        profile.weigh_by_time();
        let mut is_left = self.add_samples(profile.clone(), false)?.into_iter();
        profile.samples.retain(|_| is_left.next() == Some(true));
        profile.compact();
        Ok(without_time(profile))
    }

    /// Empties the sum of its samples and its notes on cgroups. Adding the result undoes that.
    pub fn take_samples(&mut self) -> Result<Profile> {
        let cgroups = std::mem::take(&mut self.cgroups);
        let sum = std::mem::take(self).finish();
        self.add(Profile { metadata: sum.metadata.clone(), ..Profile::default() })?;
        let mut samples = without_time(sum);
        cgroups.values().for_each(|load| samples.metadata.add_cgroup_load(load));
        Ok(samples)
    }

    /// Returns for each sample whether it was left out.
    fn add_samples(&mut self, mut profile: Profile, takes_new_stacks: bool) -> Result<Vec<bool>> {
        self.add_metadata(profile.metadata)?;
        let mappings: Vec<_> = profile.mappings.into_iter().map(|mapping| self.mapping(mapping)).collect();
        let Self { builder, prints, known_locations, known_samples, .. } = self;
        let label_prints: Vec<_> = profile.label_sets.iter().map(|row| prints.of(row)).collect();
        let mut label_sets = vec![None; label_prints.len()];
        let function_prints: Vec<_> = profile.functions.iter().map(|row| prints.of(row)).collect();
        let mut parts = Vec::new();
        let location_prints = profile.locations.iter_mut().map(|location| {
            if let Some((index, shift)) = location.mapping.map(|index| mappings[index as usize]) {
                location.mapping = Some(index);
                // 0 means that there is no address.
                location.address =
                    location.address.wrapping_add(if location.address == 0 { 0 } else { shift });
            }
            parts.clear();
            parts.extend(
                location
                    .lines
                    .iter()
                    .flat_map(|line| [function_prints[line.function as usize], line.line as Print]),
            );
            prints.of((location.mapping, location.address, &parts))
        });
        let location_prints: Vec<_> = location_prints.collect();
        let mut intern_location = |builder: &mut Builder, index: usize| {
            *known_locations.entry(location_prints[index]).or_insert_with(|| {
                let mut location = profile.locations[index].clone();
                for line in &mut location.lines {
                    line.function = builder.function(profile.functions[line.function as usize].clone());
                }
                builder.location(location)
            })
        };
        let mut left_out = vec![false; profile.samples.len()];
        for (sample, is_left_out) in profile.samples.iter().zip(&mut left_out) {
            let labels = sample.label_set as usize;
            parts.clear();
            parts.extend(sample.stack.iter().map(|&location| location_prints[location as usize]));
            match known_samples.entry(prints.of((label_prints[labels], &parts))) {
                Entry::Occupied(known) => builder.add_to(*known.get(), &sample.values)?,
                Entry::Vacant(_) if !takes_new_stacks => *is_left_out = true,
                Entry::Vacant(new) => {
                    let label_set = *label_sets[labels].get_or_insert_with(|| {
                        builder.label_set(std::mem::take(&mut profile.label_sets[labels]))
                    });
                    let stack = sample.stack.iter().map(|&index| intern_location(builder, index as usize));
                    let mut stack = stack.collect();
                    new.insert(builder.add(&mut stack, label_set, &sample.values)?);
                }
            }
        }
        builder.check(0).map(|()| left_out)
    }

    /// The distinct stacks so far.
    pub fn stacks(&self) -> usize {
        self.builder.stacks()
    }

    pub fn label_sets(&self) -> usize {
        self.builder.label_sets()
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> u64 {
        self.builder.bytes()
    }

    /// Its index, and how far its addresses move: one binary lies elsewhere in each process.
    fn mapping(&mut self, mapping: Mapping) -> (u32, u64) {
        let pages = mapping.limit.saturating_sub(mapping.start).div_ceil(PAGE_BYTES);
        // The name is part of it, since `lib:` patterns and `--by binary` go by names.
        let name = if mapping.build_id.is_empty() { &mapping.path } else { mapping.file_name() };
        let (key, start) =
            ((format!("{}/{name}", mapping.build_id), mapping.file_offset, pages), mapping.start);
        let (index, first) =
            *self.mappings.entry(key).or_insert_with(|| (self.builder.mapping(mapping), start));
        (index, first.wrapping_sub(start))
    }

    fn add_metadata(&mut self, mut next: Metadata) -> Result<()> {
        if let Some(sum) = &self.metadata {
            sum.check_alike(&next)?;
        }
        self.add_notes(&next);
        next.comments.clear();
        let Some(sum) = &mut self.metadata else {
            self.metadata = Some(next);
            return Ok(());
        };
        if next.period > 0 && (sum.period <= 0 || next.period < sum.period) {
            (sum.period_type, sum.period) = (next.period_type, next.period);
        }
        sum.start_ns =
            [sum.start_ns, next.start_ns].into_iter().filter(|&start| start != 0).min().unwrap_or(0);
        sum.duration_ns = sum.duration_ns.saturating_add(next.duration_ns);
        Ok(())
    }

    fn add_notes(&mut self, next: &Metadata) {
        let mut rates: Vec<_> = next.notes("rate").map(str::to_owned).collect();
        rates.extend(next.rate().filter(|_| rates.is_empty()));
        self.rates.extend(rates.into_iter().take(MAX_COMMENTS.saturating_sub(self.rates.len())));
        if next.noted_count(MERGED).is_none() {
            self.add_count(MERGED, 1);
        }
        for comment in &next.comments {
            let (key, value) = comment.split_once(": ").unwrap_or_default();
            if let Some(count) = value.parse().ok().filter(|_| is_summed(key)) {
                self.add_count(key, count);
            } else if key != "rate" && !comment.starts_with("cgroup: {") && self.comments.len() < MAX_COMMENTS
            {
                self.comments.insert(comment.clone());
            }
        }
        next.cgroup_loads().for_each(|load| self.add_cgroup(load));
    }

    fn add_count(&mut self, key: &str, count: u64) {
        if self.counts.len() < MAX_COMMENTS || self.counts.contains_key(key) {
            let sum = self.counts.entry(key.into()).or_default();
            *sum = sum.saturating_add(count);
        }
    }

    fn add_cgroup(&mut self, load: CgroupLoad) {
        let Some(sum) = self.cgroups.get_mut(&load.path) else {
            if self.cgroups.len() < MAX_CGROUPS {
                self.cgroups.insert(load.path.clone(), load);
            }
            return;
        };
        for (sum, more) in [
            (&mut sum.periods, load.periods),
            (&mut sum.throttled_periods, load.throttled_periods),
            (&mut sum.throttled_ns, load.throttled_ns),
            (&mut sum.pressure_some_ns, load.pressure_some_ns),
            (&mut sum.pressure_full_ns, load.pressure_full_ns),
        ] {
            *sum = sum.saturating_add(more);
        }
    }

    /// The sum starts with the earliest profile, has the shortest period, and lasts as long as all together.
    /// With nothing added, it has no sample types.
    pub fn finish(self) -> Profile {
        let mut metadata = self.metadata.unwrap_or_default();
        metadata.comments = self.comments.into_iter().collect();
        self.rates.iter().for_each(|rate| metadata.add_note("rate", rate));
        let counts = self.counts.iter().filter(|&(key, &count)| key != MERGED || count > 1);
        counts.for_each(|(key, count)| metadata.add_note(key, count));
        self.cgroups.values().for_each(|load| metadata.add_cgroup_load(load));
        self.builder.finish(metadata)
    }
}

/// A profile that adds only its samples to a sum.
fn without_time(mut profile: Profile) -> Profile {
    profile.metadata.comments.retain(|comment| comment.starts_with("rate: "));
    profile.metadata.add_note(MERGED, 0);
    profile.metadata.duration_ns = 0;
    profile
}

fn is_summed(key: &str) -> bool {
    matches!(
        key,
        MERGED | "recorded" | "idle" | "out_of_scope" | "blocked" | "truncated" | "stalled_ns" | "cpu_ns"
    ) || key.starts_with("lost")
        || key.ends_with("ticks")
}

impl Metadata {
    /// Fails unless the values of `other` mean what these do. Both must be weighed by time already.
    pub fn check_alike(&self, other: &Self) -> Result<()> {
        if self.sample_types == other.sample_types {
            return Ok(());
        }
        let could_have_period = |it: &Self| {
            it.period_ns().is_none()
                && it.sample_types.first().is_some_and(|kind| kind.is_samples() || kind.unit_ns().is_some())
        };
        let (these, others) = (other.type_names(), self.type_names());
        let is_cpu = |it: &Self| it.period_ns().is_some() || could_have_period(it);
        let fix = if is_cpu(self) && is_cpu(other) && (could_have_period(self) || could_have_period(other)) {
            "; a profile without a period needs the rate it was taken at, as in --freq 99"
        } else if self.sample_types.iter().any(|kind| other.sample_types.contains(kind)) {
            "; choose one that both have with --sample-type"
        } else {
            ""
        };
        bail!("its sample types ({these}) are unlike the others' ({others}){fix}")
    }
}

#[cfg(test)]
mod tests;
