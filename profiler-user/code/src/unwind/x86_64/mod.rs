//! The sources of rules for x86-64.

pub mod cfi;
pub mod columns;
pub mod go;
pub mod infer;

use std::ops::Range;

use super::code::Code;

pub fn is_padding(code: &Code, gap: &Range<u64>) -> bool {
    /// What `int3` and the `nop`s of every length are made of.
    const FILLER: [u8; 11] = [0xcc, 0x90, 0x66, 0x2e, 0x0f, 0x1f, 0x00, 0x40, 0x44, 0x80, 0x84];
    let bytes = code.part(gap);
    bytes.len() < 64 && bytes.iter().all(|byte| FILLER.contains(byte))
}
