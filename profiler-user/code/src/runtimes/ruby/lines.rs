//! From a frame's program counter to its line.

use profiler_common::runtime::Facts;
use profiler_common::runtime::ruby::{Layout, numbers, texts};

/// Of the index, `succ_index_table` in `iseq.c`. Its first part holds a 7-bit count for each position, 9 to a word.
const FIRST_POSITIONS: usize = 54;
const FIRST_WORDS: usize = FIRST_POSITIONS / 9;
/// Each later block has two words of counts, and then one bit for each position.
const BLOCK_POSITIONS: usize = 512;
const BLOCK_WORDS: usize = 2 + BLOCK_POSITIONS / 64;

/// One instruction sequence's. It is empty for a C method.
#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub struct Lines {
    /// The low half of the first instruction's address, and how many words the instructions take.
    start: u32,
    words: u32,
    /// It marks the positions at which the next of `lines` begins to hold.
    index: Vec<u64>,
    lines: Vec<u32>,
}

impl Lines {
    pub fn new(facts: &Facts, copied: &[Option<&[u8]>], layout: &Layout) -> Self {
        let [index, entries] =
            [texts::LINE_INDEX, texts::LINE_ENTRIES].map(|text| copied[text].unwrap_or_default());
        let entries = entries.chunks_exact(layout.line_entry_bytes as usize).filter_map(<[u8]>::first_chunk);
        Self {
            start: facts.numbers[numbers::INSTRUCTIONS] as u32,
            words: facts.numbers[numbers::WORDS] as u32,
            index: index.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect(),
            // `eval` can be given a negative first line.
            lines: entries.map(|&line| i32::from_le_bytes(line).max(0) as u32).collect(),
        }
    }

    pub fn bytes(&self) -> usize {
        size_of_val(&*self.index) + size_of_val(&*self.lines)
    }

    /// 0 if it is unknown. YJIT sets `pc` only before a call, so until then it may be another function's.
    pub fn at(&self, pc: u32) -> u32 {
        let next = pc.wrapping_sub(self.start) / 8;
        if next > self.words {
            return 0;
        }
        let entry = match self.lines.len() {
            1 => Some(0),
            _ => self.rank(next.saturating_sub(1) as usize).and_then(|rank| rank.checked_sub(1)),
        };
        entry.and_then(|entry| self.lines.get(entry as usize)).copied().unwrap_or(0)
    }

    /// How many positions up to this one are marked.
    fn rank(&self, position: usize) -> Option<u64> {
        let Some(rest) = position.checked_sub(FIRST_POSITIONS) else {
            return Some(self.index.get(position / 9)? >> (position % 9 * 7) & 0x7f);
        };
        let block =
            self.index.get(FIRST_WORDS + rest / BLOCK_POSITIONS * BLOCK_WORDS..)?.get(..BLOCK_WORDS)?;
        let (before, bits, word) = (block[0] as u32, &block[2..], rest % BLOCK_POSITIONS / 64);
        let whole_words: u32 = bits[..word].iter().map(|bits| bits.count_ones()).sum();
        Some(u64::from(before) + u64::from(whole_words + (bits[word] << (63 - rest % 64)).count_ones()))
    }
}
