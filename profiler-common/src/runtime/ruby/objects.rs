//! The objects on Ruby's heap that describe code: strings, arrays and symbols.

use bytemuck::{Pod, Zeroable};

use super::layout::{Interpreter, Layout};
use crate::runtime::{Block, Memory, Text};

/// The low bits of an object's flags, `enum ruby_value_type`.
pub mod kind {
    pub const MASK: u64 = 0x1f;
    pub const FREED: u64 = 0;
    pub const CLASS: u64 = 2;
    pub const MODULE: u64 = 3;
    pub const STRING: u64 = 5;
    pub const ARRAY: u64 = 7;
    pub const MOVED: u64 = 0x1e;

    /// The interpreter's own objects, `T_IMEMO`, have four more bits.
    pub const INTERNAL_MASK: u64 = 0xf000 | MASK;
    pub const SPECIAL_VARIABLES: u64 = 0x201a;
    pub const METHOD_ENTRY: u64 = 0x601a;
    pub const ISEQ: u64 = 0x701a;
}

/// No constant such as `nil` is larger, and no object has such an address.
pub const LARGEST_CONSTANT: u64 = 0xff;

/// Set in a string whose bytes lie outside the object, and in an array whose elements lie inside it.
const USER_FLAG_1: u64 = 1 << 13;

/// Where a text is in the interpreter's binary. It has the ELF address in its high half, and the length in its low one.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Literal(pub u64);

impl Literal {
    pub const NONE: Self = Self(0);

    pub fn text(self) -> Option<Text> {
        (self != Self::NONE).then(|| Text::name(self.0 >> 32, (self.0 as u32).into()))
    }
}

/// One process's heap. It is working memory, which is too large for the BPF stack.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Heap {
    pub layout: Layout,
    unused: u32,
    /// The addresses of `ruby_global_symbols` and `ruby_current_vm_ptr`.
    symbols: u64,
    pub vm: u64,
    load_bias: u64,
    /// The ELF address of the interpreter's `.rodata`, and its size.
    constants: [u32; 2],
    /// What was read last.
    pub block: Block,
}

impl Heap {
    #[inline(always)]
    pub fn begin(&mut self, interpreter: &Interpreter, load_bias: u64) {
        self.layout = interpreter.layout;
        self.symbols = load_bias.wrapping_add(interpreter.symbols.into());
        self.vm = load_bias.wrapping_add(interpreter.vm);
        (self.load_bias, self.constants) = (load_bias, interpreter.constants);
    }

    /// Some strings, such as the label `<main>`, point to a literal in the interpreter's binary. That page is often not
    /// in memory, since `fork` copies no page tables for a file, so such a text is read from the file instead.
    #[inline(always)]
    pub fn literal(&self, text: Text) -> Literal {
        let address = text.address.wrapping_sub(self.load_bias);
        let [start, bytes] = self.constants;
        if address.wrapping_sub(start.into()) < bytes.into() {
            Literal(address << 32 | text.bytes)
        } else {
            Literal::NONE
        }
    }

    /// Reads as much as every object has into the block, and returns its flags. `None` if the collector has just moved
    /// or freed it.
    #[inline(always)]
    pub fn object(&mut self, memory: &impl Memory, object: u64) -> Option<u64> {
        const LAST_WORD: u32 = 32;
        if !object.is_multiple_of(8) || !self.block.read(memory, object, LAST_WORD) {
            return None;
        }
        Some(self.block.at(0)).filter(|flags| !matches!(flags & kind::MASK, kind::FREED | kind::MOVED))
    }

    #[inline(always)]
    pub fn string(&mut self, memory: &impl Memory, object: u64) -> Option<Text> {
        let flags = self.object(memory, object).filter(|flags| flags & kind::MASK == kind::STRING)?;
        let offsets = &self.layout.offsets;
        let mut bytes = self.block.at(offsets.string_length);
        if flags & USER_FLAG_1 != 0 {
            return Some(Text::name(self.block.at(offsets.string_pointer), bytes));
        }
        if self.layout.version == 301 {
            bytes = flags >> 14 & 0x1f;
        }
        Some(Text::name(object.wrapping_add(offsets.string_embedded.into()), bytes))
    }

    /// 0 if it is no array, or has no such element.
    #[inline(always)]
    pub fn element(&mut self, memory: &impl Memory, array: u64, index: u64) -> u64 {
        let Some(flags) = self.object(memory, array).filter(|flags| flags & kind::MASK == kind::ARRAY) else {
            return 0;
        };
        let offsets = &self.layout.offsets;
        let (start, length) = if flags & USER_FLAG_1 != 0 {
            (array.wrapping_add(offsets.array_embedded.into()), flags >> 15 & 0x7f)
        } else {
            (self.block.at(offsets.array_pointer), self.block.at(offsets.array_length))
        };
        if index < length { memory.word(start.wrapping_add(index.wrapping_mul(8)), 0) } else { 0 }
    }

    /// The string that an `ID` stands for, or 0. The symbol table is an array of pages, which hold a string and a symbol
    /// for each serial number.
    #[inline(always)]
    pub fn name_of(&mut self, memory: &impl Memory, id: u64) -> u64 {
        const PAGES_OFFSET: u32 = 16;
        const SERIALS_IN_PAGE: u64 = 512;
        let serial = if id > self.layout.last_operator_id.into() { id >> 4 } else { id };
        let page = self.element(memory, memory.word(self.symbols, PAGES_OFFSET), serial / SERIALS_IN_PAGE);
        self.element(memory, page, serial % SERIALS_IN_PAGE * 2)
    }
}
