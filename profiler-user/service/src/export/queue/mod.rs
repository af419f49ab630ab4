//! The windows that some collector still needs: in the spool if there is one with room, else in memory.

mod intake;
mod marks;
mod spool;

use std::collections::BTreeMap;
use std::io;
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use anyhow::{Context, Result};
use bytes::Bytes;
use profiler_support::sync::lock;

use self::marks::Mark;
use self::spool::Spool;
pub use self::spool::SpoolFolder;
use super::counts::{CollectorCounts, Fate};
use super::warnings::Warnings;
use super::{Collector, SpoolSettings};

pub struct Queue {
    spool: Option<Spool>,
    max_spool_bytes: u64,
    /// Of each collector.
    keys: Vec<String>,
    /// Held while a window is written, which is too slow to hold `state` for.
    next_number: Mutex<u64>,
    state: Mutex<State>,
}

#[derive(Default)]
struct State {
    entries: BTreeMap<u64, Entry>,
    counts: Vec<CollectorCounts>,
    warnings: Warnings,
}

struct Entry {
    place: Place,
    bytes: u64,
    marks: Vec<Mark>,
    arrived: Instant,
}

enum Place {
    Memory(Bytes),
    File(String),
}

/// A window that one collector needs.
pub struct Ticket {
    pub number: u64,
    pub rows_done: u32,
    pub arrived: Instant,
}

impl Entry {
    fn rows_done(&self, key: &str) -> Option<u32> {
        self.marks.iter().find(|mark| mark.key == key)?.rows
    }

    fn is_spooled(&self) -> bool {
        matches!(self.place, Place::File(_))
    }
}

impl Queue {
    pub fn open(collectors: &[Collector], settings: Option<&SpoolSettings>) -> Result<Self> {
        let (mut keys, mut state) = (Vec::new(), State::default());
        for Collector { protocol, name, url, .. } in collectors {
            keys.push(marks::key(protocol.name(), url, &keys));
            state.counts.push(CollectorCounts { name: name.clone(), url: url.clone(), ..Default::default() });
        }
        let mut spool = None;
        if let Some(SpoolSettings { folder, .. }) = settings {
            let opened = Spool::open(folder).with_context(|| format!("cannot use {folder}"))?;
            (state.entries, spool) = (found_in(&opened, &keys), Some(opened));
        }
        let next_number = Mutex::new(state.entries.last_key_value().map_or(1, |(last, _)| last + 1));
        let max_spool_bytes = settings.map_or(0, |settings| settings.max_bytes);
        let queue = Self { spool, max_spool_bytes, keys, next_number, state: Mutex::new(state) };
        queue.make_room(&mut queue.state(), true, queue.max_spool_bytes, 0);
        Ok(queue)
    }

    fn state(&self) -> MutexGuard<'_, State> {
        lock(&self.state)
    }

    pub fn is_durable(&self) -> bool {
        self.spool.is_some() && self.state().entries.values().all(Entry::is_spooled)
    }

    fn discard(&self, state: &mut State, number: u64, fate: Fate) {
        let Some(entry) = state.entries.remove(&number) else { return };
        let waiting =
            state.counts.iter_mut().zip(&self.keys).filter(|(_, key)| entry.rows_done(key).is_some());
        waiting.for_each(|(counts, _)| counts.count(fate));
        if let (Place::File(name), Some(spool)) = (&entry.place, &self.spool) {
            spool.remove(name);
        }
    }

    /// The oldest window after `after` that the collector needs.
    pub fn next(&self, collector: usize, after: Option<u64>) -> Option<Ticket> {
        self.state().entries.range(after.map_or(0, |number| number + 1)..).find_map(|(&number, entry)| {
            Some(Ticket {
                number,
                rows_done: entry.rows_done(&self.keys[collector])?,
                arrived: entry.arrived,
            })
        })
    }

    pub fn holds(&self, number: u64) -> bool {
        self.state().entries.contains_key(&number)
    }

    pub fn read(&self, number: u64) -> io::Result<Bytes> {
        // With the lock held, since another collector may rename the file.
        match (self.state().entries.get(&number).map(|entry| &entry.place), &self.spool) {
            (Some(Place::Memory(window)), _) => Ok(window.clone()),
            (Some(Place::File(name)), Some(spool)) => spool.read(name).map(Bytes::from),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    pub fn advance(&self, collector: usize, number: u64, rows: u32) {
        self.mark(&mut self.state(), collector, number, Some(rows));
    }

    pub fn settle(&self, collector: usize, number: u64, fate: Fate) {
        let mut state = self.state();
        if state.entries.contains_key(&number) {
            state.counts[collector].count(fate);
            self.mark(&mut state, collector, number, None);
        }
    }

    fn mark(&self, state: &mut State, collector: usize, number: u64, rows: Option<u32>) {
        let Some(entry) = state.entries.get_mut(&number) else { return };
        entry
            .marks
            .iter_mut()
            .filter(|mark| mark.key == self.keys[collector])
            .for_each(|mark| mark.rows = rows);
        if entry.marks.iter().all(|mark| mark.rows.is_none()) {
            self.discard(state, number, Fate::Sent);
        } else if let (Place::File(name), Some(spool)) = (&mut entry.place, &self.spool) {
            let new_name = marks::file_name(number, &entry.marks);
            // If it fails, a later run would repeat a part, and nothing is lost.
            if new_name != *name && spool.rename(name, &new_name).is_ok() {
                *name = new_name;
            }
        }
    }

    pub fn tally(&self, collector: usize, change: impl FnOnce(&mut CollectorCounts)) {
        change(&mut self.state().counts[collector]);
    }

    pub fn counts(&self) -> Vec<CollectorCounts> {
        let state = self.state();
        let mut all = state.counts.clone();
        for (counts, key) in all.iter_mut().zip(&self.keys) {
            for entry in state.entries.values().filter(|entry| entry.rows_done(key).is_some()) {
                counts.queued_windows += 1;
                counts.queued_bytes += entry.bytes;
            }
        }
        all
    }
}

/// What an earlier run has left.
fn found_in(spool: &Spool, keys: &[String]) -> BTreeMap<u64, Entry> {
    let (mut entries, mut orphans) = (BTreeMap::new(), 0);
    for (name, bytes) in spool.list() {
        let Some((number, mut marks)) = marks::parse_file_name(&name) else { continue };
        marks::adopt(&mut marks, keys);
        orphans += usize::from(marks.iter().any(|mark| mark.rows.is_some() && !keys.contains(&mark.key)));
        entries.insert(number, Entry { place: Place::File(name), bytes, marks, arrived: Instant::now() });
    }
    if orphans > 0 {
        log::warn!(
            "{orphans} windows in the spool are for a collector that is not given; they stay until it is full"
        );
    }
    entries
}
