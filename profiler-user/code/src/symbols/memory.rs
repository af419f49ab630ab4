//! Asking for the memory that a file's names will take, before they are loaded.

/// All symbol tables and DWARF together get one part in this many of the memory limit.
pub const SHARE_OF_LIMIT: u64 = 4;

/// A request for so many bytes.
#[derive(Clone, Copy, Debug)]
pub enum MemoryRequest {
    Symbols(u64),
    Dwarf(u64),
    /// Only asks whether DWARF of this size would be granted.
    WouldFit(u64),
}

/// Decides whether a request is granted.
pub type Grant<'a> = &'a mut dyn FnMut(MemoryRequest) -> bool;
