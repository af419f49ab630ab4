//! The source frames at each call in the code of V8 13's Maglev, which keeps no positions.
//!
//! A call's safepoint leads to a *translation*, which tells the deoptimiser what interpreted frames to build there.

use super::positions::take_number;

/// How many operands each opcode of a translation has.
const OPERANDS: [u8; 45] = [
    6, 4, 3, 3, 2, 1, 3, 4, 3, 3, 3, 1, 0, 0, 3, 3, 1, 1, 1, 0, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1, 1,
    1, 1, 0, 1, 1, 1, 1, 1, 2, 1,
];
const INTERPRETED_FRAME: [u8; 2] = [0, 1];
const BEGIN: [u8; 2] = [14, 15];
/// Repeats some operations of an earlier translation. Each higher byte stands for it and its operand.
const MATCH: u8 = 44;
const MAX_OPERATIONS: usize = 1 << 12;
const MAX_SAFEPOINTS: u32 = 1 << 12;

pub const SAFEPOINT_HEADER_BYTES: usize = 16;

/// A call at which the code can be deoptimised.
#[derive(Debug, PartialEq, Eq)]
pub struct Safepoint {
    pub return_offset: u32,
    /// Of its entry in the deoptimisation data.
    pub index: u32,
    /// The offset of its exit, which that entry has too.
    pub exit: u32,
}

/// The shape of the table that follows the instructions.
pub struct SafepointTable {
    count: usize,
    offset_bytes: usize,
    index_bytes: usize,
    entry_bytes: usize,
}

impl SafepointTable {
    /// `None` if no call in it can be deoptimised.
    pub fn new(header: [u8; SAFEPOINT_HEADER_BYTES]) -> Option<Self> {
        let [_, count, shape, _] = bytemuck::cast::<_, [u32; 4]>(header);
        let [register_bytes, offset_bytes, index_bytes] =
            [1, 4, 7].map(|shift| (shape >> shift & 7) as usize);
        // One byte counts the spill slots.
        let entry_bytes = 2 * offset_bytes + index_bytes + 1 + register_bytes;
        let table = Self { count: count as usize, offset_bytes, index_bytes, entry_bytes };
        (shape & 1 != 0 && count <= MAX_SAFEPOINTS).then_some(table)
    }

    /// After the header.
    pub fn bytes(&self) -> usize {
        self.count * self.entry_bytes
    }

    pub fn parse<'a>(&'a self, entries: &'a [u8]) -> impl Iterator<Item = Safepoint> + 'a {
        let number = |bytes: &[u8]| bytes.iter().rfold(0u32, |sum, &byte| sum << 8 | u32::from(byte));
        entries.chunks_exact(self.entry_bytes).filter_map(move |entry| {
            let (offset, rest) = entry.split_at(self.offset_bytes);
            let (index, rest) = rest.split_at(self.index_bytes);
            let exit = number(&rest[..self.offset_bytes]).checked_sub(1)?;
            Some(Safepoint { return_offset: number(offset), index: number(index).checked_sub(1)?, exit })
        })
    }
}

#[derive(Debug, PartialEq, Eq)]
pub struct SourceFrame {
    /// The index of its function among the code's literals.
    pub literal: u32,
    /// In its bytecode. A function that has yet to start has none.
    pub offset: Option<u32>,
}

/// An opcode and its first two operands.
type Operation = (u8, [u64; 2]);

/// Those of the translation at this offset, outermost first.
pub fn frames(translations: &[u8], at: usize) -> Option<Vec<SourceFrame>> {
    let (_, [distance, _]) = take_operation(&mut translations.get(at..)?)?;
    let earlier = match distance {
        0 => Vec::new(),
        _ => operations(translations.get(at.checked_sub(distance as usize)?..)?, &[])?,
    };
    // The lowest bit is the sign.
    let natural = |operand: u64| u32::try_from(operand >> 1).ok().filter(|_| operand & 1 == 0);
    let all = operations(&translations[at..], &earlier)?.into_iter();
    all.filter(|(opcode, _)| INTERPRETED_FRAME.contains(opcode))
        .map(|(_, [offset, literal])| {
            Some(SourceFrame { literal: natural(literal)?, offset: natural(offset) })
        })
        .collect()
}

fn operations(mut bytes: &[u8], earlier: &[Operation]) -> Option<Vec<Operation>> {
    let mut all = vec![take_operation(&mut bytes).filter(|(opcode, _)| BEGIN.contains(opcode))?];
    for _ in 0..MAX_OPERATIONS {
        if bytes.first().is_none_or(|opcode| BEGIN.contains(opcode)) {
            return Some(all);
        }
        match take_operation(&mut bytes)? {
            (MATCH, [count, _]) => all.extend_from_slice(earlier.get(all.len()..)?.get(..count as usize)?),
            other => all.push(other),
        }
    }
    None
}

fn take_operation(bytes: &mut &[u8]) -> Option<Operation> {
    let opcode = *bytes.split_off_first()?;
    let Some(&count) = OPERANDS.get(usize::from(opcode)) else {
        return Some((MATCH, [u64::from(opcode - MATCH - 1), 0]));
    };
    let mut operands = [0; 2];
    for index in 0..usize::from(count) {
        let operand = take_number(bytes)?;
        if let Some(kept) = operands.get_mut(index) {
            *kept = operand;
        }
    }
    Some((opcode, operands))
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The second repeats the first one's outer frame and its value.
    const TRANSLATIONS: [u8; 27] =
        [14, 0, 2, 2, 1, 26, 2, 0, 1, 37, 1, 14, 0, 2, 0, 37, 14, 16, 2, 2, 47, 1, 3, 4, 2, 0, 37];

    #[test]
    fn a_translation_may_repeat_frames_of_an_earlier_one() {
        let frame = |literal, offset| SourceFrame { literal, offset };
        assert_eq!(frames(&TRANSLATIONS, 0), Some(vec![frame(1, Some(13)), frame(0, Some(7))]));
        assert_eq!(frames(&TRANSLATIONS, 16), Some(vec![frame(1, Some(13)), frame(2, None)]));
        assert_eq!([frames(&TRANSLATIONS, 4), frames(&TRANSLATIONS, 99)], [None, None]);
    }

    #[test]
    fn a_damaged_translation_has_no_more_frames_than_bytes() {
        for (at, byte) in (0..TRANSLATIONS.len()).flat_map(|at| (0..=255).map(move |byte| (at, byte))) {
            let mut damaged = TRANSLATIONS;
            damaged[at] = byte;
            assert!(frames(&damaged, 16).is_none_or(|frames| frames.len() < damaged.len()));
        }
    }
}
