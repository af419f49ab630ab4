//! Reading V8's strings, which may be concatenations, slices or held outside the heap.

use std::ops::Range;

use profiler_common::runtime::v8::smi;

use super::heap::Heap;

// Bits of a string's instance type.
const FIRST_OTHER_TYPE: u32 = 128;
const SHAPE_MASK: u32 = 7;
const SEQUENTIAL: u32 = 0;
const CONCATENATED: u32 = 1;
const EXTERNAL: u32 = 2;
const SLICED: u32 = 3;
const THIN: u32 = 5;
const ONE_BYTE: u32 = 8;
/// Only the embedder knows where such an external string's text is.
const UNCACHED: u32 = 16;

/// The length lies above the hash in this word.
const HASH_AND_LENGTH: u32 = 8;
const FIRST: u32 = 16;
const SECOND: u32 = 24;
const MAX_PIECES: usize = 4096;

/// In UTF-16 units. `None` if the object is no string.
pub fn length(heap: &Heap, string: u64) -> Option<u32> {
    (heap.type_of(string) < FIRST_OTHER_TYPE).then(|| (heap.field(string, HASH_AND_LENGTH) >> 32) as u32)
}

/// A longer string is cut.
pub fn text(heap: &Heap, string: u64, max_length: u32) -> Option<String> {
    part(heap, string, 0..length(heap, string)?.min(max_length))
}

pub fn part(heap: &Heap, string: u64, range: Range<u32>) -> Option<String> {
    Some(String::from_utf16_lossy(&units(heap, string, range)?))
}

/// The caller bounds the range.
pub fn units(heap: &Heap, string: u64, range: Range<u32>) -> Option<Vec<u16>> {
    let (mut units, mut pieces) = (Vec::with_capacity(range.len()), vec![(string, range)]);
    for _ in 0..MAX_PIECES {
        let Some((string, Range { start, end })) = pieces.pop() else { return Some(units) };
        if start >= end {
            continue;
        }
        length(heap, string).filter(|&length| end <= length)?;
        let kind = heap.type_of(string);
        match kind & SHAPE_MASK {
            SEQUENTIAL => append(heap, string - 1 + u64::from(FIRST), kind, start..end, &mut units)?,
            EXTERNAL if kind & UNCACHED == 0 => {
                append(heap, heap.field(string, SECOND), kind, start..end, &mut units)?;
            }
            THIN => pieces.push((heap.field(string, FIRST), start..end)),
            SLICED => {
                let shift = u32::try_from(smi(heap.field(string, SECOND))).ok()?;
                pieces.push((heap.field(string, FIRST), start.checked_add(shift)?..end.checked_add(shift)?));
            }
            CONCATENATED => {
                let first = heap.field(string, FIRST);
                let middle = length(heap, first)?;
                let in_second = start.saturating_sub(middle)..end.saturating_sub(middle);
                pieces.extend([(heap.field(string, SECOND), in_second), (first, start..end.min(middle))]);
            }
            _ => return None,
        }
    }
    None
}

fn append(heap: &Heap, text: u64, kind: u32, range: Range<u32>, units: &mut Vec<u16>) -> Option<()> {
    if kind & ONE_BYTE != 0 {
        let mut bytes = vec![0; range.len()];
        heap.memory.read(text.wrapping_add(range.start.into()), &mut bytes).then_some(())?;
        units.extend(bytes.into_iter().map(u16::from));
        return Some(());
    }
    let used = units.len();
    units.resize(used + range.len(), 0);
    let into = bytemuck::cast_slice_mut(&mut units[used..]);
    heap.memory.read(text.wrapping_add(2 * u64::from(range.start)), into).then_some(())
}
