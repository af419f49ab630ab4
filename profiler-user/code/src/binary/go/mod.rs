//! The function table that the Go runtime keeps for its own tracebacks, and that stripping leaves in
//! place. It is read from Go 1.18 on, for as long as its format stays that of Go 1.20.

mod function;
mod locate;
mod runs;
mod table;

use std::ops::Range;

pub use function::Function;
use profiler_common::address::ElfAddress;
pub use runs::Run;
pub use table::GoTable;
use table::{INDEX_ENTRY_SIZE, part, u32_at};

use super::debug_file::RawFrame;

impl GoTable {
    /// The innermost inlined function comes first. Empty outside Go code.
    pub fn frames(&self, elf: &[u8], ElfAddress(address): ElfAddress) -> Vec<RawFrame> {
        let mut functions = self.functions(elf, address..address.saturating_add(2));
        let Some(function) = functions.next().filter(Function::is_go) else { return Vec::new() };
        // The runtime makes a fault look like a call that returns to the faulting instruction. If that
        // is a function's first, the lookup one byte earlier lands in padding, which is never run.
        let frames = if function.covers(address) {
            function.frames(address)
        } else {
            functions
                .next()
                .filter(|next| next.is_go() && next.entry.checked_sub(1) == Some(address))
                .and_then(|next| next.frames(next.entry))
        };
        frames.unwrap_or_default()
    }

    /// The functions that overlap `range`, in order, each with the padding that follows it.
    pub fn functions<'a>(&'a self, elf: &'a [u8], range: Range<u64>) -> impl Iterator<Item = Function<'a>> {
        let records = part(elf, &self.functions);
        let index = records.as_chunks::<INDEX_ENTRY_SIZE>().0.get(..=self.function_count).unwrap_or_default();
        let address = |item: &[u8; INDEX_ENTRY_SIZE]| self.text_address.checked_add(u32_at(item, 0)?.into());
        let first = index.partition_point(|item| address(item) <= Some(range.start)).saturating_sub(1);
        index[first..].windows(2).map_while(move |pair| {
            let (entry, end) = (address(&pair[0])?, address(&pair[1])?);
            if entry >= range.end || end < entry {
                return None;
            }
            Function::new(self, elf, records.get(u32_at(&pair[0], 4)? as usize..)?, entry..end)
        })
    }
}

#[cfg(test)]
pub(crate) mod tests;
