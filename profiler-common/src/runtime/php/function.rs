//! A function, and the id that its names give it.
//!
//! Without opcache, each request compiles its functions anew, and other functions take their places. So no address is
//! part of an id, and all of a server's workers share one id for a function.

use bytemuck::{Pod, Zeroable};

use super::{ID, Layout, ZendString};
use crate::hash::mix;
use crate::runtime::{Block, CodeId, Facts, Memory, Text};

/// The index of each of a function's names in its [`Facts`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Name {
    Function,
    Class,
    File,
}

pub const NAMES: usize = 3;

/// What is used of a `zend_function`. The numbers in its [`Facts`] begin with one of these.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, Pod, Zeroable)]
pub struct Function {
    pub kind: u64,
    pub first_line: u64,
    /// The address of the string for each [`Name`], or 0 if it has no such name.
    pub strings: [u64; NAMES],
}

impl Function {
    /// It is written in C. It has no file, and no `execute_ex` runs it.
    pub const INTERNAL: u64 = 1;
    pub const USER: u64 = 2;
    pub const EVAL: u64 = 4;

    pub fn in_facts(facts: &Facts) -> Self {
        let [kind, first_line, function, class, file, ..] = facts.numbers;
        Self { kind, first_line, strings: [function, class, file] }
    }
}

/// Working memory, which is too large for the BPF stack.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Reader {
    /// Tells processes apart, for a name that is known only by its address.
    image: u64,
    /// The names that were read last. A function's caller is often in the same class and file.
    names: [HashedName; NAMES],
    block: Block,
}

#[repr(C)]
#[derive(Clone, Copy, Default, Pod, Zeroable)]
struct HashedName {
    string: u64,
    hash: u64,
    /// It is all zeros if it could not be read.
    text: Text,
}

impl Reader {
    /// Must come before each stack, since strings may have been freed since the last.
    #[inline(always)]
    pub fn reset(&mut self, image: u64) {
        (self.image, self.names) = (image, Default::default());
    }

    /// Reads the string for the [`Name`] with this index.
    #[inline(always)]
    pub fn read_name(&mut self, memory: &impl Memory, layout: &Layout, index: usize, string: u64) {
        let Some(name) = self.names.get_mut(index).filter(|name| name.string != string) else { return };
        *name = HashedName::default();
        if string == 0 {
            return;
        }
        // A worker may never have touched the page of opcache's shared memory that holds a name.
        (name.string, name.hash) = (string, mix(self.image, string));
        if let Some(ZendString { text, hash, .. }) = ZendString::read(memory, layout, &mut self.block, string)
            && let Some(hash) = self.block.hash_text(memory, hash, text)
        {
            (name.hash, name.text) = (hash, text);
        }
    }

    /// The id of the function whose names were read last.
    #[inline(always)]
    pub fn id(&self, function: &Function) -> CodeId {
        let start = function.first_line << 8 ^ function.kind;
        CodeId::new(ID, self.names.iter().fold(start, |hash, name| mix(mix(hash, 1), name.hash)) | 1)
    }

    /// Describes that function. Returns false if user space must read one of its names from the process.
    #[inline(always)]
    pub fn describe(&self, function: &Function, facts: &mut Facts) -> bool {
        (facts.numbers[0], facts.numbers[1]) = (function.kind, function.first_line);
        let mut is_complete = true;
        for (index, name) in self.names.iter().enumerate() {
            (facts.numbers[2 + index], facts.texts[index]) = (name.string, name.text);
            is_complete &= name.string == 0 || name.text.address != 0;
        }
        is_complete
    }
}
