//! Whether a file is on this machine's own disks or in its memory, so that no server can make it hang.

use std::fs::File;
use std::os::fd::AsRawFd;
use std::sync::LazyLock;

use rustix::fs::{AtFlags, CWD};

use super::file::{FileStatus, Stamp};

/// The magic numbers of file systems.
pub mod magic {
    pub const BCACHEFS: u32 = 0xca45_1a4e;
    pub const BTRFS: u32 = 0x9123_683e;
    pub const OVERLAY: u32 = 0x794c_7630;
    pub const RAMFS: u32 = 0x8584_58f6;
    pub const TMPFS: u32 = 0x0102_1994;

    pub(super) const LOCAL: [u32; 19] = [
        BCACHEFS,
        BTRFS,
        RAMFS,
        TMPFS,
        0xe0f5_e1e2, // EROFS
        0x2011_bab0, // exFAT
        0x0000_ef53, // ext2, ext3 and ext4
        0xf2f5_2010, // F2FS
        0x0000_4d44, // FAT
        0x9584_58f6, // hugetlbfs
        0x0000_9660, // ISO 9660
        0x0000_72b6, // JFFS2
        0x3153_464a, // JFS
        0x0000_3434, // NILFS
        0x7366_746e, // NTFS3
        0x7371_7368, // SquashFS
        0x2405_1905, // UBIFS
        0x5846_5342, // XFS
        0x2fc1_2fc1, // ZFS
    ];
}

/// Its magic number; 0 if unknown.
pub fn file_system(file: &File) -> u32 {
    rustix::fs::fstatfs(file).map_or(0, |stat| stat.f_type as u32)
}

/// This may hang if the answer is no.
pub fn is_local(file: &File) -> bool {
    let is_on_our_root = || FileStatus::cached(file).is_ok_and(|file| is_root_device(file.stamp.device));
    match file_system(file) {
        magic::OVERLAY => has_extents(file),
        kind => magic::LOCAL.contains(&kind) || is_on_our_root(),
    }
}

/// An overlay does not say what is below it, but passes `FS_IOC_FIEMAP` down, and FUSE and NFS have no extents.
fn has_extents(file: &File) -> bool {
    const FS_IOC_FIEMAP: u32 = 0xc020_660b;
    // A `struct fiemap` that asks how many extents the first byte has.
    let mut question: [u64; 4] = [0, 1, 0, 0];
    // SAFETY: with room for no extents, the kernel reads and writes just these 32 bytes.
    unsafe { libc::ioctl(file.as_raw_fd(), FS_IOC_FIEMAP as _, &raw mut question) == 0 }
}

/// Whatever kind it is, nothing runs on a machine whose root file system hangs.
pub fn is_root_device(device: u64) -> bool {
    our_root().is_some_and(|root| root.device == device)
}

pub fn our_root() -> Option<Stamp> {
    static ROOT: LazyLock<Option<Stamp>> =
        LazyLock::new(|| Some(FileStatus::at(CWD, "/", AtFlags::empty()).ok()?.stamp));
    *ROOT
}

#[cfg(test)]
mod tests {
    use rustix::fs::{MemfdFlags, memfd_create};

    use super::*;

    #[test]
    fn memory_is_local_and_an_unknown_kind_is_not() {
        let in_memory = File::from(memfd_create("test", MemfdFlags::CLOEXEC).unwrap());
        assert!(is_local(&in_memory) && !has_extents(&in_memory));
        assert!(!is_local(&File::open("/proc/self/maps").unwrap()));
    }
}
