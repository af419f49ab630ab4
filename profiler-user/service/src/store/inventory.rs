//! Counts what a store holds, and removes its files in the order in which they were written.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BinaryHeap};

use profiler_support::files::Folder;

use super::layout::{self, SLOT_NS, StoreFile, floor, hour_name};
use super::order::WriteOrder;

/// It keeps only sums, by hour, since a store may have millions of files.
#[derive(Default)]
pub(super) struct Inventory(BTreeMap<i64, Usage>);

#[derive(Clone, Copy)]
struct Usage {
    windows: u64,
    bytes: u64,
    /// None of the hour's files was written before this.
    oldest_ms: i64,
}

/// The derived order is that in which things go.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Candidate {
    written_ms: i64,
    hour: i64,
    /// `None` stands for all the hour's files, until they are listed.
    file: Option<Kept>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Kept {
    kind: Kind,
    name: String,
    bytes: u64,
}

/// An hour's sum is of use until its first window goes, and an index until its last one does.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Kind {
    HourSum,
    Window,
    Index,
}

impl Inventory {
    pub fn windows(&self) -> u64 {
        self.0.values().map(|usage| usage.windows).sum()
    }

    pub fn bytes(&self) -> u64 {
        self.0.values().map(|usage| usage.bytes).sum()
    }

    pub fn add_window(&mut self, hour: i64, bytes: u64, written_ms: i64) {
        let usage = self.0.entry(hour).or_insert(Usage { windows: 0, bytes: 0, oldest_ms: written_ms });
        usage.windows += 1;
        usage.bytes += bytes;
        usage.oldest_ms = usage.oldest_ms.min(written_ms);
    }

    /// For when the order has changed.
    pub fn forget_times(&mut self) {
        self.0.values_mut().for_each(|usage| usage.oldest_ms = i64::MIN);
    }

    /// Takes stock of an hour, and returns its files.
    pub fn measure(&mut self, root: &Folder, order: &WriteOrder, hour: i64) -> Vec<Candidate> {
        let folder = root.child(hour_name(hour));
        let (mut files, mut indexes, mut slot_ends) = (Vec::new(), Vec::new(), BTreeMap::new());
        let candidate = |written_ms, kind, name, bytes| Candidate {
            written_ms,
            hour,
            file: Some(Kept { kind, name, bytes }),
        };
        for (name, status) in folder.iter().flat_map(Folder::files) {
            match layout::parse_file(&name, hour) {
                Some(StoreFile::Window(time)) => {
                    let written_ms = order.written_ms(&time);
                    let slot_end = slot_ends.entry(floor(time.start, SLOT_NS)).or_insert(written_ms);
                    *slot_end = written_ms.max(*slot_end);
                    files.push(candidate(written_ms, Kind::Window, name, status.st_size as u64));
                }
                Some(index) => indexes.push((index, name, status.st_size as u64)),
                None => {}
            }
        }
        let (windows, first_ms) = (files.len() as u64, files.iter().map(|file| file.written_ms).min());
        for (index, name, bytes) in indexes {
            let (kind, written_ms) = match index {
                StoreFile::Index(slot) => (Kind::Index, slot_ends.get(&slot).copied()),
                _ => (Kind::HourSum, first_ms),
            };
            files.push(candidate(written_ms.unwrap_or(i64::MIN), kind, name, bytes));
        }
        let bytes = files.iter().flat_map(|it| &it.file).map(|file| file.bytes).sum();
        let oldest_ms = files.iter().map(|file| file.written_ms).min().unwrap_or(i64::MIN);
        self.0.insert(hour, Usage { windows, bytes, oldest_ms });
        files
    }

    /// Removes the oldest file for as long as `is_due` holds for the time at which it was written and the store's
    /// size. The last window always stays. Returns how many windows went.
    pub fn remove_oldest(
        &mut self,
        root: &Folder,
        order: &WriteOrder,
        is_due: impl Fn(i64, u64) -> bool,
    ) -> u64 {
        let unlisted =
            |hour, usage: &Usage| Reverse(Candidate { written_ms: usage.oldest_ms, hour, file: None });
        let mut queue: BinaryHeap<_> = self.0.iter().map(|(&hour, usage)| unlisted(hour, usage)).collect();
        let mut removed = 0;
        while let Some(Reverse(Candidate { written_ms, hour, file })) = queue.pop() {
            if !is_due(written_ms, self.bytes()) {
                self.0.entry(hour).and_modify(|usage| usage.oldest_ms = written_ms);
                break;
            }
            match file {
                Some(file) => removed += self.remove(root, hour, &file),
                None => {
                    let files = self.measure(root, order, hour);
                    // Its turn may be further off than it seemed, and its list should not wait in memory.
                    if queue.peek().is_some_and(|next| next.0.written_ms < self.0[&hour].oldest_ms) {
                        queue.push(unlisted(hour, &self.0[&hour]));
                    } else {
                        queue.extend(files.into_iter().map(Reverse));
                    }
                }
            }
            if self.0.get(&hour).is_some_and(|usage| usage.windows == 0 && usage.bytes == 0) {
                root.remove_child_if_empty(&hour_name(hour));
                self.0.remove(&hour);
            }
        }
        removed
    }

    /// Returns how many windows went.
    fn remove(&mut self, root: &Folder, hour: i64, file: &Kept) -> u64 {
        let windows = u64::from(file.kind == Kind::Window);
        let is_last = windows == 1 && self.windows() == 1;
        if is_last || root.child(hour_name(hour)).and_then(|folder| folder.remove(&file.name)).is_err() {
            return 0;
        }
        self.0.entry(hour).and_modify(|usage| {
            usage.windows -= windows;
            usage.bytes -= file.bytes;
        });
        windows
    }
}
