//! Unwind rules for Go code.

mod depths;
mod operations;
mod switches;

use std::ops::Range;

pub use depths::rules_by_depth;

use super::code::Span;
use crate::binary::go::GoTable;

/// Spans within `range`, for Go code only. A later one overrides an earlier one.
pub fn rules(table: &GoTable, elf: &[u8], range: Range<u64>) -> Vec<Span> {
    let mut spans = rules_by_depth(table, elf, range.clone());
    for function in table.functions(elf, range) {
        spans.extend(switches::rules(table, elf, &function));
    }
    spans
}

#[cfg(test)]
mod tests;
