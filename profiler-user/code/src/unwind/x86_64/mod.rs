//! The sources of rules for x86-64.

pub mod cfi;
pub mod columns;
pub mod go;
pub mod infer;

use std::ops::Range;

use profiler_common::unwind::{Cfa, Register, Rule, Saved};

use super::code::{Code, Span};

pub fn is_padding(code: &Code, gap: &Range<u64>) -> bool {
    /// What `int3` and the `nop`s of every length are made of.
    const FILLER: [u8; 11] = [0xcc, 0x90, 0x66, 0x2e, 0x0f, 0x1f, 0x00, 0x40, 0x44, 0x80, 0x84];
    let bytes = code.part(gap);
    bytes.len() < 64 && bytes.iter().all(|byte| FILLER.contains(byte))
}

/// `pop %rbp; ret`. OCaml gives both one row, which is false once the first has run.
pub const POP_AND_RETURN: [u8; 2] = [0x5d, 0xc3];

pub fn mend_late_pops(code: &Code, rules: &mut Vec<Span>) {
    let is_late = |(span, rule): &&Span| {
        rule.cfa() == Some(Cfa::Offset(Register::SP, 16)) && code.part(span) == POP_AND_RETURN
    };
    let empty = Rule::frame(Cfa::Offset(Register::SP, 8), Saved::Unchanged, Saved::Unchanged);
    let mended: Vec<_> =
        rules.iter().filter(is_late).map(|(span, _)| (span.end - 1..span.end, empty)).collect();
    rules.extend(mended);
}
