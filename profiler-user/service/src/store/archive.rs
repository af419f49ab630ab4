//! Several sources as one, and the walk that every query makes over them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use profiler_profiles::{SOURCE_LABEL, ValueType, printable};
use profiler_support::clock::MILLISECOND_NS;
use profiler_support::sync::lock;
use serde::Serialize;

use super::budget::QueryBudget;
use super::deadline::Deadline;
use super::entry::Entry;
use super::index::{Group, Key, Segment};
use super::layout::ALL_TIME;
use super::source::{Source, union};

const MAX_WARNINGS: usize = 100;
/// What a list of windows' times takes for each.
pub(super) const TIME_BYTES: usize = size_of::<Range<i64>>();

pub struct Archive {
    pub(super) sources: Vec<Source>,
    /// Whoever runs queries side by side takes a turn of it for each.
    pub budget: QueryBudget,
    /// What lies outside is not shown at all.
    range: Range<i64>,
    rule: Option<Rule>,
    warned: Mutex<BTreeSet<String>>,
}

/// Whether to show the samples that have these labels.
pub type Rule = Box<dyn Fn(&[(&str, &str)]) -> bool + Send + Sync>;

pub struct Selection {
    /// Takes the windows whose middle it holds, so two ranges that touch never share one.
    pub range: Range<i64>,
    /// All must hold, except that those that ask for the same key are alternatives.
    pub filters: Vec<Filter>,
    pub deadline: Deadline,
}

#[derive(Clone)]
pub struct Filter {
    pub key: String,
    /// Empty for samples without the key.
    pub value: String,
    pub is_negated: bool,
}

/// What a walk went over.
#[derive(Default, Serialize)]
pub struct Coverage {
    pub measure: ValueType,
    pub windows: u64,
    /// The time that at least one of them covers.
    pub duration_ns: i64,
    pub from_ms: i64,
    pub to_ms: i64,
    pub damaged: u64,
    pub warnings: Vec<String>,
}

/// A segment, and what a selection takes of it.
pub(super) struct Part<'a> {
    pub segment: &'a Segment,
    /// Its index and its label, if there are several.
    pub source: (usize, Option<&'a str>),
    pub windows: Vec<bool>,
    pub sets: Vec<bool>,
}

impl Default for Selection {
    fn default() -> Self {
        Self { range: ALL_TIME, filters: Vec::new(), deadline: Deadline::default() }
    }
}

impl Selection {
    pub(super) fn allows(&self, labels: &[(&str, &str)]) -> bool {
        let holds = |filter: &Filter| {
            let mut values = labels.iter().filter(|(key, _)| *key == filter.key).peekable();
            values.peek().is_none() && filter.value.is_empty()
                || values.any(|(_, value)| *value == filter.value)
        };
        self.filters.iter().all(|filter| match filter.is_negated {
            true => !holds(filter),
            false => self.filters.iter().any(|it| it.key == filter.key && !it.is_negated && holds(it)),
        })
    }

    /// A range that lies inside one window takes that window.
    fn takes(&self, key: &Key) -> bool {
        self.range.contains(&key.start_ns.midpoint(key.end_ns))
            || key.start_ns < self.range.start && self.range.end < key.end_ns
    }
}

impl Part<'_> {
    pub fn takes(&self, group: &Group) -> bool {
        self.windows[group.window] && self.sets[group.set]
    }

    pub fn label(&self, set: usize, key: &str) -> Option<&str> {
        self.source.1.filter(|_| key == SOURCE_LABEL).or_else(|| self.segment.label(set, key))
    }
}

impl Archive {
    pub fn new(sources: Vec<Source>, budget: QueryBudget) -> Self {
        Self { sources, budget, range: ALL_TIME, rule: None, warned: Mutex::default() }
    }

    /// Shows only the windows that overlap `range`, and the samples that `rule` allows.
    pub fn limited(self, range: Range<i64>, rule: Option<Rule>) -> Self {
        Self { range, rule, ..self }
    }

    pub fn source_names(&self) -> Vec<&str> {
        self.sources.iter().map(|source| source.name.as_str()).collect()
    }

    /// Whether more windows may come.
    pub fn can_grow(&self) -> bool {
        !self.sources.iter().all(Source::is_files)
    }

    pub fn extent(&self) -> Result<Option<Range<i64>>> {
        let extents = self.sources.iter().map(Source::extent).collect::<Result<Vec<_>>>()?;
        let extent = extents.into_iter().flatten().reduce(union);
        Ok(extent.map(|all| match self.range.start.max(all.start)..self.range.end.min(all.end) {
            part if part.is_empty() => all,
            part => part,
        }))
    }

    pub(super) fn source_label(&self, source: usize) -> Option<&str> {
        (self.sources.len() > 1).then_some(&self.sources[source].name)
    }

    pub(super) fn takes(&self, selection: &Selection, entry: &Entry) -> bool {
        let Key { start_ns, end_ns, .. } = entry.key;
        let overlaps = start_ns < self.range.end && end_ns.max(start_ns.saturating_add(1)) > self.range.start;
        selection.takes(&entry.key) && (overlaps || start_ns == 0)
    }

    pub(super) fn allows<'a>(
        &'a self,
        selection: &Selection,
        source: usize,
        labels: impl Iterator<Item = (&'a str, &'a str)>,
    ) -> bool {
        // A lone source keeps the labels that it has, as a download of several does.
        let mut labels: Vec<_> =
            labels.filter(|it| self.sources.len() == 1 || it.0 != SOURCE_LABEL).collect();
        if labels.iter().all(|it| it.0 != SOURCE_LABEL) {
            labels.push((SOURCE_LABEL, &self.sources[source].name));
        }
        selection.allows(&labels) && self.rule.as_ref().is_none_or(|rule| rule(&labels))
    }

    /// Whether labels decide which samples are taken.
    pub fn is_filtered(&self, selection: &Selection) -> bool {
        self.rule.is_some() || !selection.filters.is_empty()
    }

    /// Calls `visit` with each slot near the range, of the sources that the selection does not rule out.
    pub(super) fn each_slot(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(usize, &[Entry]) -> Result<()>,
    ) -> Result<()> {
        let on_source = selection.filters.iter().filter(|filter| filter.key == SOURCE_LABEL);
        let on_source = Selection { filters: on_source.cloned().collect(), ..Selection::default() };
        let is_wanted = |&source: &usize| {
            self.source_label(source).is_none_or(|name| on_source.allows(&[(SOURCE_LABEL, name)]))
        };
        for source in (0..self.sources.len()).filter(is_wanted) {
            self.sources[source].each_slot(&selection.range, &self.budget, |slot| visit(source, slot))?;
        }
        Ok(())
    }

    /// For a query that sums the windows. A level cannot be summed over the windows of one store. Loose files may
    /// be of any hosts and times, and are summed as pprof sums them.
    pub(super) fn walk(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(&Part) -> Result<()>,
    ) -> Result<Coverage> {
        let mut windows = vec![0; self.sources.len()];
        self.walk_without_summing(selection, |part| {
            let (head, source) = (&part.segment.head, part.source.0);
            let taken =
                head.windows.iter().zip(&part.windows).filter(|(it, taken)| **taken && !it.is_continued);
            windows[source] += taken.count();
            if windows[source] > 1 && !self.sources[source].is_files() {
                head.measure.iter().try_for_each(ValueType::check_sums_over_time)?;
            }
            visit(part)
        })
    }

    /// Calls `visit` with each segment of which the selection takes a window.
    pub(super) fn walk_without_summing(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(&Part) -> Result<()>,
    ) -> Result<Coverage> {
        let (mut coverage, mut times, mut measure) = (Coverage::default(), Vec::new(), None);
        let mut for_times = self.budget.reserve_nothing();
        self.each_slot(selection, |source, slot| {
            let taken = slot.iter().filter(|entry| self.takes(selection, entry));
            let wanted: BTreeMap<_, _> = taken.map(|entry| (entry.key, entry)).collect();
            if wanted.is_empty() {
                return Ok(());
            }
            for_times.resize((times.len() + wanted.len()) * TIME_BYTES)?;
            let mut counted = BTreeSet::new();
            for packed in &self.sources[source].segments(slot, &selection.deadline, &self.budget)? {
                selection.deadline.check()?;
                if !packed.windows.iter().any(|window| wanted.contains_key(&window.key)) {
                    continue;
                }
                let segment = &Segment::open(packed, &self.budget)?;
                let windows = segment.head.windows.iter().map(|window| {
                    let Some(entry) = wanted.get(&window.key) else { return false };
                    match &window.damage {
                        _ if window.is_continued => return true,
                        _ if !counted.insert(window.key) => return false,
                        Some(why) => self.warn(format!("skipped {}: {why}", entry.name()), &mut coverage),
                        None => times.push(window.key.start_ns..window.key.end_ns),
                    }
                    window.damage.is_none()
                });
                let windows: Vec<_> = windows.collect();
                let Some(theirs) = segment.head.measure.as_ref().filter(|_| windows.contains(&true)) else {
                    continue;
                };
                let ours = measure.get_or_insert_with(|| theirs.clone());
                ensure!(
                    ours == theirs,
                    "some profiles measure {ours} and others {theirs}; choose one that all have with --sample-type"
                );
                let is_allowed = |set| self.allows(selection, source, segment.labels(set));
                let sets = (0..segment.head.sets.len()).map(is_allowed).collect();
                let source = (source, self.source_label(source));
                visit(&Part { segment, source, windows, sets })?;
            }
            Ok(())
        })?;
        let span = times.iter().cloned().reduce(union).unwrap_or_default();
        Ok(Coverage {
            measure: measure.unwrap_or_default(),
            windows: times.len() as u64,
            duration_ns: joined(times).iter().map(|time| time.end - time.start).sum(),
            from_ms: span.start / MILLISECOND_NS,
            to_ms: span.end / MILLISECOND_NS,
            ..coverage
        })
    }

    pub(super) fn warn(&self, warning: String, coverage: &mut Coverage) {
        let mut warned = lock(&self.warned);
        if warned.len() < MAX_WARNINGS && warned.insert(warning.clone()) {
            log::warn!("{warning}");
        }
        coverage.damaged += 1;
        coverage.warnings.extend((coverage.warnings.len() < 3).then(|| printable(&warning).into()));
    }
}

/// The same times, in order and without overlaps.
pub(super) fn joined(mut times: Vec<Range<i64>>) -> Vec<Range<i64>> {
    times.sort_unstable_by_key(|time| time.start);
    times.dedup_by(|next, kept| {
        let touches = next.start <= kept.end;
        kept.end = if touches { kept.end.max(next.end) } else { kept.end };
        touches
    });
    times
}
