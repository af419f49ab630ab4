//! Code objects, and the strings that describe them.

use bytemuck::{Pod, Zeroable};

use super::ID;
use super::layout::Layout;
use crate::hash::mix;
use crate::runtime::{Block, CodeId, Description, Facts, Memory, Text};

/// Each is also the index of its text among the facts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Part {
    Name,
    File,
    Lines,
}

pub const PARTS: [Part; 3] = [Part::Name, Part::File, Part::Lines];

/// The index of a code object's first line among the numbers of its facts.
pub const FIRST_LINE: usize = 6;

impl Part {
    /// A longer name or path is cut, and the rest of a longer table has no lines.
    #[inline(always)]
    pub const fn max_bytes(self) -> usize {
        match self {
            Self::Name | Self::File => Text::MAX_NAME_BYTES as usize,
            Self::Lines => Description::MAX_TEXT_BYTES,
        }
    }

    /// The index of the number that is its object's address less the interpreter's bias. What is built into the binary
    /// may not be in memory yet, and is then read from the file.
    #[inline(always)]
    pub const fn object(self) -> usize {
        self as usize
    }

    /// The index of the number that is the width of its characters.
    #[inline(always)]
    pub const fn width(self) -> usize {
        PARTS.len() + self as usize
    }
}

/// Where the characters of a `str` or a `bytes` are.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Contents {
    pub address: u64,
    pub bytes: u32,
    /// Of one character; 0 if the object could not be read.
    pub width: u32,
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
        let mut hash = mix(mix(mix(0, runtime), code), self.objects[Part::Lines as usize]);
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
        let Contents { address, bytes, width } = self.contents(memory, layout, Part::Name, object);
        if width == 0 {
            return object;
        }
        let own_hash = self.block.at(layout.offsets.text_length.wrapping_add(8));
        if own_hash != NO_HASH {
            return own_hash;
        }
        self.block.hash_text(memory, object, Text { address, bytes: bytes.into() }).unwrap_or(object)
    }

    /// Of what was read last. The type's address would not do: a program that embeds Python may hold a copy.
    #[inline(always)]
    pub fn is_code(&self, memory: &impl Memory, layout: &Layout) -> bool {
        let basic_size = layout.offsets.type_name.wrapping_add(8);
        memory.word(self.code_type, basic_size) == layout.offsets.code_end.into()
    }

    /// Adds a part of the code object that was read last.
    #[inline(always)]
    pub fn describe_part(
        &mut self,
        memory: &impl Memory,
        layout: &Layout,
        load_bias: u64,
        part: Part,
        facts: &mut Facts,
    ) {
        let object = self.objects[part as usize];
        let Contents { address, bytes, width } = self.contents(memory, layout, part, object);
        facts.texts[part as usize] = Text { address, bytes: (bytes as usize).min(part.max_bytes()) as u64 };
        facts.numbers[part.object()] = object.wrapping_sub(load_bias);
        facts.numbers[part.width()] = width.into();
        facts.numbers[FIRST_LINE] = self.first_line;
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
