//! Sums profiles, one at a time.

mod levels;

use std::collections::hash_map::Entry;
use std::hash::{BuildHasher, Hash};
use std::mem::take;

use anyhow::{Result, bail};
use foldhash::HashMap;

use self::levels::LatestLevels;
use super::{Builder, Location, Mapping, Metadata, Notes, Profile};

/// Stands for a row's content. Comparing the rows themselves takes three cache misses for each.
type Fingerprint = u128;

#[derive(Clone, Debug, Default)]
struct Fingerprinter([foldhash::quality::RandomState; 2]);

impl Fingerprinter {
    fn of(&self, content: impl Hash) -> Fingerprint {
        Fingerprint::from(self.0[0].hash_one(&content)) << 64
            | Fingerprint::from(self.0[1].hash_one(&content))
    }
}

/// Its memory grows with the distinct stacks, not with the number of profiles.
#[derive(Clone, Debug, Default)]
pub struct Merger {
    builder: Builder,
    metadata: Option<Metadata>,
    /// The index and start of the first mapping of each binary, by its identity.
    mappings: HashMap<Fingerprint, (u32, u64)>,
    fingerprinter: Fingerprinter,
    known_locations: HashMap<Fingerprint, u32>,
    known_samples: HashMap<Fingerprint, usize>,
    /// They join the sum at its end.
    levels: LatestLevels,
}

impl Merger {
    /// For the slices of one recording, which come in the order of time even if the clock is set back.
    pub fn in_order() -> Self {
        Self { levels: LatestLevels { is_in_order: true, by_host: Vec::new() }, ..Self::default() }
    }

    /// Each sample keeps its own time, so rates may differ. A level is never summed over time: each host's latest
    /// stands. Unlike sample types are refused, and a refusal changes nothing.
    pub fn add(&mut self, mut profile: Profile) -> Result<()> {
        self.take_levels(&mut profile)?;
        self.add_samples(profile, true).map(drop)
    }

    /// Like [`Self::add`], for a sum that will become a mean or a difference. Those can be taken of a level too.
    pub fn add_run(&mut self, mut profile: Profile) -> Result<()> {
        profile.weigh_by_time();
        self.add_samples(profile, true).map(drop)
    }

    /// Like [`Self::add`], but returns the samples that the sum has no stack for, as a profile that adds no time
    /// and no notes.
    pub fn add_known(&mut self, mut profile: Profile) -> Result<Profile> {
        self.take_levels(&mut profile)?;
        let mut is_left = self.add_samples(profile.clone(), false)?.into_iter();
        profile.samples.retain(|_| is_left.next() == Some(true));
        profile.compact();
        Ok(without_time(profile))
    }

    /// Empties the sum of its samples and its notes on cgroups, but not of its levels. Adding the result undoes that.
    pub fn take_samples(&mut self) -> Result<Profile> {
        let levels = take(&mut self.levels);
        let mut sum = std::mem::replace(self, Self { levels, ..Self::default() }).finish();
        let cgroups = take(&mut sum.metadata.notes.cgroups);
        self.add_run(Profile { metadata: sum.metadata.clone(), ..Profile::default() })?;
        let mut samples = without_time(sum);
        samples.metadata.notes.cgroups = cgroups;
        Ok(samples)
    }

    fn take_levels(&mut self, profile: &mut Profile) -> Result<()> {
        profile.weigh_by_time();
        self.metadata.iter().try_for_each(|sum| sum.check_alike(&profile.metadata))?;
        self.levels.check(&profile.metadata)?;
        self.levels.take_from(profile);
        Ok(())
    }

    /// Returns for each sample whether it was left out.
    fn add_samples(&mut self, mut profile: Profile, takes_new_stacks: bool) -> Result<Vec<bool>> {
        self.add_metadata(profile.metadata)?;
        let mappings: Vec<_> = profile.mappings.into_iter().map(|mapping| self.mapping(mapping)).collect();
        let Self { builder, fingerprinter, known_locations, known_samples, .. } = self;
        let label_fingerprints: Vec<_> = profile.label_sets.iter().map(|row| fingerprinter.of(row)).collect();
        let mut label_sets = vec![None; label_fingerprints.len()];
        let function_fingerprints: Vec<_> =
            profile.functions.iter().map(|row| fingerprinter.of(row)).collect();
        let mut parts = Vec::new();
        let location_fingerprints = profile.locations.iter_mut().map(|location| {
            if let Some((index, shift)) = location.mapping.map(|index| mappings[index as usize]) {
                location.mapping = Some(index);
                // 0 means that there is no address.
                location.address =
                    location.address.wrapping_add(if location.address == 0 { 0 } else { shift });
            }
            parts.clear();
            parts.extend(location.lines.iter().flat_map(|line| {
                let place = Fingerprint::from(line.discriminator) << 64 | Fingerprint::from(line.line as u64);
                [function_fingerprints[line.function as usize], place]
            }));
            fingerprinter.of((location.mapping, location.address, &parts))
        });
        let location_fingerprints: Vec<_> = location_fingerprints.collect();
        // Each row is looked up once, and a new one is moved into the sum.
        let (mut locations, mut functions) =
            (vec![None; location_fingerprints.len()], vec![None; function_fingerprints.len()]);
        let mut intern_location = |builder: &mut Builder, index: usize| {
            *locations[index].get_or_insert_with(|| {
                *known_locations.entry(location_fingerprints[index]).or_insert_with(|| {
                    let location = &mut profile.locations[index];
                    let mut lines = take(&mut location.lines);
                    for line in &mut lines {
                        let index = line.function as usize;
                        line.function = *functions[index]
                            .get_or_insert_with(|| builder.function(take(&mut profile.functions[index])));
                    }
                    builder.location(Location { lines, ..*location })
                })
            })
        };
        let mut left_out = vec![false; profile.samples.len()];
        for (sample, is_left_out) in profile.samples.iter().zip(&mut left_out) {
            let labels = sample.label_set as usize;
            parts.clear();
            parts.extend(sample.stack.iter().map(|&location| location_fingerprints[location as usize]));
            match known_samples.entry(fingerprinter.of((label_fingerprints[labels], &parts))) {
                Entry::Occupied(known) => builder.add_to(*known.get(), &sample.values)?,
                Entry::Vacant(_) if !takes_new_stacks => *is_left_out = true,
                Entry::Vacant(new) => {
                    let label_set = *label_sets[labels]
                        .get_or_insert_with(|| builder.label_set(take(&mut profile.label_sets[labels])));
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
        self.builder.stacks() + self.levels.by_host.iter().map(|levels| levels.samples.len()).sum::<usize>()
    }

    pub fn label_sets(&self) -> usize {
        self.builder.label_sets()
    }

    /// About how much memory it takes.
    pub fn bytes(&self) -> u64 {
        self.builder.bytes() + self.levels.by_host.iter().map(Profile::bytes).sum::<u64>()
    }

    /// Its index, and how far its addresses move: one binary lies elsewhere in each process.
    fn mapping(&mut self, mapping: Mapping) -> (u32, u64) {
        let (key, start) = (self.fingerprinter.of(mapping.identity()), mapping.start);
        let (index, first) =
            *self.mappings.entry(key).or_insert_with(|| (self.builder.mapping(mapping), start));
        (index, first.wrapping_sub(start))
    }

    fn add_metadata(&mut self, mut next: Metadata) -> Result<()> {
        let mut notes = take(&mut next.notes);
        notes.merged.get_or_insert(1);
        if notes.rates.is_empty() {
            notes.rates.extend(next.rate());
        }
        let Some(sum) = &mut self.metadata else {
            self.metadata.insert(next).notes.add(notes);
            return Ok(());
        };
        sum.check_alike(&next)?;
        sum.notes.add(notes);
        if next.period > 0 && (sum.period <= 0 || next.period < sum.period) {
            (sum.period_type, sum.period) = (next.period_type, next.period);
        }
        sum.start_ns =
            [sum.start_ns, next.start_ns].into_iter().filter(|&start| start != 0).min().unwrap_or(0);
        sum.duration_ns = sum.duration_ns.saturating_add(next.duration_ns);
        Ok(())
    }

    /// The sum starts with the earliest profile, has the shortest period, and lasts as long as all together.
    /// With nothing added, it has no sample types.
    pub fn finish(mut self) -> Profile {
        let added =
            take(&mut self.levels).by_host.into_iter().try_for_each(|it| self.add_run(without_time(it)));
        let mut metadata = self.metadata.unwrap_or_default();
        if let Err(error) = added {
            metadata.notes.remarks.push(format!("Some of the memory in use is left out: {error}."));
        }
        metadata.notes.merged.take_if(|count| *count <= 1);
        self.builder.finish(metadata)
    }
}

/// A profile that adds only its samples to a sum.
fn without_time(mut profile: Profile) -> Profile {
    profile.metadata.notes = Notes { merged: Some(0), ..profile.metadata.notes.only_rates() };
    profile.metadata.duration_ns = 0;
    profile
}

impl Metadata {
    /// Fails unless the values of `other` mean what these do. Both must be weighed by time already.
    pub fn check_alike(&self, other: &Self) -> Result<()> {
        if self.sample_types == other.sample_types {
            return Ok(());
        }
        let (these, others) = (other.type_names(), self.type_names());
        let is_sampled = |it: &Self| it.period_ns().is_some() || it.lacks_period();
        let fix = if is_sampled(self) && is_sampled(other) && (self.lacks_period() || other.lacks_period()) {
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
