//! Where a new window goes, and what goes to make room for it.

use std::io;
use std::time::Instant;

use bytes::Bytes;
use profiler_support::sync::lock;

use super::marks::{self, Mark};
use super::{Entry, Fate, Place, Queue, State};

const MAX_MEMORY_BYTES: u64 = 32 << 20;
/// A window costs whole blocks, which also bounds their number.
const BLOCK: u64 = 4096;

impl Queue {
    pub fn add(&self, window: Bytes) {
        let mut number = lock(&self.next_number);
        let marks: Vec<_> = self.keys.iter().map(|key| Mark { key: key.clone(), rows: Some(0) }).collect();
        let (bytes, written) = (window.len() as u64, self.write(*number, &marks, &window));
        let mut state = self.state();
        let place = written.map(Place::File).unwrap_or_else(|error| {
            if self.spool.is_some() {
                state.warnings.warn(format!("cannot write to the spool: {error}; windows wait in memory"));
                state.counts.iter_mut().for_each(|counts| counts.unspooled += 1);
            }
            self.make_room(&mut state, false, MAX_MEMORY_BYTES, bytes);
            Place::Memory(window)
        });
        let entry = Entry { place, bytes, marks, arrived: Instant::now() };
        let has_room = entry.is_spooled();
        state.entries.insert(*number, entry);
        drop(state);
        *number += 1;
        if has_room {
            self.spill();
        }
    }

    /// Returns the file's name.
    fn write(&self, number: u64, marks: &[Mark], window: &[u8]) -> io::Result<String> {
        let spool = self.spool.as_ref().ok_or(io::ErrorKind::NotFound)?;
        let bytes = window.len() as u64;
        if bytes.next_multiple_of(BLOCK) > self.max_spool_bytes {
            return Err(io::Error::other("a window is larger than --spool-size"));
        }
        self.make_room(&mut self.state(), true, self.max_spool_bytes, bytes);
        let name = marks::file_name(number, marks);
        spool.write(&name, window).map(|()| name)
    }

    /// Moves to the spool what had to wait in memory, as far as nothing newer must go for it.
    fn spill(&self) {
        let Some(spool) = &self.spool else { return };
        loop {
            let state = self.state();
            let newest = state.entries.iter().rev().find(|(_, entry)| !entry.is_spooled());
            let Some((&number, Entry { place: Place::Memory(window), bytes, marks, .. })) = newest else {
                return;
            };
            let (name, window) = (marks::file_name(number, marks), window.clone());
            let fits = used(&state, true) + bytes.next_multiple_of(BLOCK) <= self.max_spool_bytes;
            drop(state);
            if !fits || spool.write(&name, &window).is_err() {
                return;
            }
            match self.state().entries.get_mut(&number) {
                Some(entry) => entry.place = Place::File(name),
                None => spool.remove(&name),
            }
        }
    }

    /// Drops the oldest windows of the spool, or of memory, until `bytes` more fit.
    pub(super) fn make_room(&self, state: &mut State, in_spool: bool, max_bytes: u64, bytes: u64) {
        let mut excess = (used(state, in_spool) + bytes.next_multiple_of(BLOCK)).saturating_sub(max_bytes);
        let there = state.entries.iter().filter(|(_, entry)| entry.is_spooled() == in_spool);
        let oldest = there.map_while(|(&number, entry)| {
            let is_needed = excess > 0;
            excess = excess.saturating_sub(entry.bytes.next_multiple_of(BLOCK));
            is_needed.then_some(number)
        });
        let oldest: Vec<_> = oldest.collect();
        if !oldest.is_empty() {
            let place = if in_spool { "the spool is at --spool-size" } else { "the queue in memory is full" };
            state.warnings.warn(format!("{place}; the oldest windows are dropped"));
        }
        oldest.into_iter().for_each(|number| self.discard(state, number, Fate::Full));
    }

    /// Counts what will not outlast the process.
    pub fn close(&self) {
        let _writing = self.next_number.lock();
        self.spill();
        let mut state = self.state();
        let in_memory =
            state.entries.iter().filter(|(_, entry)| !entry.is_spooled()).map(|(&number, _)| number);
        for number in in_memory.collect::<Vec<_>>() {
            self.discard(&mut state, number, Fate::AtExit);
        }
    }
}

fn used(state: &State, in_spool: bool) -> u64 {
    let there = state.entries.values().filter(|entry| entry.is_spooled() == in_spool);
    there.map(|entry| entry.bytes.next_multiple_of(BLOCK)).sum()
}
