//! V8's tables from offsets in code to positions in a script.

use super::bytecode_sizes::size_of_first;

/// A `SourcePosition`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Position(pub u64);

impl Position {
    /// The same place in the function of an inlined call, or in the outermost one.
    pub fn within(self, call: Option<u16>) -> Self {
        Self((self.0 % (1 << 31)) | call.map_or(0, |call| u64::from(call) + 1) << 31)
    }

    /// In UTF-16 units from the script's start.
    pub fn in_script(self) -> Option<u32> {
        let is_in_builtin = self.0 & 1 != 0;
        ((self.0 >> 1) as u32 % (1 << 30)).checked_sub(1).filter(|_| !is_in_builtin)
    }

    /// The index of the inlined call that it lies in.
    pub fn call(self) -> Option<u16> {
        ((self.0 >> 31) as u16).checked_sub(1)
    }
}

/// Each position with the offset from which it holds, in ascending order.
pub fn parse(mut table: &[u8], major: u32) -> Vec<(u32, Position)> {
    // Offsets count from -1, which stands for the function's entry.
    let (mut rows, mut offset, mut position) = (Vec::new(), -1i64, 0u64);
    while let (Some(first), Some(second)) = (take_number(&mut table), take_number(&mut table)) {
        // The low bits say whether it is a statement, and from V8 14 on whether a debugger may stop there.
        let advance = first as u32 >> if major < 14 { 1 } else { 2 };
        offset += i64::from(advance);
        position = position.wrapping_add((second >> 1) ^ (second & 1).wrapping_neg());
        let Ok(start) = u32::try_from(offset.max(0)) else { break };
        rows.push((start, Position(position)));
    }
    rows
}

/// Turns a bytecode's rows into those of its baseline code. `lengths` has the length of the prologue, and then that
/// of each bytecode's instructions. `None` unless all three fit one another.
pub fn in_baseline(
    rows: &[(u32, Position)],
    bytecode: &[u8],
    mut lengths: &[u8],
    sizes: &[u8],
) -> Option<Vec<(u32, Position)>> {
    let (mut moved, mut rows) = (Vec::new(), rows.iter().peekable());
    let (mut start, mut at) = (u32::try_from(take_number(&mut lengths)?).ok()?, 0);
    while at < bytecode.len() {
        let end = at + size_of_first(sizes, &bytecode[at..]).filter(|&size| size != 0)?;
        while let Some(&(_, position)) = rows.next_if(|&&(offset, _)| (offset as usize) < end) {
            moved.push((start, position));
        }
        (start, at) = (start.checked_add(take_number(&mut lengths)?.try_into().ok()?)?, end);
    }
    (at == bytecode.len() && lengths.is_empty()).then_some(moved)
}

pub fn take_number(bytes: &mut &[u8]) -> Option<u64> {
    let mut reader = gimli::EndianSlice::new(bytes, gimli::LittleEndian);
    let number = gimli::leb128::read::unsigned(&mut reader).ok()?;
    *bytes = reader.slice();
    Some(number)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn places(rows: &[(u32, Position)]) -> Vec<(u32, Option<u32>, Option<u16>)> {
        rows.iter().map(|&(offset, position)| (offset, position.in_script(), position.call())).collect()
    }

    #[test]
    fn both_encodings_give_offsets_positions_and_inlined_calls() {
        let wanted = [(0, Some(9), None), (4, Some(4), None), (6, Some(4), Some(0))];
        assert_eq!(places(&parse(&[1, 40, 10, 19, 5, 128, 128, 128, 128, 16], 13)), wanted);
        assert_eq!(places(&parse(&[2, 40, 23, 19, 10, 128, 128, 128, 128, 16], 14)), wanted);
    }

    #[test]
    fn baseline_code_gets_the_positions_of_its_bytecode_or_none() {
        let sizes = [1, 1, 2, 1, 1, 3, 1, 1, 5];
        let (rows, bytecode) = ([(0, Position(2)), (6, Position(4))], [2, 9, 0, 2, 9, 9, 2, 9]);
        let moved = |lengths| in_baseline(&rows, &bytecode, lengths, &sizes);
        assert_eq!(moved(&[20, 3, 4, 5]), Some(vec![(20, Position(2)), (27, Position(4))]));
        assert_eq!([moved(&[20, 3, 4]), moved(&[20, 3, 4, 5, 6])], [None, None]);
        assert_eq!(in_baseline(&rows, &bytecode, &[20, 3, 4, 5], &[]), None);
    }
}
