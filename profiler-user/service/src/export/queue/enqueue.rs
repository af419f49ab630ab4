//! Adds windows to the queue, and moves them from memory to the spool when it has room again.

use std::io;
use std::time::Instant;

use bytes::Bytes;
use profiler_support::sync::lock;

use super::entries::{BLOCK, Entry, Queue, Storage, used};
use super::progress::{self, Progress};
use crate::export::counts::Outcome;

const MAX_MEMORY_BYTES: u64 = 32 << 20;

impl Queue {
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
        let in_memory =
            state.entries.iter().filter(|(_, entry)| !entry.is_spooled()).map(|(&number, _)| number);
        for number in in_memory.collect::<Vec<_>>() {
            self.discard(&mut state, number, Outcome::AtExit);
        }
    }
}
