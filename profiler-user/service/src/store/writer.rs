//! Adds windows to a store, and decides when the oldest must go.

use std::collections::VecDeque;
use std::fs::File;
use std::io::{self, ErrorKind, Write};
use std::ops::Range;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result};
use profiler_support::clock::{MILLISECOND_NS, SECOND_NS};
use profiler_support::files::{Folder, Owner, is_disk_full, is_temporary};

use super::budget::QueryBudget;
use super::claim::claim;
use super::indexer::Indexer;
use super::inventory::Inventory;
use super::layout::{self, ALL_TIME, HOUR_NS, SLOT_NS, Window, floor, hour_name};
use super::order::{Uptime, WriteOrder};
use super::privacy;
use crate::encoded::EncodedWindow;

/// How often old windows make way for one write to a full disk. The second time allows for the file system's own
/// blocks. More would wipe the store when something else takes all the room that is freed.
const EVICTIONS_FOR_A_WRITE: usize = 2;

#[derive(Clone, Copy, Debug)]
pub struct Retention {
    pub age: Option<Duration>,
    /// Of windows and their indexes. The newest window stays, whatever its size.
    pub bytes: u64,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Counts {
    /// In the store now, like `bytes`.
    pub windows: u64,
    pub bytes: u64,
    /// Windows that wait in memory until the disk takes them.
    pub held: u64,
    /// By this process, like those below.
    pub written: u64,
    /// Windows that had to give up their place in memory.
    pub failed: u64,
    pub expired: u64,
    /// Old windows that were removed because the disk was full.
    pub evicted: u64,
}

pub struct Store {
    path: PathBuf,
    root: Folder,
    _lock: File,
    retention: Retention,
    inventory: Inventory,
    order: WriteOrder,
    /// Whether the windows that were there at the start have their place in the order.
    has_ordered_found: bool,
    /// Oldest first.
    held: VecDeque<EncodedWindow>,
    counts: Counts,
    indexer: Indexer,
    budget: QueryBudget,
}

impl Store {
    /// Makes the folder if it is missing. `owner` is the user and group of whoever called sudo.
    pub fn open(path: &Path, retention: Retention, owner: Owner) -> Result<Self> {
        let context = || format!("cannot use {} as a store", path.display());
        let (root, _lock) = claim(path, owner).with_context(context)?;
        let mut store = Self {
            path: path.into(),
            order: WriteOrder::load(&root),
            root,
            _lock,
            retention,
            inventory: Inventory::default(),
            has_ordered_found: false,
            held: VecDeque::new(),
            counts: Counts::default(),
            indexer: Indexer::default(),
            budget: QueryBudget::default(),
        };
        store.take_stock().with_context(context)?;
        Ok(store)
    }

    /// Bounds the memory for indexing, and for the windows that wait for the disk.
    pub fn within(self, budget: QueryBudget) -> Self {
        Self { budget, ..self }
    }

    fn take_stock(&mut self) -> Result<()> {
        let hours = layout::hours(&self.path)?;
        self.inventory = Inventory::default();
        for &hour in &hours {
            remove_temporaries(&self.root, hour);
            self.inventory.measure(&self.root, &self.order, hour);
        }
        if let Some(latest) =
            hours.iter().rev().find_map(|&hour| layout::windows_in(&self.path, hour).ok()?.pop())
        {
            self.indexer.enter(&self.path, floor(latest.start_ns, SLOT_NS), &self.budget);
        }
        Ok(())
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    pub fn counts(&self) -> Counts {
        let (windows, bytes, held) =
            (self.inventory.windows(), self.inventory.bytes(), self.held.len() as u64);
        Counts { windows, bytes, held, ..self.counts }
    }

    /// A window that cannot be written waits in memory, and is tried again with the next.
    pub fn add(&mut self, window: impl Into<EncodedWindow>) -> Result<()> {
        self.add_at(window, Uptime::now())
    }

    pub(super) fn add_at(&mut self, window: impl Into<EncodedWindow>, uptime: Uptime) -> Result<()> {
        let window = window.into();
        let start = window.time.start;
        self.follow_sharing();
        self.put_in_order(&window.time, uptime);
        if let Some(slot) = self.indexer.take_finished() {
            self.inventory.measure(&self.root, &self.order, floor(slot, HOUR_NS));
        }
        self.held.push_back(window);
        let outcome = self.write_held();
        self.bound_held();
        self.indexer.enter(&self.path, floor(start, SLOT_NS), &self.budget);
        if let Err(error) = self.order.save(&self.root) {
            log::debug!("the windows' order is not saved: {error}");
        }
        outcome.with_context(|| format!("cannot write a window to {}", self.path.display()))
    }

    /// The choice to share the store, or to stop that, needs no restart.
    fn follow_sharing(&mut self) {
        let chosen = privacy::chosen_group(&self.root);
        if chosen != self.root.shared_with {
            self.root.shared_with = chosen;
            privacy::protect(&self.root, &self.path);
        }
    }

    fn put_in_order(&mut self, time: &Range<i64>, uptime: Uptime) {
        let mut found_until = None;
        if !std::mem::replace(&mut self.has_ordered_found, true) {
            if self.order.is_empty()
                && let Some(last_write) = windows(&self.path, ALL_TIME).filter_map(modified_ns).max()
            {
                self.order.start_from(last_write.clamp(0, time.start));
            }
            let starts = windows(&self.path, time.start..i64::MAX).map(|window| window.start_ns);
            found_until = starts.filter(|&start| start > time.start && !self.order.knows(start)).max();
            self.inventory.forget_times();
        }
        if self.order.add(time, uptime, found_until) {
            self.inventory.forget_times();
        }
    }

    /// Returns how it went for the newest.
    fn write_held(&mut self) -> io::Result<()> {
        let mut outcome = Ok(());
        for window in std::mem::take(&mut self.held) {
            // Another error may have to do with one hour's folder alone.
            if !outcome.as_ref().is_err_and(is_disk_full) {
                outcome = self.make_room_and_write(&window);
            }
            match outcome {
                Ok(()) => self.counts.written += 1,
                Err(_) => self.held.push_back(window),
            }
        }
        outcome
    }

    fn bound_held(&mut self) {
        let mut bytes: usize = self.held.iter().map(|window| window.pprof.len()).sum();
        while self.held.len() > 1 && bytes > self.budget.for_kept_windows() {
            bytes -= self.held.pop_front().map_or(0, |oldest| oldest.pprof.len());
            self.counts.failed += 1;
        }
    }

    fn make_room_and_write(&mut self, window: &EncodedWindow) -> io::Result<()> {
        let needed = window.pprof.len() as u64;
        // Room is made first, so that the cap holds at every moment if two windows fit.
        self.expire(needed);
        let mut written = self.write(window);
        if written.as_ref().is_err_and(|error| error.kind() == ErrorKind::NotFound) && self.reopen().is_ok() {
            written = self.write(window);
        }
        for _ in 0..EVICTIONS_FOR_A_WRITE {
            if written.as_ref().is_err_and(is_disk_full) {
                let smaller = self.inventory.bytes().saturating_sub(needed);
                self.counts.evicted +=
                    self.inventory.remove_oldest(&self.root, &self.order, |_, bytes| bytes > smaller);
                written = self.write(window);
            }
        }
        // The window before it had to stay until now.
        written.map(|()| self.expire(0))
    }

    /// For when somebody has removed the store.
    fn reopen(&mut self) -> Result<()> {
        (self.root, self._lock) = claim(&self.path, self.root.owner)?;
        self.take_stock()
    }

    fn write(&mut self, window: &EncodedWindow) -> io::Result<()> {
        let mut time = window.time.clone();
        let folder = self.root.create_child(&hour_name(time.start))?;
        // The clock may have been set back.
        while let Ok(Some(_)) = folder.status_of(layout::window_name(&time)) {
            time.end += MILLISECOND_NS;
        }
        folder.write(&layout::window_name(&time), |file| file.write_all(&window.pprof))?;
        let written_ms = self.order.written_ms(&time);
        self.inventory.add_window(floor(time.start, HOUR_NS), window.pprof.len() as u64, written_ms);
        Ok(())
    }

    /// Applies the retention, and leaves `room` below its size.
    fn expire(&mut self, room: u64) {
        let Retention { age, bytes: max_bytes } = self.retention;
        let age_ms = age.and_then(|age| i64::try_from(age.as_millis()).ok());
        let limit_ms = age_ms.map(|age| self.order.now_ms().saturating_sub(age));
        let is_due =
            |written_ms, bytes| limit_ms.is_some_and(|limit| written_ms <= limit) || bytes + room > max_bytes;
        self.counts.expired += self.inventory.remove_oldest(&self.root, &self.order, is_due);
    }
}

/// Those that can be listed.
fn windows(store: &Path, range: Range<i64>) -> impl Iterator<Item = Window> {
    layout::list_by_hour(store, range).into_iter().flatten().flat_map(Result::unwrap_or_default)
}

fn modified_ns(window: Window) -> Option<i64> {
    let status = window.path.symlink_metadata().ok()?;
    status.mtime().checked_mul(SECOND_NS as i64)?.checked_add(status.mtime_nsec())
}

/// Those that a killed writer left.
fn remove_temporaries(root: &Folder, hour: i64) {
    let Ok(folder) = root.child(hour_name(hour)) else { return };
    for name in folder.names().into_iter().flatten().filter(|name| is_temporary(name)) {
        _ = folder.remove(&name);
    }
}
