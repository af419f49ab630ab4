//! The three ways to say where an instruction is. A mapping turns the first into the second, and a binary's
//! segments turn the second into the third.

/// A virtual address in a process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct Address(pub u64);

/// A distance from the start of a binary's file. It is the same in every process.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct FileOffset(pub u64);

/// An address as the binary's own headers, symbols and DWARF give it, before the binary is loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub struct ElfAddress(pub u64);
