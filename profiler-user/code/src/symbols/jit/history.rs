//! Every piece of code that a runtime has announced. Addresses are reused, so a name depends on the time.

use std::ops::Range;

use foldhash::HashMap;

/// An entry is indexed at the first of these sizes, as powers of two, at which it touches few buckets.
const BUCKET_SHIFTS: [u32; 3] = [10, 18, 26];
const MAX_BUCKETS: u64 = 256;
pub const MAX_NAME_BYTES: usize = 1024;
/// Of names and index together. Past it nothing is named, since a later entry could have been missed.
pub const MAX_BYTES: usize = 256 << 20;
/// Of entries that are tried for one address.
const MAX_LOOK_BACK: usize = 1 << 14;

#[derive(Debug, PartialEq, Eq)]
pub enum JitName<'a> {
    Known(&'a str),
    /// The address changed hands at about that time.
    InDoubt,
    Unlisted,
}

pub struct History {
    pub max_bytes: usize,
    entries: Vec<Entry>,
    names: String,
    /// The entries that touch each stretch of addresses, oldest first.
    buckets: HashMap<(u32, u64), Vec<u32>>,
    bytes: usize,
}

struct Entry {
    addresses: Range<u64>,
    name: Range<u32>,
    /// It was written at some time in this range.
    written_ns: Range<u64>,
}

impl Default for History {
    fn default() -> Self {
        let (entries, names, buckets) = Default::default();
        Self { max_bytes: MAX_BYTES, entries, names, buckets, bytes: 0 }
    }
}

impl History {
    pub fn is_full(&self) -> bool {
        self.bytes == usize::MAX
    }

    pub fn bytes(&self) -> usize {
        if self.is_full() { 0 } else { self.bytes }
    }

    /// Stops naming for good, when the rest of a file cannot be read.
    pub fn give_up(&mut self) {
        *self = Self { bytes: usize::MAX, ..Self::default() };
    }

    pub fn add(&mut self, start: u64, size: u64, name: &[u8], written_ns: Range<u64>) {
        let Some(end) = start.checked_add(size).filter(|_| size > 0) else { return };
        let Some(shift) = BUCKET_SHIFTS.into_iter().find(|shift| size >> shift < MAX_BUCKETS) else { return };
        let buckets = start >> shift..((end - 1) >> shift) + 1;
        let name = String::from_utf8_lossy(&name[..name.len().min(MAX_NAME_BYTES)]);
        let bytes = size_of::<Entry>() + name.len() + 48 * (buckets.end - buckets.start) as usize;
        self.bytes = self.bytes.saturating_add(bytes);
        if self.bytes > self.max_bytes {
            return self.give_up();
        }
        buckets.for_each(|bucket| {
            self.buckets.entry((shift, bucket)).or_default().push(self.entries.len() as u32)
        });
        let from = self.names.len() as u32;
        self.names.push_str(&name);
        self.entries.push(Entry { addresses: start..end, name: from..self.names.len() as u32, written_ns });
    }

    /// The name that the address had at `time_ns`.
    pub fn name(&self, address: u64, time_ns: u64) -> JitName<'_> {
        let mut buckets = BUCKET_SHIFTS
            .map(|shift| self.buckets.get(&(shift, address >> shift)).map_or(&[][..], Vec::as_slice));
        let has_too_many = buckets.iter().map(|bucket| bucket.len()).sum::<usize>() > MAX_LOOK_BACK;
        let newest_first = std::iter::from_fn(|| {
            buckets.iter_mut().max_by_key(|bucket| bucket.last().copied())?.split_off_last()
        });
        let newest_first = newest_first.take(MAX_LOOK_BACK).map(|&index| &self.entries[index as usize]);
        let (mut possible, mut announced_later) = (None, None);
        for entry in newest_first.filter(|entry| entry.addresses.contains(&address)) {
            let name = &self.names[entry.name.start as usize..entry.name.end as usize];
            if entry.written_ns.start > time_ns {
                announced_later = Some(name);
            } else if possible.replace(name).is_some_and(|newer| newer != name) {
                return JitName::InDoubt;
            } else if entry.written_ns.end <= time_ns {
                return JitName::Known(name);
            }
        }
        match possible.or(announced_later) {
            _ if has_too_many => JitName::InDoubt,
            Some(name) => JitName::Known(name),
            None => JitName::Unlisted,
        }
    }
}
