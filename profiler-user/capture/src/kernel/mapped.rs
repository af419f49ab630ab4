//! Memory that we share with the kernel.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::AtomicU64;

use memmap2::{MmapOptions, MmapRaw};

pub struct SharedWords(MmapRaw);

impl SharedWords {
    pub fn map(descriptor: impl AsFd, bytes: usize) -> io::Result<Self> {
        MmapOptions::new().len(bytes).map_raw(descriptor.as_fd().as_raw_fd()).map(Self)
    }

    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned and lives as long as `self`, and atomics allow other writers.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 8) }
    }
}
