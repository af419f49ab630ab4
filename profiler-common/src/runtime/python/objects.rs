//! Code objects, and the strings that describe them.

use bytemuck::{Pod, Zeroable, bytes_of_mut};

use super::layout::Layout;
use crate::hash::mix;
use crate::runtime::Memory;

/// The start of a structure, read in one go.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub(super) struct Block([u64; 32]);

impl Block {
    /// Reads no further than the word at `last`, since the next page may not be there.
    #[inline(always)]
    pub fn read(&mut self, memory: &impl Memory, at: u64, last: u32) -> bool {
        memory.read(at, &mut bytes_of_mut(&mut self.0)[..(last as usize & 0xf8) + 8])
    }

    /// Has the member at `offset` in its low bits.
    #[inline(always)]
    pub fn at(&self, offset: u32) -> u64 {
        self.0[offset as usize / 8 % 32] >> (offset % 8 * 8)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Name,
    File,
    Lines,
}

pub const PARTS: [Part; 3] = [Part::Name, Part::File, Part::Lines];

impl Part {
    /// A longer name or path is cut, and the rest of a longer table has no lines.
    #[inline(always)]
    pub const fn max_bytes(self) -> usize {
        match self {
            Self::Name | Self::File => 2048,
            Self::Lines => 16384,
        }
    }
}

/// Where the characters of a `str` or a `bytes` are.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Contents {
    pub address: u64,
    pub bytes: u32,
    /// Of one character; 0 if the object could not be read.
    pub width: u32,
}

/// Follows the header of a record that describes a code object. The bytes of its parts come last.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CodeObject {
    pub first_line: u32,
    pub unused: u32,
    /// For each part, its object's address less the interpreter's bias. What is built into the binary may
    /// not be in memory yet, and is then read from the file.
    pub objects: [u64; 3],
    pub contents: [Contents; 3],
}

/// Working memory, which is too large for the BPF stack.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Reader {
    code: Block,
    header: Block,
    ends: [[u64; 8]; 2],
}

impl Reader {
    #[inline(always)]
    pub fn read_code(&mut self, memory: &impl Memory, layout: &Layout, code: u64) -> bool {
        self.code.read(memory, code, layout.offsets.code_end.wrapping_sub(1))
    }

    /// Of what was read last. The type's address would not do: a program that embeds Python may hold a copy.
    #[inline(always)]
    pub fn is_code(&self, memory: &impl Memory, layout: &Layout) -> bool {
        let basic_size = layout.offsets.type_name.wrapping_add(8);
        memory.word(self.code.at(layout.offsets.object_type), basic_size) == layout.offsets.code_end.into()
    }

    #[inline(always)]
    pub fn first_line(&self, layout: &Layout) -> u32 {
        self.code.at(layout.offsets.code_first_line) as u32
    }

    #[inline(always)]
    pub fn object(&self, layout: &Layout, part: Part) -> u64 {
        let offsets = &layout.offsets;
        self.code.at(match part {
            Part::Name => offsets.code_name,
            Part::File => offsets.code_file,
            Part::Lines => offsets.code_lines,
        })
    }

    #[inline(always)]
    pub fn contents(&mut self, memory: &impl Memory, layout: &Layout, part: Part, object: u64) -> Contents {
        const COMPACT: u64 = 1 << 5;
        const ASCII: u64 = 1 << 6;
        let (offsets, header) = (&layout.offsets, &mut self.header);
        let last = if part == Part::Lines { offsets.bytes_length } else { offsets.text_state };
        if !header.read(memory, object, last) {
            return Contents::default();
        }
        let (data, length, width) = match header.at(offsets.text_state) {
            _ if part == Part::Lines => (offsets.bytes_data, header.at(offsets.bytes_length), 1),
            state if state & COMPACT == 0 => return Contents::default(),
            state => {
                let extra = if state & ASCII == 0 { layout.wide_text_extra } else { 0 };
                (offsets.text_data.wrapping_add(extra), header.at(offsets.text_length), state as u32 >> 2 & 7)
            }
        };
        Contents {
            address: object.wrapping_add(data.into()),
            bytes: (length as u32).wrapping_mul(width),
            width,
        }
    }

    /// Adds one part to a code object's hash. Addresses alone would not do, since new code that takes freed
    /// code's place gets its strings' places too.
    #[inline(always)]
    pub fn hash_part(&mut self, memory: &impl Memory, layout: &Layout, part: Part, hash: u64) -> u64 {
        let object = self.object(layout, part);
        let Contents { address, bytes, .. } = self.contents(memory, layout, part, object);
        self.ends = [[0; 8]; 2];
        let [head, tail] = &mut self.ends;
        let length = memory.bounded(bytes.into(), size_of_val(head));
        memory.read(address, &mut bytes_of_mut(head)[..length]);
        if bytes as usize > size_of_val(head) {
            let start = address.wrapping_add(bytes.into()).wrapping_sub(size_of_val(tail) as u64);
            memory.read(start, bytes_of_mut(tail));
        }
        self.ends.as_flattened().iter().copied().fold(mix(mix(hash, object), bytes.into()), mix)
    }
}
