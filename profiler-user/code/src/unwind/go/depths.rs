//! The rules that follow from the stack depths in the function table.

use std::ops::Range;

use profiler_support::arch::Arch;

use crate::binary::go::GoTable;
use crate::unwind::code::{Span, Spans};
use crate::unwind::{arm64, x86_64};

/// Sorted, disjoint spans within `range`, for Go code only.
pub fn rules_by_depth(table: &GoTable, elf: &[u8], range: Range<u64>) -> Vec<Span> {
    let mut spans = Spans::within(range.clone());
    let mut follows_go = false;
    // A function that starts where the range ends has a say in the byte before it.
    for function in table.functions(elf, range.start..range.end.saturating_add(1)) {
        let is_go = function.is_go();
        match table.arch {
            Arch::X86_64 if is_go => x86_64::go::add_function(&function, follows_go, &mut spans),
            Arch::Arm64 if is_go => arm64::go::add_function(&function, &mut spans),
            _ => {}
        }
        follows_go = is_go;
    }
    spans.list
}
