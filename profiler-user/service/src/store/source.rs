//! Where windows come from: a store, memory, or files.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::path::{Path, PathBuf};
use std::sync::Mutex;
use std::sync::atomic::AtomicBool;

use anyhow::Result;
use profiler_profiles::{Profile, printable};
use profiler_support::clock;

use super::budget::{QueryBudget, Reservation};
use super::entry::{Content, Entry, Reader, key_of};
use super::index::{Builder, Key, Packed};
use super::layout::{self, HOUR_NS, SLOT_NS, Window, floor};
use super::recent::Recent;

const FILES_IN_A_SLOT: u64 = 60;
/// What a listed window takes, with its path.
const ENTRY_BYTES: usize = 256;

pub struct Source {
    pub(super) name: String,
    pub(super) origin: Origin,
    pub(super) reader: Option<Reader>,
    /// The parts of the index that are not in a store, by slot.
    pub(super) built: Mutex<BTreeMap<i64, Built>>,
    /// Whether an hour's sum could not be saved.
    pub(super) is_read_only: AtomicBool,
}

pub(super) enum Origin {
    Store(PathBuf),
    Recent(Recent),
    /// Oldest first.
    Files(Vec<Entry>),
}

#[derive(Default)]
pub(super) struct Built {
    pub segments: Vec<Packed>,
    /// Whether it was built once the slot was over, rather than window by window.
    pub is_whole: bool,
}

/// Makes a source of profiles that are not in a store.
#[derive(Default)]
pub struct Files {
    entries: Vec<Entry>,
    builder: Builder,
    built: BTreeMap<i64, Built>,
}

impl Files {
    pub fn within(budget: QueryBudget) -> Self {
        Self { builder: Builder::within(budget), ..Self::default() }
    }

    /// Without a path at which it can be read again, it is kept in memory.
    pub fn add(&mut self, path: Option<&Path>, profile: &Profile) -> Result<()> {
        let number = self.entries.len() as u64;
        if number > 0 && number.is_multiple_of(FILES_IN_A_SLOT) {
            self.end_slot()?;
        }
        let content = match path {
            Some(path) => Content::File(path.into()),
            None => Content::Pprof(crate::encoded::encode(profile)),
        };
        let key = key_of(profile, number);
        self.entries.push(Entry { key, slot: self.built.len() as i64, content });
        self.builder.add(key, profile)
    }

    fn end_slot(&mut self) -> Result<()> {
        let segments = self.builder.finish()?;
        self.built.insert(self.built.len() as i64, Built { segments, is_whole: true });
        Ok(())
    }

    /// `reader` must give what `add` was given.
    pub fn into_source(mut self, name: &str, reader: Reader) -> Result<Source> {
        self.end_slot()?;
        self.entries.sort_by_key(|entry| entry.key);
        let source = Source::new(name, Origin::Files(self.entries), Some(reader));
        Ok(Source { built: self.built.into(), ..source })
    }
}

impl Source {
    fn new(name: &str, origin: Origin, reader: Option<Reader>) -> Self {
        let name = printable(name).into();
        Self { name, origin, reader, built: Mutex::default(), is_read_only: false.into() }
    }

    /// With a `reader`, which may change the windows, the store's own index is neither used nor written.
    pub fn store(path: &Path, reader: Option<Reader>) -> Self {
        Self::new(&path.to_string_lossy(), Origin::Store(path.into()), reader)
    }

    pub fn recent(recent: Recent) -> Self {
        Self::new("memory", Origin::Recent(recent), None)
    }

    /// Calls `visit` with the entries of each slot that `range` touches, and perhaps of others. Those of a store
    /// come oldest first, and only an hour's are in memory at once.
    pub(super) fn each_slot(
        &self,
        range: &Range<i64>,
        budget: &QueryBudget,
        mut visit: impl FnMut(&[Entry]) -> Result<()>,
    ) -> Result<()> {
        let mut visit_all = |mut entries: Vec<Entry>| {
            let _memory = budget.reserve(entries.len() * ENTRY_BYTES)?;
            entries.sort_by_key(|entry| entry.slot);
            entries.chunk_by(|a, b| a.slot == b.slot).try_for_each(&mut visit)
        };
        let path = match &self.origin {
            Origin::Store(path) => path,
            Origin::Recent(recent) => return visit_all(recent.entries()),
            Origin::Files(entries) => return visit_all(entries.clone()),
        };
        let slots = floor(range.start, SLOT_NS).saturating_sub(SLOT_NS)
            ..floor(range.end, SLOT_NS).saturating_add(SLOT_NS);
        for windows in layout::list_by_hour(path, slots)? {
            visit_all(windows?.into_iter().filter_map(entry_of).collect())?;
        }
        Ok(())
    }

    /// From the first window's start to the last one's end. Forgets the index of what retention has removed.
    pub(super) fn extent(&self) -> Result<Option<Range<i64>>> {
        // Windows from while the clock was ahead must not draw the live view away from the present.
        let horizon = clock::unix_ns().saturating_add(HOUR_NS);
        let time = |entry: &Entry| entry.key.start_ns..entry.key.end_ns;
        let mut times: Vec<_> = match &self.origin {
            Origin::Store(path) => {
                let hours = layout::hours(path)?;
                let filled = |&hour: &i64| match layout::windows_in(path, hour) {
                    Ok(windows) if windows.is_empty() => None,
                    listed => Some(listed),
                };
                let latest_first = hours.iter().rev();
                let present = latest_first.clone().filter(|&&hour| hour < horizon - HOUR_NS).find_map(filled);
                let ends = [hours.iter().find_map(filled), present, latest_first.clone().find_map(filled)];
                let ends = ends.into_iter().flatten().collect::<Result<Vec<_>>>()?;
                ends.iter().flatten().map(|window| window.start_ns..window.end_ns).collect()
            }
            Origin::Recent(recent) => recent.entries().iter().map(time).collect(),
            Origin::Files(entries) => entries.iter().map(time).collect(),
        };
        if !self.is_files() && times.iter().any(|time| time.start < horizon) {
            times.retain(|time| time.start < horizon);
        }
        let extent = times.into_iter().reduce(union);
        if let (Some(extent), Ok(mut built)) = (&extent, self.built.try_lock()) {
            built.retain(|&slot, _| self.is_files() || slot >= floor(extent.start, SLOT_NS));
        }
        Ok(extent)
    }

    pub(super) fn is_files(&self) -> bool {
        matches!(self.origin, Origin::Files(_))
    }

    /// The reservation covers the profile.
    pub(super) fn read(&self, entry: &Entry, budget: &QueryBudget) -> Result<(Profile, Reservation)> {
        entry.read(self.reader.as_ref(), budget)
    }
}

/// `None` if retention has just removed it.
fn entry_of(window: Window) -> Option<Entry> {
    let mark = match window.path.metadata() {
        Err(error) if error.kind() == io::ErrorKind::NotFound => return None,
        status => status.map_or(0, |status| status.len()),
    };
    let key = Key { start_ns: window.start_ns, end_ns: window.end_ns, mark };
    Some(Entry { key, slot: floor(key.start_ns, SLOT_NS), content: Content::File(window.path) })
}

pub(super) fn union(a: Range<i64>, b: Range<i64>) -> Range<i64> {
    a.start.min(b.start)..a.end.max(b.end)
}
