//! A mapped file whose owner may change it at any time.

use std::fs::File;
use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use bytes::Bytes;
use memmap2::{Mmap, UncheckedAdvice};
use rustix::fs::{AtFlags, StatxFlags, makedev, statx};
use serde::{Deserialize, Serialize};

use super::guard::guarded;

/// Changes when a file's content does.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Stamp {
    pub device: u64,
    pub inode: u64,
    pub size: u64,
    pub modified_ns: i64,
}

#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
pub struct FileStatus {
    pub stamp: Stamp,
    pub changed_ns: i64,
    pub owner: u32,
    pub mode: u32,
    /// Its magic number; 0 until the file has been opened.
    pub file_system: u32,
}

impl FileStatus {
    /// Asks no server. A plain `fstat` may, even for a local file: an overlay also looks at the one that it hides.
    pub(super) fn cached(file: impl AsFd) -> io::Result<Self> {
        Self::at(file, "", AtFlags::EMPTY_PATH | AtFlags::STATX_DONT_SYNC)
    }

    pub(super) fn at(folder: impl AsFd, path: &str, flags: AtFlags) -> io::Result<Self> {
        let status = statx(folder, path, flags, StatxFlags::BASIC_STATS)?;
        let [modified_ns, changed_ns] = [status.stx_mtime, status.stx_ctime]
            .map(|time| time.tv_sec.wrapping_mul(1_000_000_000).wrapping_add(time.tv_nsec.into()));
        let device = makedev(status.stx_dev_major, status.stx_dev_minor);
        let stamp = Stamp { device, inode: status.stx_ino, size: status.stx_size, modified_ns };
        Ok(Self { stamp, changed_ns, owner: status.stx_uid, mode: status.stx_mode.into(), file_system: 0 })
    }
}

pub struct MappedFile {
    file: Arc<File>,
    /// The stamp and the owner are then the original's.
    is_copy: bool,
    bytes: Arc<Mmap>,
    stamp: Stamp,
    owner: u32,
    faulted: AtomicBool,
}

impl MappedFile {
    pub fn new(file: File) -> io::Result<Self> {
        let status = FileStatus::cached(&file)?;
        Self::map(file.into(), status.stamp, status.owner)
    }

    pub(super) fn of_copy(copy: Arc<File>, stamp: Stamp, owner: u32) -> io::Result<Self> {
        Ok(Self { is_copy: true, ..Self::map(copy, stamp, owner)? })
    }

    fn map(file: Arc<File>, stamp: Stamp, owner: u32) -> io::Result<Self> {
        // SAFETY: the bytes are only read inside `read`, which survives a truncation and discards
        // whatever was computed from a file that changed.
        let bytes = unsafe { Mmap::map(&*file) }?.into();
        Ok(Self { file, is_copy: false, bytes, stamp, owner, faulted: false.into() })
    }

    /// `None` if the file is no longer what it was when it was opened, or if `work` panicked.
    pub fn read<T>(&self, work: impl FnOnce(&[u8]) -> T) -> Option<T> {
        guarded(&self.bytes, &self.faulted, || work(&self.bytes)).filter(|_| self.is_intact())
    }

    /// Lets a parser keep a part of the bytes that [`Self::read`] gave. It must read them only inside `read`.
    pub(crate) fn share(&self, part: &[u8]) -> Bytes {
        struct Owner(Arc<Mmap>);
        impl AsRef<[u8]> for Owner {
            fn as_ref(&self) -> &[u8] {
                &self.0
            }
        }
        Bytes::from_owner(Owner(self.bytes.clone())).slice_ref(part)
    }

    pub fn is_intact(&self) -> bool {
        !self.faulted.load(Ordering::Relaxed)
            && (self.is_copy || FileStatus::cached(&self.file).is_ok_and(|now| now.stamp == self.stamp))
    }

    /// The pages stay in the page cache, but no longer count as ours.
    pub fn release_pages(&self) {
        // SAFETY: the mapping is shared and read-only, so the next read finds the same file's pages.
        unsafe { self.bytes.unchecked_advise(UncheckedAdvice::DontNeed) }.ok();
    }

    pub fn stamp(&self) -> Stamp {
        self.stamp
    }

    pub fn owner(&self) -> u32 {
        self.owner
    }

    pub fn is_copy(&self) -> bool {
        self.is_copy
    }

    /// A path that opens this very file, even if it was deleted.
    pub(super) fn own_path(&self) -> PathBuf {
        format!("/proc/self/fd/{}", self.file.as_raw_fd()).into()
    }
}

#[cfg(test)]
mod tests {
    use std::hint::black_box;
    use std::io::Write;

    use super::*;

    fn file_of_ones() -> (File, MappedFile) {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(&[1; 1 << 16]).unwrap();
        let mapped = MappedFile::new(file.try_clone().unwrap()).unwrap();
        (file, mapped)
    }

    fn sum(bytes: &[u8]) -> usize {
        bytes.iter().map(|&byte| usize::from(byte)).sum()
    }

    #[test]
    fn a_file_truncated_while_it_is_read_gives_no_result() {
        let (file, mapped) = file_of_ones();
        assert_eq!(mapped.read(sum), Some(1 << 16));
        let cut_then_sum = |bytes: &[u8]| {
            file.set_len(10).unwrap();
            sum(bytes)
        };
        assert_eq!(mapped.read(cut_then_sum), None);
        assert!(!mapped.is_intact());
    }

    #[test]
    fn a_fault_spoils_the_file_that_it_is_in_and_no_other() {
        let ((file, outer), (_other, inner)) = (file_of_ones(), file_of_ones());
        let cut_then_sum = |bytes: &[u8]| {
            file.set_len(0).unwrap();
            inner.read(|_| black_box(sum(bytes)))
        };
        assert_eq!(outer.read(cut_then_sum), None);
        assert!(outer.faulted.load(Ordering::Relaxed) && inner.is_intact());
    }

    #[test]
    fn a_fault_outside_the_files_that_are_read_still_ends_the_process() {
        let ((file, unguarded), (_other, guarded)) = (file_of_ones(), file_of_ones());
        assert_eq!(guarded.read(sum), Some(1 << 16));
        file.set_len(0).unwrap();
        let mut status = 0;
        // SAFETY: the child takes no lock, since the handler is installed by now.
        unsafe {
            let child = libc::fork();
            if child == 0 {
                libc::prctl(libc::PR_SET_DUMPABLE, 0);
                guarded.read(|_| black_box(sum(&unguarded.bytes)));
                libc::_exit(0);
            }
            libc::waitpid(child, &raw mut status, 0);
        }
        assert_eq!(libc::WTERMSIG(status), libc::SIGBUS);
    }

    #[test]
    fn a_parser_that_panics_spoils_only_its_own_result() {
        let (_file, mapped) = file_of_ones();
        assert_eq!(mapped.read(|bytes| bytes[1 << 20]), None);
        assert_eq!(mapped.read(sum), Some(1 << 16));
    }
}
