//! Levels in a sum of profiles. Those of different hosts add up, and of one host's only the latest counts.

use anyhow::{Result, ensure};

use crate::profile::{Metadata, Profile, ValueType};

/// For each host, a profile that has only its levels.
#[derive(Clone, Debug, Default)]
pub(super) struct LatestLevels {
    /// Whether each profile is later than the one before it, whatever the clock said.
    pub is_in_order: bool,
    pub by_host: Vec<Profile>,
}

impl LatestLevels {
    /// Other tools' files name no machine, and are summed as pprof sums them.
    fn level_of(metadata: &Metadata) -> Option<&ValueType> {
        let names_machine = !metadata.notes.hosts.is_empty() || !metadata.notes.kernels.is_empty();
        metadata.sample_types.iter().find(|kind| kind.is_level() && names_machine)
    }

    /// Fails if it cannot be told which of two levels replaces the other.
    pub fn check(&self, next: &Metadata) -> Result<()> {
        let Some(level) = Self::level_of(next).filter(|_| !self.is_in_order) else { return Ok(()) };
        for known in self.by_host.iter().map(|known| &known.metadata) {
            let (hosts, known_hosts) = (&next.notes.hosts, &known.notes.hosts);
            let is_clear = match hosts == known_hosts {
                true => !are_simultaneous(known, next),
                false => !hosts.is_empty() && !hosts.iter().any(|host| known_hosts.contains(host)),
            };
            ensure!(
                is_clear,
                "{} is a level, and neither of two profiles of one host is the later; choose one, or another --sample-type",
                level.name
            );
        }
        Ok(())
    }

    /// Takes the profile's levels out of it, and keeps them unless later ones are known.
    pub fn take_from(&mut self, profile: &mut Profile) {
        if Self::level_of(&profile.metadata).is_none() {
            return;
        }
        let hosts = &profile.metadata.notes.hosts;
        let known = self.by_host.iter().position(|known| known.metadata.notes.hosts == *hosts);
        let is_later = |known: usize| end_ns(&profile.metadata) >= end_ns(&self.by_host[known].metadata);
        if self.is_in_order || known.is_none_or(is_later) {
            let mut levels = profile.clone();
            levels.clear_columns(|kind| !kind.is_level());
            match known {
                Some(known) => self.by_host[known] = levels,
                None => self.by_host.push(levels),
            }
        }
        profile.clear_columns(ValueType::is_level);
    }
}

fn end_ns(metadata: &Metadata) -> i64 {
    metadata.start_ns.saturating_add(metadata.duration_ns)
}

/// Consecutive windows may overlap a little, since their starts and their lengths come from different clocks.
fn are_simultaneous(one: &Metadata, other: &Metadata) -> bool {
    let overlap_ns = end_ns(one).min(end_ns(other)).saturating_sub(one.start_ns.max(other.start_ns));
    one.start_ns == other.start_ns || overlap_ns > one.duration_ns.min(other.duration_ns) / 2
}
