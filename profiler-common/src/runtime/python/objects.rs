//! Code objects, and the strings that describe them.

use bytemuck::{Pod, Zeroable, bytes_of_mut};

use super::ID;
use super::layout::Layout;
use crate::hash::mix;
use crate::runtime::{CodeId, Memory};

/// The start of a structure, read in one go.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Block([u64; 32]);

impl Block {
    /// Reads no further than the word at `last`, since the next page may not be there.
    #[inline(always)]
    fn read(&mut self, memory: &impl Memory, at: u64, last: u32) -> bool {
        memory.read(at, &mut bytes_of_mut(&mut self.0)[..(last as usize & 0xf8) + 8])
    }

    /// Has the member at `offset` in its low bits.
    #[inline(always)]
    fn at(&self, offset: u32) -> u64 {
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

/// What user space is told about a code object.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Description {
    pub object: CodeObject,
    texts: [u8; Description::MAX_TEXT_BYTES],
}

impl Description {
    pub const MAX_TEXT_BYTES: usize =
        Part::Name.max_bytes() + Part::File.max_bytes() + Part::Lines.max_bytes();
}

/// Working memory, which is too large for the BPF stack.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Reader {
    /// Of the code object that was read last.
    code_type: u64,
    first_line: u64,
    objects: [u64; 3],
    /// The last path's object and hash. A function's caller is often in the same file.
    last_file: [u64; 2],
    block: Block,
}

impl Reader {
    /// Must come before each stack, since objects may have been freed since the last.
    #[inline(always)]
    pub fn reset(&mut self) {
        self.last_file = [0; 2];
    }

    /// Reads a code object. `runtime` is the address of `_PyRuntime`, which tells builds apart.
    ///
    /// Addresses alone would not do, since new code that takes freed code's place gets its strings' places too.
    #[inline(always)]
    pub fn identify(
        &mut self,
        memory: &impl Memory,
        layout: &Layout,
        runtime: u64,
        code: u64,
    ) -> Option<CodeId> {
        let (offsets, block) = (&layout.offsets, &mut self.block);
        if !block.read(memory, code, offsets.code_name.max(offsets.code_lines)) {
            return None;
        }
        let (name, file) = (block.at(offsets.code_name), block.at(offsets.code_file));
        self.objects = [name, file, block.at(offsets.code_lines)];
        self.code_type = block.at(offsets.object_type);
        self.first_line = (block.at(offsets.code_first_line) as u32).into();
        // From 3.11 on, this is the number of instructions.
        let size = block.at(offsets.bytes_length);
        let mut hash = mix(mix(runtime, code), self.objects[Part::Lines as usize]);
        hash = mix(hash, size << 32 ^ self.first_line);
        hash = mix(hash, self.hash_text(memory, layout, name));
        if self.last_file[0] != file {
            self.last_file = [file, self.hash_text(memory, layout, file)];
        }
        Some(CodeId::new(ID, mix(hash, self.last_file[1]) | 1))
    }

    /// Takes the hash that Python keeps in the string if there is one, and otherwise hashes the string's end.
    #[inline(always)]
    fn hash_text(&mut self, memory: &impl Memory, layout: &Layout, object: u64) -> u64 {
        const NO_HASH: u64 = u64::MAX;
        const TAIL_WORDS: usize = 16;
        let Contents { address, bytes, width } = self.contents(memory, layout, Part::Name, object);
        if width == 0 {
            return object;
        }
        let own_hash = self.block.at(layout.offsets.text_length.wrapping_add(8));
        if own_hash != NO_HASH {
            return own_hash;
        }
        let (length, words) = (memory.bounded(bytes.into(), 8 * TAIL_WORDS), &mut self.block.0);
        words[length / 8 % 32] = 0;
        let start = address.wrapping_add(bytes.into()).wrapping_sub(length as u64);
        if !memory.read(start, &mut bytes_of_mut(words)[..length]) {
            return object;
        }
        let mut hash = mix(object, bytes.into());
        for (index, &word) in words[..TAIL_WORDS].iter().enumerate() {
            if 8 * index >= length {
                break;
            }
            hash = mix(hash, word);
        }
        hash
    }

    /// Of what was read last. The type's address would not do: a program that embeds Python may hold a copy.
    #[inline(always)]
    pub fn is_code(&self, memory: &impl Memory, layout: &Layout) -> bool {
        let basic_size = layout.offsets.type_name.wrapping_add(8);
        memory.word(self.code_type, basic_size) == layout.offsets.code_end.into()
    }

    /// Adds a part of the code object that was read last, after `used` bytes of text. Returns how many are then used.
    #[inline(always)]
    pub fn describe_part(
        &mut self,
        memory: &impl Memory,
        layout: &Layout,
        load_bias: u64,
        part: Part,
        used: u64,
        into: &mut Description,
    ) -> u64 {
        const LARGEST: usize = Part::Lines.max_bytes();
        let object = self.objects[part as usize];
        let mut contents = self.contents(memory, layout, part, object);
        let start = memory.bounded(used, Description::MAX_TEXT_BYTES - LARGEST);
        let bytes = memory.bounded((contents.bytes as usize).min(part.max_bytes()) as u64, LARGEST);
        contents.bytes = bytes as u32;
        if !memory.read(contents.address, &mut into.texts[start..][..bytes]) {
            contents = Contents::default();
        }
        into.object.first_line = self.first_line as u32;
        into.object.objects[part as usize] = object.wrapping_sub(load_bias);
        into.object.contents[part as usize] = contents;
        used + u64::from(contents.bytes)
    }

    #[inline(always)]
    pub fn contents(&mut self, memory: &impl Memory, layout: &Layout, part: Part, object: u64) -> Contents {
        const WIDTH: u32 = 7;
        const COMPACT: u32 = 1 << 3;
        const ASCII: u32 = 1 << 4;
        let (offsets, header) = (&layout.offsets, &mut self.block);
        let last = if part == Part::Lines { offsets.bytes_length } else { offsets.text_state };
        if !header.read(memory, object, last) {
            return Contents::default();
        }
        let state = (header.at(offsets.text_state) as u32).wrapping_shr(layout.text_width_bit);
        let (data, length, width) = if part == Part::Lines {
            (offsets.bytes_data, header.at(offsets.bytes_length), 1)
        } else if state & COMPACT != 0 {
            let extra = if state & ASCII == 0 { layout.wide_text_extra } else { 0 };
            (offsets.text_data.wrapping_add(extra), header.at(offsets.text_length), state & WIDTH)
        } else {
            return Contents::default();
        };
        Contents {
            address: object.wrapping_add(data.into()),
            bytes: (length as u32).wrapping_mul(width),
            width,
        }
    }
}
