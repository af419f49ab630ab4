//! The parts of a process's memory that one stack has needed so far.

use bytemuck::{Pod, Zeroable, bytes_of_mut};

use super::Memory;

/// That of the processor's caches, so a whole line costs no more to read than one of its words.
const LINE_BYTES: u64 = 64;
const LINE_WORDS: usize = LINE_BYTES as usize / 8;
const LINES: usize = 16;
const NO_LINE: u64 = 1;

/// An object's members lie together, and each read costs a call of a kernel helper.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct RecentLines {
    addresses: [u64; LINES],
    lines: [[u64; LINE_WORDS]; LINES],
}

impl RecentLines {
    /// Must come before each stack.
    #[inline(always)]
    pub fn clear(&mut self) {
        self.addresses = [NO_LINE; LINES];
    }

    /// Gives what [`Memory::word`] would.
    #[inline(always)]
    pub fn word(&mut self, memory: &(impl Memory + ?Sized), at: u64) -> u64 {
        let offset = at % LINE_BYTES;
        if offset > LINE_BYTES - 8 {
            return memory.word(at, 0);
        }
        let (start, slot) = (at - offset, (at / LINE_BYTES) as usize % LINES);
        let line = &mut self.lines[slot];
        if self.addresses[slot] != start {
            self.addresses[slot] = NO_LINE;
            if !memory.read(start, bytes_of_mut(line)) {
                return 0;
            }
            self.addresses[slot] = start;
        }
        let (index, shift) = (offset as usize / 8, offset % 8 * 8);
        // Two shifts give 0 for a word that is aligned, where one by 64 would overflow.
        line[index % LINE_WORDS] >> shift | line[(index + 1) % LINE_WORDS] << (63 - shift) << 1
    }
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;
    use crate::hash::mix;

    #[test]
    fn each_word_is_as_in_memory_whatever_was_read_before() {
        let (bytes, mut lines): (Vec<_>, _) =
            ((0..4096).map(|at| mix(1, at) as u8).collect(), RecentLines::zeroed());
        lines.clear();
        for at in (0..20_000).map(|step| mix(2, step) % 4400) {
            assert_eq!(lines.word(&&bytes[..], at), (&bytes[..]).word(at, 0), "at {at}");
        }
    }

    #[test]
    fn a_line_is_read_once_for_each_stack() {
        let (old, new, mut lines) = (&[1; 64][..], &[2; 64][..], RecentLines::zeroed());
        lines.clear();
        assert_eq!([lines.word(&old, 0) as u8, lines.word(&new, 12) as u8], [1, 1]);
        lines.clear();
        assert_eq!(lines.word(&new, 12) as u8, 2);
    }
}
