//! What a frame is called. Closures and evals are freed and their addresses reused, so a function is known by a hash
//! of its names alone. All clones of a closure then have one id, in every thread and forked child.

use bytemuck::{Pod, Zeroable};

use super::ID;
use super::layout::{Interpreter, Layout};
use super::stack::Kind;
use crate::hash::mix;
use crate::runtime::{Block, CodeId, Facts, Memory, Text, member};

/// The indexes of a function's numbers among its facts.
pub const KIND: usize = 0;
pub const FIRST_LINE: usize = 1;
/// It tells a sub without a package from one whose package's name could not be copied.
pub const HAS_PACKAGE: usize = 2;

/// The indexes of its texts. A sub's package and name are hash keys, which end in a zero and a byte of flags.
pub const PACKAGE: usize = 0;
pub const NAME: usize = 1;
pub const FILE: usize = 2;

/// For a sub whose names cannot be read. Every other id is odd, so this one is never described.
pub const UNREADABLE: CodeId = CodeId::new(ID, 2);

/// The probe in `xtask` checks these against the headers.
mod flags {
    pub const SV_IS_CV: u8 = 13;
    pub const SV_IS_FORMAT: u8 = 14;
    pub const HV_HAS_AUX: u64 = 0x0200_0000;
    pub const CV_HAS_NO_GLOB: u64 = 0x8000;
    pub const CV_IS_LEXICAL: u64 = 0x1_0000;
    pub const OP_TYPE: u16 = 0x1ff;
}

/// Working memory, which is too large for the BPF stack.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Reader {
    /// The last stash, and its name. A sub's caller is often in the same package.
    last_stash: u64,
    last_package: Key,
    block: Block,
    /// A longer path is cut.
    path: [u8; 1024],
}

/// A key in a hash table, a `HEK`.
#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
struct Key {
    /// Its first word, which is Perl's own hash of it and its length.
    head: u64,
    text: Text,
}

impl Key {
    #[inline(always)]
    fn read(memory: &impl Memory, address: u64) -> Option<Self> {
        let head = memory.try_word(address, 0)?;
        Some(Self { head, text: Text::name(address.wrapping_add(8), (head >> 32) + 2) })
    }
}

impl Reader {
    /// Must come before each stack, since a stash may have been freed since the last.
    #[inline(always)]
    pub fn reset(&mut self) {
        (self.last_stash, self.last_package) = (0, Key::default());
    }

    /// Fills in a sub's facts. `None` if it is not running, since its context is being filled or emptied.
    #[inline(always)]
    pub fn identify_sub(
        &mut self,
        memory: &impl Memory,
        layout: &Layout,
        cv: u64,
        facts: &mut Facts,
    ) -> Option<CodeId> {
        let block = &mut self.block;
        block.read(memory, cv, layout.sv_flags).then_some(())?;
        let (body, kind) = (block.at(0), block.at(layout.sv_flags) as u8);
        if kind != flags::SV_IS_CV && kind != flags::SV_IS_FORMAT {
            return None;
        }
        if !block.read(memory, body, layout.cv_depth) {
            return Some(UNREADABLE);
        }
        if block.at(layout.cv_depth) as i32 <= 0 {
            return None;
        }
        Some(self.describe_sub(memory, layout, facts).unwrap_or(UNREADABLE))
    }

    /// For the sub whose body was read last.
    #[inline(always)]
    fn describe_sub(&mut self, memory: &impl Memory, layout: &Layout, facts: &mut Facts) -> Option<CodeId> {
        let block = &mut self.block;
        let (cv_flags, file) = (block.at(layout.cv_flags), block.at(layout.cv_file));
        let first_line = first_line(memory, layout, block.at(layout.cv_start));
        let (mut name, mut stash) = (block.at(layout.cv_name), block.at(layout.cv_stash));
        if cv_flags & flags::CV_HAS_NO_GLOB == 0 {
            block.read(memory, memory.word(name, 0), layout.gv_stash.max(layout.gv_name)).then_some(())?;
            (name, stash) = (block.at(layout.gv_name), block.at(layout.gv_stash));
        }
        if cv_flags & flags::CV_IS_LEXICAL != 0 {
            stash = 0;
        }
        if stash != self.last_stash {
            (self.last_stash, self.last_package) = (stash, self.package(memory, layout, stash)?);
        }
        let name = Key::read(memory, name)?;
        (facts.numbers[KIND], facts.numbers[FIRST_LINE]) = (Kind::Sub as u64, first_line);
        facts.numbers[HAS_PACKAGE] = (self.last_package.text.address != 0).into();
        (facts.texts[PACKAGE], facts.texts[NAME]) = (self.last_package.text, name.text);
        self.add_file(memory, mix(mix(mix(0, self.last_package.head), name.head), first_line), file, facts)
    }

    /// A lexical sub has no stash, and a stash that is being destroyed has no name.
    #[inline(always)]
    fn package(&mut self, memory: &impl Memory, layout: &Layout, stash: u64) -> Option<Key> {
        if stash == 0 {
            return Some(Key::default());
        }
        let block = &mut self.block;
        block.read(memory, stash, layout.sv_value).then_some(())?;
        if block.at(layout.sv_flags) & flags::HV_HAS_AUX == 0 {
            return Some(Key::default());
        }
        let aux = if layout.hv_aux == 0 {
            let buckets = memory.try_word(block.at(0), layout.hv_last_bucket)?.wrapping_add(1);
            block.at(layout.sv_value).wrapping_add(buckets.wrapping_mul(8))
        } else {
            block.at(0).wrapping_add(layout.hv_aux.into())
        };
        block.read(memory, aux, layout.aux_name_count).then_some(())?;
        // A stash with aliases has an array of names, and its own is the first.
        let has_aliases = block.at(layout.aux_name_count) as u32 != 0;
        let name = if has_aliases { memory.try_word(block.at(0), 0)? } else { block.at(0) };
        if name == 0 { Some(Key::default()) } else { Key::read(memory, name) }
    }

    /// Fills in the facts of a frame that is in no sub. `None` if it is not known which file it is in.
    #[inline(always)]
    pub fn identify_top_level(
        &mut self,
        memory: &impl Memory,
        interpreter: &Interpreter,
        (kind, subject, cop): (Kind, u64, u64),
        facts: &mut Facts,
    ) -> Option<CodeId> {
        /// The name of a file's glob begins with `_<`.
        const BEFORE_PATH: u64 = 8 + 2;
        let layout = &interpreter.layout;
        (facts.numbers[KIND], facts.numbers[FIRST_LINE]) = (kind as u64, 0);
        facts.texts = Default::default();
        let mut hash = mix(0, kind as u64);
        // Each string's file has a serial number, which would make every eval another function.
        if kind == Kind::Eval {
            return Some(CodeId::new(ID, hash | 1));
        }
        if kind != Kind::Main {
            let length = memory.try_word(memory.try_word(subject, 0)?, layout.string_length)?;
            facts.texts[NAME] = Text::name(memory.word(subject, layout.sv_value), length);
            hash = self.block.hash_text(memory, hash, facts.texts[NAME])?;
        }
        let mut file = memory.try_word(cop, layout.cop_file)?;
        if !interpreter.is_threaded() {
            file = memory.try_word(memory.try_word(file, 0)?, layout.gv_name)?.wrapping_add(BEFORE_PATH);
        }
        self.add_file(memory, hash, file, facts)
    }

    /// Completes an id with the path at `file`, which ends in a zero.
    #[inline(always)]
    fn add_file(&mut self, memory: &impl Memory, hash: u64, file: u64, facts: &mut Facts) -> Option<CodeId> {
        facts.texts[FILE] = Text::name(file, memory.read_c_string(file, &mut self.path)?);
        Some(CodeId::new(ID, self.block.hash_text(memory, hash, facts.texts[FILE])? | 1))
    }
}

/// The line of a sub's first op, or 0 if that is no statement.
#[inline(always)]
fn first_line(memory: &impl Memory, layout: &Layout, op: u64) -> u64 {
    let op_type = u32::from(member::<u16>(memory, op, layout.op_type) & flags::OP_TYPE);
    // The debugger's kind of statement has the next number.
    if op_type.wrapping_sub(layout.nextstate_op) > 1 {
        return 0;
    }
    member::<u32>(memory, op, layout.cop_line).into()
}
