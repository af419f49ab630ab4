//! Reading a structure's start, or a string's end, with one read.

use bytemuck::{Pod, Zeroable, bytes_of_mut};

use super::{Memory, Text};
use crate::hash::mix;

/// Working memory for 256 bytes of a process. One read costs about as much as that of a single word.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Block([u64; 32]);

impl Block {
    /// Reads a structure no further than the word at offset `last`, since the next page may not be there.
    #[inline(always)]
    pub fn read(&mut self, memory: &impl Memory, at: u64, last: u32) -> bool {
        memory.read(at, &mut bytes_of_mut(&mut self.0)[..(last as usize & 0xf8) + 8])
    }

    /// Has the member at `offset` in its low bits.
    #[inline(always)]
    pub fn at(&self, offset: u32) -> u64 {
        self.0[offset as usize / 8 % 32] >> (offset % 8 * 8)
    }

    /// Adds a text's length and its last 128 bytes to a hash. Names and paths differ most at their ends.
    #[inline(always)]
    pub fn hash_text(&mut self, memory: &impl Memory, hash: u64, text: Text) -> Option<u64> {
        const TAIL_WORDS: usize = 16;
        let (length, words) = (memory.bounded(text.bytes, 8 * TAIL_WORDS), &mut self.0);
        words[length / 8 % 32] = 0;
        let start = text.address.wrapping_add(text.bytes).wrapping_sub(length as u64);
        if !memory.read(start, &mut bytes_of_mut(words)[..length]) {
            return None;
        }
        let mut hash = mix(hash, text.bytes);
        for (index, &word) in words[..TAIL_WORDS].iter().enumerate() {
            if 8 * index >= length {
                break;
            }
            hash = mix(hash, word);
        }
        Some(hash)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_hash_depends_on_the_text_alone() {
        let (memory, mut block) = (&b"total, total; totals"[..], Block::zeroed());
        let mut hash = |address, bytes| block.hash_text(&memory, 1, Text { address, bytes });
        let [first, longer, second, other] = [hash(0, 5), hash(14, 6), hash(7, 5), hash(1, 5)];
        assert!(first.is_some() && first == second && first != longer && first != other);
        assert_eq!([hash(16, 5), hash(0, u64::MAX)], [None; 2]);
    }
}
