//! Several sources as one, and the walk that every query makes over them.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;
use std::sync::Mutex;

use anyhow::{Result, ensure};
use profiler_profiles::{SOURCE_LABEL, ValueType, printable};
use profiler_support::sync::lock;

use super::budget::QueryBudget;
use super::coverage::{Coverage, Recorded};
use super::deadline::Deadline;
use super::entry::Entry;
use super::index::{Group, Key, Segment};
use super::latest::{LatestWindows, Windows};
use super::layout::ALL_TIME;
use super::source::{Source, union};

const MAX_WARNINGS: usize = 100;

pub struct Archive {
    pub(super) sources: Vec<Source>,
    /// Whoever runs queries side by side takes a turn of it for each.
    pub budget: QueryBudget,
    /// The sample type of a selection that names none. Without it, all windows must have the same default.
    pub sample_type: Option<String>,
    /// The flags of the command line that leave samples out or change them, for the page to show.
    pub flags: Vec<String>,
    /// What lies outside is not shown at all.
    pub(super) range: Range<i64>,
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
    /// Windows that lack it are passed over.
    pub sample_type: Option<String>,
    pub deadline: Deadline,
}

#[derive(Clone)]
pub struct Filter {
    pub key: String,
    /// Empty for samples without the key.
    pub value: String,
    pub is_negated: bool,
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
        Self { range: ALL_TIME, filters: Vec::new(), sample_type: None, deadline: Deadline::default() }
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
            || key.start_ns <= self.range.start && self.range.end <= key.end_ns
    }
}

impl Part<'_> {
    pub fn takes(&self, group: &Group) -> bool {
        self.windows[group.window] && self.sets[group.set]
    }

    pub fn is_level(&self) -> bool {
        self.segment.measure().is_some_and(ValueType::is_level)
    }

    pub fn label(&self, set: usize, key: &str) -> Option<&str> {
        self.source.1.filter(|_| key == SOURCE_LABEL).or_else(|| self.segment.label(set, key))
    }

    /// The host of each window. Its samples' label counts before its notes, which in the files of version 0.1.0 have
    /// the machine's own name in spite of `--label host=NAME`.
    pub fn hosts(&self) -> Result<Vec<&str>> {
        let head = &self.segment.head;
        let mut labelled = head.pairs.iter().filter(|(key, _)| key == "host");
        if let (Some((_, only)), None) = (labelled.next(), labelled.next()) {
            return Ok(vec![only; head.windows.len()]);
        }
        let mut hosts: Vec<_> = head.windows.iter().map(|window| window.host.as_str()).collect();
        for group in self.segment.groups()?.iter().rev() {
            hosts[group.window] = self.label(group.set, "host").unwrap_or(hosts[group.window]);
        }
        Ok(hosts)
    }
}

impl Archive {
    pub fn new(sources: Vec<Source>, budget: QueryBudget) -> Self {
        let (sample_type, flags, rule, warned) = Default::default();
        Self { sources, budget, sample_type, flags, range: ALL_TIME, rule, warned }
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

    pub(super) fn sample_type_of<'a>(&'a self, selection: &'a Selection) -> Option<&'a str> {
        selection.sample_type.as_deref().or(self.sample_type.as_deref())
    }

    /// What the selection takes. It fails if that cannot be summed.
    pub fn coverage(&self, selection: &Selection) -> Result<Coverage> {
        self.walk(selection, |_| Ok(()))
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

    /// For a query that sums the windows. Of a level, it takes only each host's latest.
    pub(super) fn walk(
        &self,
        selection: &Selection,
        mut visit: impl FnMut(&Part) -> Result<()>,
    ) -> Result<Coverage> {
        let mut latest = LatestWindows::default();
        let coverage = self.walk_without_summing(selection, |part| {
            if part.is_level() { self.note_latest(part, &mut latest) } else { visit(part) }
        })?;
        if !coverage.measure.is_level() {
            return Ok(coverage);
        }
        self.walk_among(selection, Some(&latest.finish()), visit)
    }

    /// The windows that [`Self::walk`] takes of a level.
    pub(super) fn latest_windows(&self, selection: &Selection) -> Result<Windows> {
        let mut latest = LatestWindows::default();
        self.walk_without_summing(selection, |part| self.note_latest(part, &mut latest))?;
        Ok(latest.finish())
    }

    fn note_latest(&self, part: &Part, latest: &mut LatestWindows) -> Result<()> {
        let source = part.source.0;
        for (at, host) in part.hosts()?.into_iter().enumerate().filter(|&(at, _)| part.windows[at]) {
            latest.add(source, host, part.segment.head.windows[at].key, self.sources[source].is_files());
        }
        Ok(())
    }

    /// Calls `visit` with each segment of which the selection takes a window.
    pub(super) fn walk_without_summing(
        &self,
        selection: &Selection,
        visit: impl FnMut(&Part) -> Result<()>,
    ) -> Result<Coverage> {
        self.walk_among(selection, None, visit)
    }

    fn walk_among(
        &self,
        selection: &Selection,
        only: Option<&Windows>,
        mut visit: impl FnMut(&Part) -> Result<()>,
    ) -> Result<Coverage> {
        let (mut coverage, mut measure) = (Coverage::default(), None);
        let (mut recorded, sample_type) = (Recorded::within(&self.budget), self.sample_type_of(selection));
        self.each_slot(selection, |source, slot| {
            let taken = slot.iter().filter(|entry| self.takes(selection, entry));
            let taken = taken.filter(|entry| only.is_none_or(|only| only.contains(&(source, entry.key))));
            let wanted: BTreeMap<_, _> = taken.map(|entry| (entry.key, entry)).collect();
            if wanted.is_empty() {
                return Ok(());
            }
            let mut counted = BTreeSet::new();
            for packed in &self.sources[source].segments(slot, sample_type, &selection.deadline, &self.budget)? {
                selection.deadline.check()?;
                if !packed.windows.iter().any(|window| wanted.contains_key(&window.key)) {
                    continue;
                }
                let (mut segment, mut new_windows) = (Segment::open(packed, &self.budget)?, 0);
                let windows = segment.head.windows.iter().map(|window| {
                    let Some(entry) = wanted.get(&window.key) else { return false };
                    match &window.damage {
                        _ if window.is_continued => return true,
                        _ if !counted.insert(window.key) => return false,
                        Some(why) => self.warn(format!("skipped {}: {why}", entry.name()), &mut coverage),
                        None => new_windows += 1,
                    }
                    window.damage.is_none()
                });
                let windows: Vec<_> = windows.collect();
                if !windows.contains(&true) {
                    continue;
                }
                coverage.add_sample_types(segment.sample_types());
                if let Some(name) = sample_type
                    && !segment.choose_type(name)?
                {
                    coverage.lacking += new_windows;
                    continue;
                }
                let Some(theirs) = segment.measure() else { continue };
                let ours = measure.get_or_insert_with(|| theirs.clone());
                ensure!(
                    ours == theirs,
                    "some profiles measure {ours} and others {theirs}; choose one that all have with --sample-type"
                );
                let is_allowed = |set| self.allows(selection, source, segment.labels(set));
                let sets = (0..segment.head.sets.len()).map(is_allowed).collect();
                let part = Part { segment: &segment, source: (source, self.source_label(source)), windows, sets };
                self.record(&part, selection, &mut recorded)?;
                visit(&part)?;
            }
            Ok(())
        })?;
        Ok(recorded.finish(&selection.range, Coverage { measure: measure.unwrap_or_default(), ..coverage }))
    }

    fn record(&self, part: &Part, selection: &Selection, recorded: &mut Recorded) -> Result<()> {
        let mut passes = vec![!self.is_filtered(selection); part.windows.len()];
        if self.is_filtered(selection) {
            part.segment.groups()?.iter().for_each(|group| passes[group.window] |= part.takes(group));
        }
        for (at, host) in part.hosts()?.into_iter().enumerate().filter(|&(at, _)| part.windows[at]) {
            let Key { start_ns, end_ns, .. } = part.segment.head.windows[at].key;
            let time = (!part.segment.head.windows[at].is_continued).then_some(start_ns..end_ns);
            recorded.add((part.source.0, host), time, passes[at])?;
        }
        Ok(())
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
