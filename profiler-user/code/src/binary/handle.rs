//! The folders and files of other processes, found by the broker. A call that would hang times out.

use std::fs::File;
use std::hash::Hash;
use std::io::{self, Read, Seek};
use std::os::fd::{AsFd, AsRawFd, OwnedFd};
use std::path::{Path, PathBuf};
use std::sync::Arc;

use rustix::fs::{FileType, MemfdFlags, Mode, OFlags, memfd_create, openat};

use super::broker::{self, Request, Resource};
use super::file::{FileStatus, Stamp};
use super::locality::{is_root_device, our_root};

/// A file or folder that was found but not opened. It stays usable after its process has ended, and keeps its
/// file system mounted.
#[derive(Clone, Debug)]
pub struct Handle {
    descriptor: Arc<OwnedFd>,
    device: u64,
    inode: u64,
}

impl Handle {
    /// Follows links, so the path must be our own.
    pub fn at(path: impl AsRef<Path>) -> io::Result<Self> {
        Self::find(Resource::new("own path", path.as_ref()), None, path.as_ref())
    }

    /// An entry in `/proc` of a process's thread, or what it links to.
    pub fn in_proc(pid: u32, tid: u32, entry: &str) -> io::Result<Self> {
        Self::find(Resource::process(pid), None, format!("/proc/{tid}/{entry}").as_ref())
    }

    /// With this folder as the path's root, which no link leads out of.
    pub fn below(&self, path: impl AsRef<Path>) -> io::Result<Self> {
        let path = path.as_ref();
        Self::find(Resource::new((self.device, self.inode, path.parent()), path), Some(self), path)
    }

    /// Like [`Self::below`], for a caller that asks for many paths. While one of them hangs, no other is tried for it.
    pub fn below_for(&self, caller: impl Hash, path: &Path) -> io::Result<Self> {
        Self::find(Resource::new((self.device, self.inode), caller), Some(self), path)
    }

    /// Like [`Self::below`], for a file's name that is looked up many times a second.
    pub fn entry(&self, name: &str) -> io::Result<Self> {
        if is_root_device(self.device) {
            // It follows no link, so it asks no other file system.
            let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let descriptor = openat(&*self.descriptor, name, flags, Mode::empty())?;
            let status = FileStatus::cached(&descriptor)?;
            if FileType::from_raw_mode(status.mode) == FileType::RegularFile {
                return Ok(Self::new(descriptor, status.stamp));
            }
        }
        self.below(name)
    }

    /// The first so many names in this folder, without those that are not UTF-8.
    pub fn list(&self, most_names: usize) -> io::Result<Vec<String>> {
        let names = self.fetch(self.resource(), Request::List { most_names })?;
        let names = names.split(|&byte| byte == 0).filter(|name| !name.is_empty());
        Ok(names.filter_map(|name| String::from_utf8(name.into()).ok()).collect())
    }

    fn find(resource: Resource, root: Option<&Self>, path: &Path) -> io::Result<Self> {
        let root = root.map(|root| root.descriptor.as_fd());
        let request = Request::Lookup(path.into());
        // Our own root takes no lookup that could hang.
        let (status, found) = match root {
            None if path == Path::new("/") => broker::answer_here(&request, &[])?,
            _ => broker::ask(resource, request, root.as_slice())?,
        };
        Ok(Self::new(found.ok_or(rustix::io::Errno::MFILE)?, status.stamp))
    }

    pub(super) fn of_open_file(file: &OwnedFd) -> io::Result<Self> {
        Ok(Self::new(file.try_clone()?, FileStatus::cached(file)?.stamp))
    }

    fn new(descriptor: OwnedFd, Stamp { device, inode, .. }: Stamp) -> Self {
        Self { descriptor: descriptor.into(), device, inode }
    }

    pub fn status(&self) -> io::Result<FileStatus> {
        FileStatus::cached(&*self.descriptor)
    }

    pub fn is_our_root(&self) -> bool {
        our_root().is_some_and(|ours| (ours.device, ours.inode) == (self.device, self.inode))
    }

    /// As the kernel remembers it, which takes no lookup.
    pub fn path(&self) -> io::Result<PathBuf> {
        std::fs::read_link(format!("/proc/self/fd/{}", self.descriptor.as_raw_fd()))
    }

    /// The file itself comes only if it is local.
    pub(super) fn open(&self) -> io::Result<(FileStatus, Option<File>)> {
        let handle = [self.descriptor.as_fd()];
        // Our root file system counts as local, so the broker's round trip can be saved.
        let (status, local) = match is_root_device(self.device) {
            true => broker::answer_here(&Request::Open, &handle)?,
            false => broker::ask(self.resource(), Request::Open, &handle)?,
        };
        Ok((status, local.map(File::from)))
    }

    pub(super) fn resource(&self) -> Resource {
        Resource::file(self.device, self.inode)
    }

    /// Returns the stamp of what was copied.
    pub(super) fn copy_to(&self, copy: &File, most_bytes: u64) -> io::Result<Stamp> {
        let files = [self.descriptor.as_fd(), copy.as_fd()];
        Ok(broker::ask(self.resource(), Request::Copy { from: 0, most_bytes }, &files)?.0.stamp)
    }

    pub(super) fn read(&self, from: u64, most_bytes: u64) -> io::Result<Vec<u8>> {
        self.fetch(self.resource(), Request::Copy { from, most_bytes })
    }

    /// Returns the bytes that the request writes.
    fn fetch(&self, resource: Resource, request: Request) -> io::Result<Vec<u8>> {
        let mut copy = File::from(memfd_create("chunk", MemfdFlags::CLOEXEC)?);
        broker::ask(resource, request, &[self.descriptor.as_fd(), copy.as_fd()])?;
        let mut bytes = Vec::new();
        copy.rewind()?;
        copy.read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

/// For the entries in `/proc` that take one of the process's locks.
pub fn read_in_proc(pid: u32, tid: u32, entry: &str) -> io::Result<Vec<u8>> {
    /// The `maps` of a process with a hundred thousand mappings fit.
    const MAX_BYTES: u64 = 32 << 20;
    Handle::in_proc(pid, tid, entry)?
        .fetch(Resource::process(pid), Request::Copy { from: 0, most_bytes: MAX_BYTES })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn our_root_is_known_however_it_is_reached() {
        let pid = std::process::id();
        assert!(
            Handle::at("/").unwrap().is_our_root()
                && Handle::in_proc(pid, pid, "root").unwrap().is_our_root()
        );
        assert!(!Handle::at("/proc").unwrap().is_our_root());
    }

    #[test]
    fn a_folder_is_listed_up_to_a_limit() {
        let top = tempfile::tempdir().unwrap();
        for name in ["one", "two words"] {
            std::fs::write(top.path().join(name), "").unwrap();
        }
        let folder = Handle::at(&top).unwrap();
        let mut names = folder.list(9).unwrap();
        names.sort();
        assert_eq!(names, ["one", "two words"]);
        assert_eq!(folder.list(1).unwrap().len(), 1);
    }
}
