//! The layout of the table.

use std::ops::Range;

use profiler_support::arch::Arch;

/// Where the table's parts lie in one file. Its methods take that file's bytes.
#[derive(Clone, Debug)]
pub struct GoTable {
    pub(super) format: &'static Format,
    pub arch: Arch,
    /// The address that function entries count from.
    pub(super) text_address: u64,
    pub(super) text: Range<usize>,
    pub(super) names: Range<usize>,
    /// Each compilation unit's list of offsets into `files`.
    pub(super) units: Range<usize>,
    pub(super) files: Range<usize>,
    pub(super) runs: Range<usize>,
    /// An index of `function_count` entries and the last one's end, then the records it points to.
    pub(super) functions: Range<usize>,
    pub(super) function_count: usize,
    /// What functions keep outside their records, such as their trees of inlined calls.
    pub(super) function_data: Range<usize>,
}

/// What differs between versions of the table. Sizes and offsets are in bytes.
#[derive(Debug)]
pub(super) struct Format {
    pub(super) magic: u32,
    pub(super) record_size: usize,
    pub(super) call_size: usize,
    pub(super) call_name_at: usize,
    /// Whether functions and inlined calls say on which line their function starts.
    pub(super) has_start_lines: bool,
    /// Which word of `runtime.moduledata` is `gofunc`, up to Go 1.25.
    pub(super) function_data_word: usize,
}

/// Those of Go 1.18 and of Go 1.20.
pub(super) static FORMATS: [Format; 2] = [
    Format {
        magic: 0xffff_fff0,
        record_size: 40,
        call_size: 20,
        call_name_at: 12,
        has_start_lines: false,
        function_data_word: 38,
    },
    Format {
        magic: 0xffff_fff1,
        record_size: 44,
        call_size: 16,
        call_name_at: 4,
        has_start_lines: true,
        function_data_word: 40,
    },
];

pub(super) const INDEX_ENTRY_SIZE: usize = 8;

pub(super) fn part<'a>(elf: &'a [u8], range: &Range<usize>) -> &'a [u8] {
    elf.get(range.clone()).unwrap_or_default()
}

pub(super) fn u32_at(bytes: &[u8], at: usize) -> Option<u32> {
    Some(u32::from_le_bytes(*bytes.get(at..)?.first_chunk()?))
}
