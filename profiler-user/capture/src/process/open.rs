//! Opening the very file that a process mapped, even if its path now leads elsewhere or nowhere.

use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;

use profiler_code::binary::{ExecutedFiles, ForeignFile, Handle, broker, magic};
use profiler_common::record::ImageKey;
use profiler_support::clock;

use super::mapping::{FileName, Listing, Mapping, without_deleted_mark};
use super::procfs;

/// A sampled thread, and the other tasks through whose `/proc` entries its files can be reached.
#[derive(Clone, Copy, Default)]
pub struct ProcessView {
    pub tid: u32,
    pub pid: u32,
    /// It may outlive the process and share its root; 0 if unknown.
    pub parent: u32,
    pub image: ImageKey,
    /// On `CLOCK_MONOTONIC`, if we saw it happen.
    pub forked_ns: Option<u64>,
}

pub struct Opened {
    pub file: ForeignFile,
    pub root: Option<Handle>,
    /// The file is on an overlay, so the kernel may know it by another inode number.
    pub is_layered: bool,
}

impl ProcessView {
    pub fn of(pid: u32) -> Self {
        Self { tid: pid, pid, ..Self::default() }
    }

    pub fn root(self) -> Option<Handle> {
        self.roots().next()
    }

    fn roots(self) -> impl Iterator<Item = Handle> {
        let others = [self.parent, std::process::id()].map(|pid| (pid, pid));
        let tasks = self.own_tasks().map(move |tid| (self.pid, tid)).chain(others);
        tasks.filter_map(|(pid, tid)| Handle::in_proc(pid, tid, "root").ok())
    }

    fn own_tasks(self) -> impl Iterator<Item = u32> {
        [self.tid].into_iter().chain((self.pid != self.tid).then_some(self.pid))
    }

    /// All of the process's mappings. A task that has ended shows none, even if it is the leader.
    pub fn mappings(self) -> Listing {
        let mut listings = self.own_tasks().map(|tid| procfs::mappings(self.pid, tid));
        listings.find(|listing| !listing.is_empty()).unwrap_or_default()
    }

    pub fn open(self, mapping: &Mapping) -> Option<Opened> {
        self.open_with_root(mapping, None)
    }

    /// `saved_root` is the process's root folder from when it was still alive.
    pub fn open_with_root(self, mapping: &Mapping, saved_root: Option<Handle>) -> Option<Opened> {
        let name = mapping.file()?;
        // The root first, as the process may end at any moment.
        let root = saved_root.or_else(|| self.root());
        let has_its_path = |file: &ForeignFile| {
            file.handle().path().is_ok_and(|path| {
                without_deleted_mark(path.as_os_str().as_bytes()).ends_with(name.path.as_os_str().as_bytes())
            })
        };
        let is_it = |file: &ForeignFile| is_same_inode(file, name) || is_layered(file) && has_its_path(file);
        let through_proc = |entry: &str| {
            let links = self.own_tasks().filter_map(|tid| Handle::in_proc(self.pid, tid, entry).ok());
            first_that(links, is_it)
        };
        let mapped_at = |mapping: &Mapping| {
            through_proc(&format!("map_files/{:x}-{:x}", mapping.addresses.start.0, mapping.addresses.end.0))
        };
        let by_path = || {
            let roots = root.clone().into_iter().chain(self.roots());
            let found = roots.filter_map(|root| root.below(&name.path).ok());
            first_that(found, |file| is_same_inode(file, name) && is_unchanged(file, name))
        };
        let under_other_bounds = || {
            let same_file = |other: &Mapping| other.file().is_some_and(|other| other.inode == name.inode);
            self.mappings()
                .iter()
                .filter(|(other, _)| same_file(other))
                .find_map(|(other, _)| mapped_at(other))
        };
        let file = mapped_at(mapping)
            .or_else(by_path)
            .or_else(|| through_proc("exe"))
            .or_else(under_other_bounds)?;
        let file = file.ok()?;
        Some(Opened { is_layered: is_layered(&file), file, root })
    }
}

impl Opened {
    /// For a program that has ended, and whose file is gone.
    pub fn among(executed: &mut ExecutedFiles, name: &FileName) -> Option<Self> {
        let file = executed.find(name.inode, |file| is_same_inode(file, name) && is_unchanged(file, name))?;
        Some(Self { is_layered: is_layered(&file), file, root: Handle::at("/").ok() })
    }
}

/// A file that hangs ends the search with its error, since other ways to it would only hang too.
fn first_that(
    handles: impl Iterator<Item = Handle>,
    is_it: impl Fn(&ForeignFile) -> bool,
) -> Option<io::Result<ForeignFile>> {
    handles.map(ForeignFile::open).find(|opened| opened.as_ref().map_or_else(broker::is_timeout, &is_it))
}

/// A file that an overlay has copied up keeps its old inode number, while older kernels report the new one.
fn is_layered(file: &ForeignFile) -> bool {
    file.facts.file_system == magic::OVERLAY
}

fn is_same_inode(file: &ForeignFile, name: &FileName) -> bool {
    let stamp = file.facts.stamp;
    (stamp.device, stamp.inode) == (name.device, name.inode)
        // These report a device for each layer or subvolume, and an overlay puts the layer in the inode
        // number's high bits.
        || matches!(file.facts.file_system, magic::OVERLAY | magic::BTRFS | magic::BCACHEFS)
            && stamp.inode as u32 == name.inode as u32
}

/// An inode's number is reused as soon as it is free, and its content can be overwritten in place.
fn is_unchanged(file: &ForeignFile, name: &FileName) -> bool {
    // Renaming moves only the change time, and a copy from elsewhere may be dated in the future.
    let is_older =
        clock::to_monotonic(file.facts.stamp.modified_ns.min(file.facts.changed_ns)) <= name.seen_ns;
    is_older
        && (name.generation == 0
            || file.local().and_then(generation).is_none_or(|now| now == name.generation as u32))
}

pub fn generation(file: &File) -> Option<u32> {
    let mut generation: libc::c_long = 0;
    // SAFETY: the request writes at most one `long`.
    let result = unsafe { libc::ioctl(file.as_raw_fd(), libc::FS_IOC_GETVERSION, &raw mut generation) };
    (result == 0).then_some(generation as u32)
}

#[cfg(test)]
mod tests {
    use std::fs;
    use std::os::unix::fs::MetadataExt;
    use std::time::{Duration, SystemTime};

    use profiler_common::address::{Address, FileOffset};

    use super::*;
    use crate::process::Backing;

    #[test]
    fn a_path_is_used_only_while_it_leads_to_what_was_mapped() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("app");
        fs::write(&path, "first").unwrap();
        let metadata = fs::metadata(&path).unwrap();
        let mapped_at = |seen_ns| {
            let backing =
                Backing::new(path.as_os_str().as_encoded_bytes(), metadata.dev(), metadata.ino(), 0, seen_ns);
            let ended = ProcessView::of(0);
            ended
                .open(&Mapping { addresses: Address(0)..Address(1), offset: FileOffset(0), backing })
                .is_some()
        };
        assert!(mapped_at(clock::monotonic_ns()));
        assert!(!mapped_at(1), "written after it was mapped");

        let other = File::create(folder.path().join("other")).unwrap();
        other.set_modified(SystemTime::now() - Duration::from_secs(60)).unwrap();
        fs::rename(folder.path().join("other"), &path).unwrap();
        assert!(!mapped_at(clock::monotonic_ns()), "replaced by another inode");
    }
}
