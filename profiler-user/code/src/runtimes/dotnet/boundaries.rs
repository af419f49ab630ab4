//! The compiler's map from offsets in a method's machine code to offsets in its IL.

use profiler_common::runtime::{Memory, try_member};

use super::reader::{Nibbles, read_at_most, read_bytes};

/// IL offsets are stored with this added. The values below it stand for prologues, epilogues and unmapped code.
const IL_BIAS: u32 = 3;

/// Offsets in the machine code, in order, each with its IL offset.
pub type Boundaries = Vec<(u32, u32)>;

/// For code from the JIT compiler, whose debug information may begin with other things.
pub fn of_compiled(memory: &dyn Memory, version: u32, debug_info: u64) -> Option<Boundaries> {
    const HAS_PATCHPOINTS: u8 = 1;
    const HAS_INLINING: u8 = 2;
    let flags: u8 =
        try_member(memory, debug_info, 0).filter(|flags| flags & !(HAS_PATCHPOINTS | HAS_INLINING) == 0)?;
    let mut at = debug_info.wrapping_add(1);
    if flags & HAS_PATCHPOINTS != 0 {
        // It ends with four bytes for each local.
        let (count_offset, size) = if version < 10 { (8, 32) } else { (16, 40) };
        at = at.wrapping_add(size + 4 * u64::from(try_member::<u32>(memory, at, count_offset)?));
    }
    if flags & HAS_INLINING != 0 {
        at = at.wrapping_add(4 + u64::from(try_member::<u32>(memory, at, 0)?));
    }
    read(memory, at, version >= 10)
}

/// From .NET 10 on, the entries are packed, and all have one width.
pub fn read(memory: &dyn Memory, at: u64, is_packed: bool) -> Option<Boundaries> {
    let header = read_at_most(memory, at, 24)?;
    let mut header = Nibbles::new(&header);
    // This mark says that a profiler has rewritten the IL, which the PDB then does not describe.
    let length = header.number().filter(|&length| length != u32::MAX)?;
    let _length_of_variables = header.number()?;
    let bytes = read_bytes(memory, at.wrapping_add(header.bytes_read() as u64), length)?;
    let (mut boundaries, mut offset) = (Vec::new(), 0u32);
    for (step, il) in if is_packed { packed_entries(&bytes)? } else { nibble_entries(&bytes)? } {
        offset = offset.checked_add(step)?;
        boundaries.extend(il.checked_sub(IL_BIAS).map(|il| (offset, il)));
    }
    Some(boundaries)
}

fn nibble_entries(bytes: &[u8]) -> Option<Vec<(u32, u32)>> {
    let mut nibbles = Nibbles::new(bytes);
    let entries = (0..nibbles.number()?).map(|_| {
        let (step, il, _kind) = (nibbles.number()?, nibbles.number()?, nibbles.number()?);
        Some((step, il))
    });
    entries.collect()
}

fn packed_entries(bytes: &[u8]) -> Option<Vec<(u32, u32)>> {
    const KIND_BITS: usize = 2;
    let mut nibbles = Nibbles::new(bytes);
    let count = nibbles.number()? as usize;
    let mut width = || nibbles.number().filter(|&bits| bits < 32).map(|bits| bits as usize + 1);
    let (step_bits, il_bits) = (width()?, width()?);
    let packed = &bytes[nibbles.bytes_read()..];
    let field = |start: usize, bits: usize| {
        let mut from_the_top = (start..start + bits).rev();
        from_the_top
            .try_fold(0, |value, bit| Some(value << 1 | u32::from(packed.get(bit / 8)? >> (bit % 8) & 1)))
    };
    let entries = (0..count).map(|index| {
        let start = index * (KIND_BITS + step_bits + il_bits) + KIND_BITS;
        Some((field(start, step_bits)?, field(start + step_bits, il_bits)?))
    });
    entries.collect()
}
