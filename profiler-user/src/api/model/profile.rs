//! A profile, and what can be computed from it.

use std::time::{Duration, SystemTime};

use profiler_profiles::{self as inner, Merger};

use super::sample::{self, Sample};
use crate::api::error::Error;

/// Stacks with one value each, and no two with the same [`StacktraceKey`](crate::StacktraceKey).
///
/// Every operation returns a new profile, and a clone shares nothing with its source.
#[derive(Clone, Debug, PartialEq)]
pub struct Profile {
    pub(super) inner: inner::Profile,
    /// One for each sample, or none.
    diff_values: Vec<i64>,
}

/// What a profile's values mean, and when they were taken.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Metadata {
    /// What each sample's value counts.
    pub sample_type: ValueType,
    /// What `period` counts, if the profile says.
    pub period_type: Option<ValueType>,
    /// The distance between two samples; 0 if unknown.
    pub period: i64,
    /// When the profile began, if it says.
    pub timestamp: Option<SystemTime>,
    /// Zero if unknown.
    pub duration: Duration,
}

/// A quantity and its unit, such as `cpu` and `nanoseconds`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct ValueType {
    /// The quantity.
    pub name: String,
    /// Its unit.
    pub unit: String,
}

impl Profile {
    /// What its values mean, and when they were taken.
    pub fn metadata(&self) -> Metadata {
        let inner = &self.inner.metadata;
        let public = |kind: &inner::ValueType| ValueType { name: kind.name.clone(), unit: kind.unit.clone() };
        let duration = |ns: i64| Duration::from_nanos(ns.max(0) as u64);
        Metadata {
            sample_type: public(self.sample_type()),
            period_type: inner.period_type.as_ref().map(public),
            period: inner.period,
            timestamp: (inner.start_ns > 0).then(|| SystemTime::UNIX_EPOCH + duration(inner.start_ns)),
            duration: duration(inner.duration_ns),
        }
    }

    /// In the order in which the input first had each.
    pub fn samples(&self) -> impl ExactSizeIterator<Item = Sample<'_>> {
        self.inner.samples.iter().enumerate().map(|(index, inner)| {
            let diff_value = self.diff_values.get(index).copied().unwrap_or(0);
            Sample { profile: &self.inner, inner, diff_value }
        })
    }

    /// The sum of the values.
    pub fn total(&self) -> i64 {
        self.inner.total()
    }

    /// With every value and diff value multiplied by `ratio`, and rounded to the nearest integer.
    pub fn scaled(&self, ratio: f64) -> Result<Self, Error> {
        let mut copy = self.clone();
        let values = copy.inner.samples.iter_mut().flat_map(|sample| &mut sample.values);
        for value in values.chain(&mut copy.diff_values) {
            // A float would round a large value.
            let whole = (ratio.fract() == 0.0)
                .then(|| i64::try_from((ratio as i128).checked_mul((*value).into())?).ok());
            let rounded = Some((*value as f64 * ratio).round()).filter(|it| it.abs() < i64::MAX as f64);
            let scaled = whole.unwrap_or(rounded.map(|rounded| rounded as i64));
            *value = scaled
                .ok_or_else(|| Error::invalid(format!("{value} times {ratio} does not fit into 64 bits")))?;
        }
        Ok(copy)
    }

    /// With each address as an offset in its binary's file, which is the same in every process. An address
    /// outside its mapping is taken to be one already, so doing it twice changes nothing.
    pub fn normalized(&self) -> Self {
        let mut copy = self.clone();
        for (location, old) in copy.inner.locations.iter_mut().zip(&self.inner.locations) {
            location.address = sample::normal_address(&self.inner, old);
        }
        for mapping in &mut copy.inner.mappings {
            let size = mapping.limit.saturating_sub(mapping.start);
            (mapping.start, mapping.limit) = (mapping.file_offset, mapping.file_offset.saturating_add(size));
        }
        copy
    }

    /// With only the labels that have one of these keys, and without diff values. Samples that only other
    /// labels told apart are summed.
    pub fn with_only_labels(&self, keys: &[&str]) -> Self {
        let mut inner = self.inner.clone();
        inner.label_sets.iter_mut().for_each(|labels| labels.retain(|label| keys.contains(&&*label.key)));
        inner.compact();
        Self { inner, diff_values: Vec::new() }
    }

    /// This profile, where each sample's diff value is its value minus that of the same key in `base`. A stack
    /// that only `base` has is kept, with a value of 0.
    ///
    /// Keys include labels, so drop those that differ from run to run, such as `pid`, with
    /// [`with_only_labels`](Self::with_only_labels).
    pub fn diff(&self, base: &Self) -> Result<Self, Error> {
        self.check_alike(base)?;
        let sides =
            [self.widened(|value| vec![value, value]), base.widened(|value| vec![0, value.saturating_neg()])];
        let mut inner = summed(sides, &self.inner.metadata).map_err(Error::invalid)?;
        let diff_values = inner.samples.iter_mut().filter_map(|sample| sample.values.pop()).collect();
        Ok(Self { inner, diff_values })
    }

    /// The sum of one or more profiles of the same sample type. Profiles of time may have any periods, but
    /// counts of samples must have the same one. It lasts as long as they do together. Of a level such as
    /// `inuse_space`, only each host's latest profile counts.
    pub fn merge<'a>(profiles: impl IntoIterator<Item = &'a Self>) -> Result<Self, Error> {
        let mut profiles = profiles.into_iter().peekable();
        let first = *profiles.peek().ok_or_else(|| Error::invalid("there is no profile to merge"))?;
        let mut merger = Merger::default();
        for profile in profiles {
            first.check_alike(profile)?;
            let mut inner = profile.inner.clone();
            // Or the merger would add a second one. It adds none to a level, which it must know as such.
            inner.metadata.sample_types.retain(inner::ValueType::is_level);
            merger.add(inner).map_err(Error::invalid)?;
        }
        let mut inner = merger.finish();
        inner.metadata.sample_types.clone_from(&first.inner.metadata.sample_types);
        Ok(Self { inner, diff_values: Vec::new() })
    }

    pub(super) fn of_column(source: &inner::Profile, column: usize) -> Result<Self, Error> {
        let mut one = source.clone();
        one.keep_column(column);
        one.samples.retain(|sample| sample.values != [0]);
        let metadata = one.metadata.clone();
        let inner = summed([one], &metadata).map_err(|cause| Error::InvalidProfile(cause.to_string()))?;
        Ok(Self { inner, diff_values: Vec::new() })
    }

    fn sample_type(&self) -> &inner::ValueType {
        self.inner.metadata.default_type().expect("a public profile has one sample type")
    }

    fn widened(&self, values: impl Fn(i64) -> Vec<i64>) -> inner::Profile {
        let mut inner = self.inner.clone();
        let column = inner.metadata.default_column();
        inner.samples.iter_mut().for_each(|sample| sample.values = values(sample.value(column)));
        inner
    }

    fn check_alike(&self, other: &Self) -> Result<(), Error> {
        let [kind, other_kind] = [self, other].map(Self::sample_type);
        let [one, other] = [self, other].map(|profile| &profile.inner.metadata);
        if kind != other_kind {
            return Err(Error::invalid(format!("the sample types differ: {kind} and {other_kind}")));
        }
        if kind.is_samples() && (one.period, &one.period_type) != (other.period, &other.period_type) {
            return Err(Error::invalid(
                "counts of samples at different periods do not compare; use their time",
            ));
        }
        Ok(())
    }
}

/// One binary lies elsewhere in each process: its addresses all move to where it lay first.
fn summed(
    parts: impl IntoIterator<Item = inner::Profile>,
    metadata: &inner::Metadata,
) -> anyhow::Result<inner::Profile> {
    let mut merger = Merger::default();
    parts
        .into_iter()
        .try_for_each(|part| merger.add(inner::Profile { metadata: Default::default(), ..part }))?;
    let mut sum = inner::Profile { metadata: metadata.clone(), ..merger.finish() };
    sum.compact();
    Ok(sum)
}
