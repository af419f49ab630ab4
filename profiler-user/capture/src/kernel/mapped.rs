//! Memory that we share with the kernel.

use std::io;
use std::os::fd::{AsFd, AsRawFd};
use std::sync::atomic::{AtomicU64, Ordering};

use bytemuck::Pod;
use memmap2::{MmapOptions, MmapRaw};

pub struct SharedWords(MmapRaw);

impl SharedWords {
    pub fn map(descriptor: impl AsFd, bytes: usize) -> io::Result<Self> {
        MmapOptions::new().len(bytes).map_raw(descriptor.as_fd().as_raw_fd()).map(Self)
    }

    /// Zeros that only this process sees.
    pub fn anonymous(bytes: usize) -> io::Result<Self> {
        MmapOptions::new().len(bytes).map_anon().map(|memory| Self(memory.into()))
    }

    /// Writes one value of an array, a word at a time. A reader may see it torn.
    pub fn store<T: Pod>(&self, index: u32, value: T) {
        let words: &[u64] = bytemuck::cast_slice(std::slice::from_ref(&value));
        for (shared, &word) in self.words()[index as usize * words.len()..].iter().zip(words) {
            shared.store(word, Ordering::Relaxed);
        }
    }

    /// Reads one value of an array, a word at a time. It may be torn.
    pub fn load<T: Pod>(&self, index: u32) -> T {
        let mut value = T::zeroed();
        let words: &mut [u64] = bytemuck::cast_slice_mut(std::slice::from_mut(&mut value));
        for (shared, word) in self.words()[index as usize * words.len()..].iter().zip(words) {
            *word = shared.load(Ordering::Relaxed);
        }
        value
    }

    pub fn words(&self) -> &[AtomicU64] {
        // SAFETY: the mapping is page-aligned and lives as long as `self`, and atomics allow other writers.
        unsafe { std::slice::from_raw_parts(self.0.as_ptr().cast(), self.0.len() / 8) }
    }
}
