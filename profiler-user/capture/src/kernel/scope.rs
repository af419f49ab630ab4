//! Telling a sampler which processes to profile.

use std::collections::HashMap;
use std::io;
use std::sync::atomic::Ordering;

use bytemuck::Zeroable;
use profiler_common::scope::{Comm, CommPattern, marks};
use profiler_profiles::{Glob, GlobToken};

use super::mapped::SharedWords;
use crate::process::procfs;

/// Linux keeps this much of a process's name.
const COMM_BYTES: usize = 15;

/// The map with two bits for each PID: whether the process is profiled, and whether its children will be.
pub struct PidFilter(pub(super) SharedWords);

impl PidFilter {
    /// For a sampler that follows forks itself, through [`Self::inherit`].
    pub(super) fn in_user_space() -> io::Result<Self> {
        SharedWords::anonymous(8 * marks::WORDS as usize).map(Self)
    }

    /// Gives a new process its parent's hereditary marks, or clears those of the PID's last owner.
    pub(super) fn inherit(&self, parent: u32, child: u32) {
        let (word, shift) = marks::position(child);
        if self.of(parent) & marks::HEREDITARY != 0 {
            self.add(child, marks::BOTH);
        } else if let Some(word) = self.0.words().get(word as usize) {
            word.fetch_and(!(marks::BOTH << shift), Ordering::SeqCst);
        }
    }

    pub fn add(&self, pid: u32, bits: u64) {
        let (word, shift) = marks::position(pid);
        if let Some(word) = self.0.words().get(word as usize) {
            word.fetch_or(bits << shift, Ordering::SeqCst);
        }
    }

    pub fn of(&self, pid: u32) -> u64 {
        let (word, shift) = marks::position(pid);
        self.0.words().get(word as usize).map_or(0, |word| word.load(Ordering::SeqCst) >> shift & marks::BOTH)
    }

    /// A process that forks during a pass may not have its marks yet, so passes repeat until one finds nothing.
    pub fn mark_descendants(&self, roots: &[u32]) {
        const MAX_PASSES: usize = 16;
        for _ in 0..MAX_PASSES {
            let mut children: HashMap<u32, Vec<u32>> = HashMap::new();
            for pid in procfs::all_pids() {
                children.entry(procfs::parent(pid).unwrap_or(0)).or_default().push(pid);
            }
            let (mut parents, mut found_any) = (roots.to_vec(), false);
            while let Some(parent) = parents.pop() {
                for child in children.remove(&parent).unwrap_or_default() {
                    found_any |= self.of(child) != marks::BOTH;
                    self.add(child, marks::BOTH);
                    parents.push(child);
                }
            }
            if !found_any {
                return;
            }
        }
    }
}

pub fn matches_name(patterns: &[CommPattern], name: &[u8]) -> bool {
    let mut comm = Comm::default();
    comm[..COMM_BYTES].iter_mut().zip(name).for_each(|(kept, &byte)| *kept = byte);
    patterns.iter().any(|pattern| pattern.matches(&comm))
}

/// A pattern that is longer than any name is cut as names are, so `--comm` takes a program's whole name.
pub fn comm_pattern(glob: &Glob) -> CommPattern {
    let is_continuation = |byte: usize| byte & 0xc0 == 0x80;
    let mut pattern = CommPattern::zeroed();
    let mut length = 0;
    for token in glob.tokens() {
        match token {
            GlobToken::AnyRun => pattern.stays.iter_mut().for_each(|states| *states |= 1 << length),
            GlobToken::AnyChar if length < COMM_BYTES => {
                length += 1;
                for byte in 0..256 {
                    let table = if is_continuation(byte) { &mut pattern.stays } else { &mut pattern.enters };
                    table[byte] |= 1 << length;
                }
            }
            GlobToken::AnyChar => {}
            GlobToken::Char(character) => {
                for &byte in character.encode_utf8(&mut [0; 4]).as_bytes().iter().take(COMM_BYTES - length) {
                    length += 1;
                    pattern.enters[usize::from(byte)] |= 1 << length;
                }
            }
        }
    }
    pattern.accepting = 1 << length;
    pattern
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    fn kernel_matches(glob: &Glob, name: &str) -> bool {
        matches_name(&[comm_pattern(glob)], name.as_bytes())
    }

    proptest! {
        #![proptest_config(profiler_testing::seeded(3000))]

        #[test]
        fn the_kernel_matches_as_a_glob_does(pattern in "[aé*?]{1,6}", name in "[abé]{0,7}") {
            let glob = Glob::new(&pattern).unwrap();
            prop_assert_eq!(kernel_matches(&glob, &name), glob.matches(&name));
        }
    }

    #[test]
    fn a_long_name_matches_what_the_kernel_keeps_of_it() {
        let glob = Glob::new("a-rather-long-program-name").unwrap();
        assert!(kernel_matches(&glob, "a-rather-long-program-name"));
        assert!(!kernel_matches(&glob, "a-rather-long"));
    }
}
