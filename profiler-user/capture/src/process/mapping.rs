//! One process's executable mappings.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::ffi::OsStr;
use std::ops::Range;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::sync::Arc;

use profiler_code::binary::VDSO_PATH;
use profiler_common::address::{Address, FileOffset};

/// Linux's own default limit for all of a process's mappings.
const MAX_MAPPINGS: usize = 1 << 16;

/// All of a process's mappings in order, each with whether it is executable.
pub type Listing = Vec<(Mapping, bool)>;

#[derive(Clone, Debug, PartialEq)]
pub struct Mapping {
    pub addresses: Range<Address>,
    /// In the file, of the first address.
    pub offset: FileOffset,
    pub backing: Backing,
}

#[derive(Clone, Debug, PartialEq)]
pub enum Backing {
    Anonymous,
    Vdso,
    File(Arc<FileName>),
}

#[derive(Debug, PartialEq)]
pub struct FileName {
    pub path: PathBuf,
    pub device: u64,
    pub inode: u64,
    /// Tells apart files that had the same inode number; 0 if unknown.
    pub generation: u64,
    /// When it was seen mapped, on `CLOCK_MONOTONIC`.
    pub seen_ns: u64,
}

impl Backing {
    /// From a name as perf records and `/proc/PID/maps` give it.
    pub fn new(name: &[u8], device: u64, inode: u64, generation: u64, seen_ns: u64) -> Self {
        if inode == 0 {
            return if name == VDSO_PATH.as_bytes() { Self::Vdso } else { Self::Anonymous };
        }
        let path = OsStr::from_bytes(without_deleted_mark(name));
        Self::File(Arc::new(FileName { path: path.into(), device, inode, generation, seen_ns }))
    }
}

pub fn without_deleted_mark(path: &[u8]) -> &[u8] {
    path.strip_suffix(b" (deleted)").unwrap_or(path)
}

/// Whether this is one of the names that the kernel gives to anonymous memory that is shared. It has an inode like a file.
pub fn is_shared_memory(path: &[u8]) -> bool {
    ["/dev/zero", "/anon_hugepage", "/SYSV"].iter().any(|start| path.starts_with(start.as_bytes()))
}

impl Mapping {
    pub fn file(&self) -> Option<&Arc<FileName>> {
        match &self.backing {
            Backing::File(name) => Some(name),
            _ => None,
        }
    }

    /// The name of its file, without the folder.
    pub fn file_name(&self) -> Option<Cow<'_, str>> {
        Some(self.file()?.path.file_name()?.to_string_lossy())
    }

    /// `exec` maps the executable first, and `/proc` lists it first. So only an image's first mapping names it.
    pub fn executable_name(&self, is_first: bool) -> Option<Arc<str>> {
        if is_first { self.file_name().map(Arc::from) } else { None }
    }

    pub fn offset_of(&self, address: Address) -> FileOffset {
        FileOffset(address.0.wrapping_sub(self.addresses.start.0).wrapping_add(self.offset.0))
    }

    fn part(&self, addresses: Range<Address>) -> Self {
        Self { offset: self.offset_of(addresses.start), addresses, backing: self.backing.clone() }
    }
}

/// The kernel reports no unmapping, so a mapping stays until another covers it. `T` is what the caller
/// has worked out about each.
#[derive(Clone, Default)]
pub struct Mappings<T>(BTreeMap<Address, Entry<T>>);

#[derive(Clone)]
pub struct Entry<T> {
    pub mapping: Mapping,
    /// When it was mapped; 0 if unknown.
    pub since_ns: u64,
    pub cached: T,
}

impl<T: Clone + Default> Mappings<T> {
    pub fn insert(&mut self, mapping: Mapping, since_ns: u64) {
        let Range { start, end } = mapping.addresses;
        if start >= end {
            return;
        }
        if self.0.len() >= MAX_MAPPINGS {
            self.0.clear();
        }
        while let Some((&old_start, _)) =
            self.0.range(..end).next_back().filter(|(_, old)| old.mapping.addresses.end > start)
            && let Some(old) = self.0.remove(&old_start)
        {
            for rest in
                [old_start..start, end..old.mapping.addresses.end].into_iter().filter(|rest| !rest.is_empty())
            {
                self.0.insert(rest.start, Entry { mapping: old.mapping.part(rest), ..old.clone() });
            }
        }
        self.0.insert(start, Entry { mapping, since_ns, cached: T::default() });
    }

    pub fn entries(&self) -> impl Iterator<Item = &Entry<T>> {
        self.0.values()
    }

    pub fn get(&self, address: Address) -> Option<&Entry<T>> {
        let (_, entry) = self.0.range(..=address).next_back()?;
        entry.mapping.addresses.contains(&address).then_some(entry)
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #![proptest_config(profiler_testing::seeded(256))]

        #[test]
        fn every_address_belongs_to_the_last_mapping_over_it(ranges in prop::collection::vec((0..64u64, 0..20u64), 0..20)) {
            let mut mappings = Mappings::<()>::default();
            let mut expected = [None; 84];
            for (number, &(start, length)) in ranges.iter().enumerate() {
                let offset = 1000 * number as u64;
                mappings.insert(Mapping { addresses: Address(start)..Address(start + length), offset: FileOffset(offset), backing: Backing::Anonymous }, 0);
                (0..length).for_each(|at| expected[(start + at) as usize] = Some(FileOffset(offset + at)));
            }
            for (address, offset) in (0..).map(Address).zip(expected) {
                prop_assert_eq!(mappings.get(address).map(|entry| entry.mapping.offset_of(address)), offset);
            }
        }
    }
}
