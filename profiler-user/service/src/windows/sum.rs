//! Consecutive slices of one recording, added up within a bound on memory.

use std::io;
use std::sync::Once;

use profiler_profiles::{Merger, Profile, TRUNCATED};

use super::checkpoint::Append;
use super::spill::Spill;

/// Keeps a sum well within what a reader takes, however much memory there is.
const MAX_BYTES: u64 = 640 << 20;
/// A sum that has a spill keeps no more sets of labels than this in memory. So many come only from processes and
/// cgroups that come and go, whose samples will not recur, and a service should not grow with those.
const UNSPILLED_LABEL_SETS: usize = 3000;

/// Is shown the samples that are about to lose their stacks, and says how many of them were whole.
type CountTruncated = Box<dyn Fn(&Profile) -> u64 + Send>;

pub struct Sum {
    /// One slice needs no merging.
    first: Option<Profile>,
    merger: Option<Merger>,
    /// Past this, the time of new stacks is kept as `[truncated]`.
    max_bytes: u64,
    spill: Option<Spill>,
    /// It is set before the last slice, when whatever was spilled would be read back at once.
    pub is_ending: bool,
    /// The keys of the labels that the user has added.
    user_labels: Vec<String>,
    count_truncated: CountTruncated,
}

impl Sum {
    pub fn new(
        max_bytes: u64,
        spill: Option<Spill>,
        user_labels: Vec<String>,
        count_truncated: CountTruncated,
    ) -> Self {
        Self { first: None, merger: None, max_bytes, spill, is_ending: false, user_labels, count_truncated }
    }

    pub fn is_empty(&self) -> bool {
        self.first.is_none() && self.merger.is_none()
    }

    pub fn add(&mut self, profile: Profile) {
        if self.is_empty() {
            self.first = Some(profile);
            return;
        }
        for profile in self.first.take().into_iter().chain([profile]) {
            self.merge(profile).unwrap_or_else(|error| log::warn!("a slice is left out: {error:#}"));
        }
    }

    fn merge(&mut self, profile: Profile) -> anyhow::Result<()> {
        let merger = self.merger.get_or_insert_with(Merger::in_order);
        let (max_bytes, slice_bytes) = (self.max_bytes.min(MAX_BYTES), profile.bytes());
        let has_room = |merger: &Merger| merger.bytes() + slice_bytes <= max_bytes;
        if let Some(spill) = self.spill.as_mut().filter(|spill| spill.has_room)
            && merger.stacks() > 0
            && (!has_room(merger) || merger.label_sets() > UNSPILLED_LABEL_SETS && !self.is_ending)
        {
            let samples = merger.take_samples()?;
            if let Err(cause) = spill.add(&samples) {
                log::debug!("the output's stacks stay in memory from now on: {cause}");
                merger.add(samples)?;
            }
        }
        if merger.stacks() == 0 || has_room(merger) {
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
        let newly_truncated = (self.count_truncated)(&rest);
        rest.metadata.notes.truncated = Some(newly_truncated);
        drop_stacks(&mut rest, &self.user_labels);
        merger.add(rest)
    }

    /// The sum so far, in parts.
    pub fn copy(&self, is_stopping: &dyn Fn() -> bool, append: Append) -> io::Result<()> {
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

    /// Empties the sum.
    pub fn take(&mut self) -> Profile {
        self.merger.take().map(Merger::finish).or(self.first.take()).unwrap_or_default()
    }
}

/// Keeps only the labels that have few values: the host, the process's name, and the user's own.
fn drop_stacks(profile: &mut Profile, user_labels: &[String]) {
    let truncated = profile.add_marker(TRUNCATED);
    let is_kept = |key: &str| ["comm", "host"].contains(&key) || user_labels.iter().any(|own| own == key);
    profile.label_sets.iter_mut().for_each(|labels| labels.retain(|label| is_kept(&label.key)));
    profile.samples.iter_mut().for_each(|sample| sample.stack = vec![truncated]);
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
        let count_whole = |samples: &Profile| {
            counts(samples)
                .iter()
                .filter(|(stack, _)| !stack.contains(TRUNCATED))
                .map(|(_, &count)| count as u64)
                .sum()
        };
        let mut sum = Sum::new(slices[0].bytes(), spill, Vec::new(), Box::new(count_whole));
        slices.into_iter().for_each(|slice| sum.add(slice));
        sum
    }

    fn lines(profile: &Profile) -> Vec<String> {
        counts(profile).iter().map(|(stack, count)| format!("{stack} {count}")).collect()
    }

    #[test]
    fn what_does_not_fit_waits_on_disk_and_comes_back_whole() {
        let mut sum = sum_of_slices(Some(Spill::new(tempfile::tempfile().unwrap())));
        sum.unspill(1 << 20);
        let profile = sum.take();
        assert_eq!(lines(&profile), ["a;main;known 3", "a;main;new 20", "b;[truncated];cut 8"]);
        assert_eq!((profile.metadata.notes.truncated, profile.metadata.notes.merged), (None, Some(3)));
        assert_eq!(profile.metadata.duration_ns, 3 * recording(&[]).metadata.duration_ns);
    }

    #[test]
    fn labels_that_come_and_go_do_not_pile_up_in_memory() {
        const PER_SLICE: usize = 1000;
        let spill = Spill::new(tempfile::tempfile().unwrap());
        let mut sum = Sum::new(u64::MAX, Some(spill), Vec::new(), Box::new(|_| 0));
        for slice in 0..12 {
            let jobs: Vec<_> = (0..PER_SLICE).map(|job| format!("job-{slice}-{job}")).collect();
            sum.add(recording(&jobs.iter().map(|job| (job.as_str(), "main", 1)).collect::<Vec<_>>()));
            let in_memory = sum.merger.as_ref().map_or(0, Merger::label_sets);
            assert!(in_memory <= UNSPILLED_LABEL_SETS + PER_SLICE, "{in_memory} after slice {slice}");
        }
        sum.unspill(1 << 30);
        assert_eq!(counts(&sum.take()).len(), 12 * PER_SLICE);
    }

    #[test]
    fn what_fits_nowhere_is_in_the_account() {
        let profile = sum_of_slices(None).take();
        assert_eq!(lines(&profile), ["a;[truncated] 20", "a;main;known 3", "b;[truncated] 8"]);
        assert_eq!(profile.metadata.notes.truncated, Some(20));
    }
}
