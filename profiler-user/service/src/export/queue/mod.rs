//! The windows that some collector still needs: in the spool if there is one with room, else in memory.

mod progress;
mod spool;

use std::collections::BTreeMap;
use std::io;
use std::sync::{Mutex, MutexGuard};
use std::time::Instant;

use anyhow::{Context, Result};
use bytes::Bytes;
use profiler_support::sync::lock;

use self::progress::Progress;
use self::spool::Spool;
pub use self::spool::{SpoolFolder, SpoolSettings};
use super::collector::Collector;
use super::counts::{CollectorCounts, Outcome};
use super::warnings::Warnings;

/// A window costs whole blocks, which also bounds their number.
const BLOCK: u64 = 4096;
const MAX_MEMORY_BYTES: u64 = 32 << 20;

pub struct Queue {
    spool: Option<Spool>,
    max_spool_bytes: u64,
    /// What stands for each collector in a spooled window's name.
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
    storage: Storage,
    bytes: u64,
    progress: Vec<Progress>,
    arrived: Instant,
}

enum Storage {
    Memory(Bytes),
    File(String),
}

/// A window that one collector needs.
pub struct Pending {
    pub number: u64,
    pub rows_done: u32,
    pub arrived: Instant,
}

impl Entry {
    fn rows_done(&self, key: &str) -> Option<u32> {
        self.progress.iter().find(|it| it.key == key)?.rows
    }

    fn is_spooled(&self) -> bool {
        matches!(self.storage, Storage::File(_))
    }
}

impl Queue {
    pub fn open(collectors: &[Collector], settings: Option<&SpoolSettings>) -> Result<Self> {
        let (mut keys, mut state) = (Vec::new(), State::default());
        for Collector { protocol, name, url, .. } in collectors {
            keys.push(progress::key(protocol.name(), url, &keys));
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

    pub fn add(&self, window: Bytes) {
        let mut number = lock(&self.next_number);
        let progress: Vec<_> =
            self.keys.iter().map(|key| Progress { key: key.clone(), rows: Some(0) }).collect();
        let (bytes, written) = (window.len() as u64, self.write(*number, &progress, &window));
        let mut state = self.state();
        let storage = written.map(Storage::File).unwrap_or_else(|error| {
            if self.spool.is_some() {
                state.warnings.warn(format!("cannot write to the spool: {error}; windows wait in memory"));
                state.counts.iter_mut().for_each(|counts| counts.unspooled += 1);
            }
            self.make_room(&mut state, false, MAX_MEMORY_BYTES, bytes);
            Storage::Memory(window)
        });
        let entry = Entry { storage, bytes, progress, arrived: Instant::now() };
        let has_room = entry.is_spooled();
        state.entries.insert(*number, entry);
        drop(state);
        *number += 1;
        if has_room {
            self.move_to_spool();
        }
    }

    /// Returns the file's name.
    fn write(&self, number: u64, progress: &[Progress], window: &[u8]) -> io::Result<String> {
        let spool = self.spool.as_ref().ok_or(io::ErrorKind::NotFound)?;
        let bytes = window.len() as u64;
        if bytes.next_multiple_of(BLOCK) > self.max_spool_bytes {
            return Err(io::Error::other("a window is larger than --spool-size"));
        }
        self.make_room(&mut self.state(), true, self.max_spool_bytes, bytes);
        let name = progress::file_name(number, progress);
        spool.write(&name, window).map(|()| name)
    }

    /// Moves to the spool what had to wait in memory, as far as nothing newer must go for it.
    fn move_to_spool(&self) {
        let Some(spool) = &self.spool else { return };
        loop {
            let state = self.state();
            let newest = state.entries.iter().rev().find(|(_, entry)| !entry.is_spooled());
            let Some((&number, Entry { storage: Storage::Memory(window), bytes, progress, .. })) = newest
            else {
                return;
            };
            let (name, window) = (progress::file_name(number, progress), window.clone());
            let fits = used(&state, true) + bytes.next_multiple_of(BLOCK) <= self.max_spool_bytes;
            drop(state);
            if !fits || spool.write(&name, &window).is_err() {
                return;
            }
            match self.state().entries.get_mut(&number) {
                Some(entry) => entry.storage = Storage::File(name),
                None => spool.remove(&name),
            }
        }
    }

    /// Counts what will not outlast the process.
    pub fn close(&self) {
        let _writing = self.next_number.lock();
        self.move_to_spool();
        let mut state = self.state();
        let in_memory = state.entries.iter().filter(|(_, entry)| !entry.is_spooled());
        for number in in_memory.map(|(&number, _)| number).collect::<Vec<_>>() {
            self.discard(&mut state, number, Outcome::AtExit);
        }
    }

    /// Drops the oldest windows of the spool, or of memory, until `bytes` more fit.
    fn make_room(&self, state: &mut State, in_spool: bool, max_bytes: u64, bytes: u64) {
        let mut excess = (used(state, in_spool) + bytes.next_multiple_of(BLOCK)).saturating_sub(max_bytes);
        let there = state.entries.iter().filter(|(_, entry)| entry.is_spooled() == in_spool);
        let oldest = there.map_while(|(&number, entry)| {
            let is_needed = excess > 0;
            excess = excess.saturating_sub(entry.bytes.next_multiple_of(BLOCK));
            is_needed.then_some(number)
        });
        let oldest: Vec<_> = oldest.collect();
        if !oldest.is_empty() {
            let reason =
                if in_spool { "the spool is at --spool-size" } else { "the queue in memory is full" };
            state.warnings.warn(format!("{reason}; the oldest windows are dropped"));
        }
        oldest.into_iter().for_each(|number| self.discard(state, number, Outcome::Full));
    }

    fn discard(&self, state: &mut State, number: u64, outcome: Outcome) {
        let Some(entry) = state.entries.remove(&number) else { return };
        let waiting =
            state.counts.iter_mut().zip(&self.keys).filter(|(_, key)| entry.rows_done(key).is_some());
        waiting.for_each(|(counts, _)| counts.count(outcome));
        if let (Storage::File(name), Some(spool)) = (&entry.storage, &self.spool) {
            spool.remove(name);
        }
    }

    /// The oldest window after `after` that the collector needs.
    pub fn next(&self, collector: usize, after: Option<u64>) -> Option<Pending> {
        self.state().entries.range(after.map_or(0, |number| number + 1)..).find_map(|(&number, entry)| {
            let rows_done = entry.rows_done(&self.keys[collector])?;
            Some(Pending { number, rows_done, arrived: entry.arrived })
        })
    }

    pub fn holds(&self, number: u64) -> bool {
        self.state().entries.contains_key(&number)
    }

    pub fn read(&self, number: u64) -> io::Result<Bytes> {
        // With the lock held, since another collector may rename the file.
        match (self.state().entries.get(&number).map(|entry| &entry.storage), &self.spool) {
            (Some(Storage::Memory(window)), _) => Ok(window.clone()),
            (Some(Storage::File(name)), Some(spool)) => spool.read(name).map(Bytes::from),
            _ => Err(io::ErrorKind::NotFound.into()),
        }
    }

    pub fn advance(&self, collector: usize, number: u64, rows: u32) {
        self.set_progress(&mut self.state(), collector, number, Some(rows));
    }

    pub fn settle(&self, collector: usize, number: u64, outcome: Outcome) {
        let mut state = self.state();
        if state.entries.contains_key(&number) {
            state.counts[collector].count(outcome);
            self.set_progress(&mut state, collector, number, None);
        }
    }

    fn set_progress(&self, state: &mut State, collector: usize, number: u64, rows: Option<u32>) {
        let Some(entry) = state.entries.get_mut(&number) else { return };
        entry.progress.iter_mut().filter(|it| it.key == self.keys[collector]).for_each(|it| it.rows = rows);
        if entry.progress.iter().all(|it| it.rows.is_none()) {
            self.discard(state, number, Outcome::Sent);
        } else if let (Storage::File(name), Some(spool)) = (&mut entry.storage, &self.spool) {
            let new_name = progress::file_name(number, &entry.progress);
            // If it fails, a later run would repeat a part, and nothing is lost.
            if new_name != *name && spool.rename(name, &new_name).is_ok() {
                *name = new_name;
            }
        }
    }

    pub fn update_counts(&self, collector: usize, change: impl FnOnce(&mut CollectorCounts)) {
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
        let Some((number, mut progress)) = progress::parse_file_name(&name) else { continue };
        progress::adopt(&mut progress, keys);
        orphans += usize::from(progress.iter().any(|it| it.rows.is_some() && !keys.contains(&it.key)));
        let storage = Storage::File(name);
        entries.insert(number, Entry { storage, bytes, progress, arrived: Instant::now() });
    }
    if orphans > 0 {
        log::warn!(
            "{orphans} windows in the spool are for a collector that is not given; they stay until it is full"
        );
    }
    entries
}

/// The bytes that the spool holds, or that memory does.
fn used(state: &State, in_spool: bool) -> u64 {
    let there = state.entries.values().filter(|entry| entry.is_spooled() == in_spool);
    there.map(|entry| entry.bytes.next_multiple_of(BLOCK)).sum()
}
