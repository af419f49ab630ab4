//! The function table that the Go runtime keeps for its own tracebacks, and that stripping leaves in
//! place. Go 1.18 to 1.26 are read.

mod function;
mod locate;
mod runs;

use std::ops::Range;

pub use function::Function;
use profiler_common::address::ElfAddress;
use profiler_support::arch::Arch;
pub use runs::Run;

/// One function, inlined or not, at an address.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct GoFrame {
    pub name: String,
    pub file: String,
    pub line: u32,
}

/// Where the table's parts lie in one file. Its methods take that file's bytes.
#[derive(Clone, Debug)]
pub struct GoTable {
    format: &'static Format,
    pub arch: Arch,
    /// The address that function entries count from.
    text_address: u64,
    text: Range<usize>,
    names: Range<usize>,
    /// Each compilation unit's list of offsets into `files`.
    units: Range<usize>,
    files: Range<usize>,
    runs: Range<usize>,
    /// An index of `function_count` entries and the last one's end, then the records it points to.
    functions: Range<usize>,
    function_count: usize,
    /// What functions keep outside their records, such as their trees of inlined calls.
    function_data: Range<usize>,
}

/// What differs between versions of the table. Sizes and places are in bytes.
#[derive(Debug)]
struct Format {
    magic: u32,
    record_size: usize,
    call_size: usize,
    call_name_at: usize,
    /// Which word of `runtime.moduledata` is `gofunc`.
    function_data_word: usize,
}

/// Those of Go 1.18 and of Go 1.20.
static FORMATS: [Format; 2] = [
    Format { magic: 0xffff_fff0, record_size: 40, call_size: 20, call_name_at: 12, function_data_word: 38 },
    Format { magic: 0xffff_fff1, record_size: 44, call_size: 16, call_name_at: 4, function_data_word: 40 },
];

const INDEX_ENTRY_SIZE: usize = 8;

impl GoTable {
    /// `None` for anything but Go of a known version and processor.
    pub fn find(elf: &[u8]) -> Option<Self> {
        locate::table(elf)
    }

    /// The innermost inlined function comes first. Empty outside Go code.
    pub fn frames(&self, elf: &[u8], ElfAddress(address): ElfAddress) -> Vec<GoFrame> {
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

fn part<'a>(elf: &'a [u8], place: &Range<usize>) -> &'a [u8] {
    elf.get(place.clone()).unwrap_or_default()
}

fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}

#[cfg(test)]
pub(crate) mod tests;
