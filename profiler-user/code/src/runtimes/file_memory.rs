//! Reading a binary's data as if it were loaded.

use profiler_common::address::ElfAddress;
use profiler_common::runtime::Memory;

use crate::binary;

/// A binary's data, by its own addresses and before relocation.
pub struct FileMemory<'a>(pub &'a binary::Layout, pub &'a [u8]);

impl Memory for FileMemory<'_> {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        let rest = self.0.starting_at(ElfAddress(at));
        rest.and_then(|rest| rest.bytes(self.1).get(..into.len()))
            .map(|it| into.copy_from_slice(it))
            .is_some()
    }
}
