//! One function's record: the runtime's `_func`.

use std::ops::Range;

use profiler_support::arch::Arch;

use super::runs::{self, Run};
use super::table::{GoTable, part, u32_at};
use crate::binary::debug_file::RawFrame;

// Offsets of the 32-bit fields that every version shares.
const ENTRY: usize = 0;
const NAME: usize = 4;
const STACK_RUNS: usize = 16;
const FILE_RUNS: usize = 20;
const LINE_RUNS: usize = 24;
const EXTRA_RUNS_COUNT: usize = 28;
const UNIT: usize = 32;
/// Go 1.20 added this one.
const START_LINE: usize = 36;

// Positions in the two lists that follow a record.
const INLINED_CALL_RUNS: usize = 2;
const INLINED_CALL_DATA: usize = 3;

const TOP_FRAME: u8 = 1;
const WRITES_SP: u8 = 2;
const ASSEMBLY: u8 = 4;

/// An address with longer names or deeper inlining than these has no frames.
const MAX_STRING_BYTES: usize = 64 << 10;
pub(super) const MAX_INLINE_DEPTH: usize = 128;

pub struct Function<'a> {
    pub entry: u64,
    /// The next function's entry.
    pub end: u64,
    table: &'a GoTable,
    elf: &'a [u8],
    record: &'a [u8],
    flags: u8,
    data_count: usize,
}

impl<'a> Function<'a> {
    pub(super) fn new(table: &'a GoTable, elf: &'a [u8], record: &'a [u8], code: Range<u64>) -> Option<Self> {
        let &[flags, _, data_count] = record.get(..table.format.record_size)?.last_chunk()?;
        let Range { start: entry, end } = code;
        let function = Self { entry, end, table, elf, record, flags, data_count: data_count.into() };
        (u64::from(u32_at(record, ENTRY)?) == entry - table.text_address).then_some(function)
    }

    pub fn name(&self) -> Option<&'a [u8]> {
        self.string(&self.table.names, u32_at(self.record, NAME)?)
    }

    /// Go's own linker lists C code too, at times under the name of a whole section.
    pub fn is_go(&self) -> bool {
        self.stack_depths().next().is_some()
    }

    /// Whether stacks end here.
    pub fn is_outermost(&self) -> bool {
        match self.name() {
            // It runs on the system stack, and often moves its worker's own goroutine stack meanwhile. The frame
            // pointer then leads into freed memory, and that stack holds nothing but the worker.
            Some(b"runtime.gcBgMarkWorker.func2") => true,
            // A wrapper shares its name with the assembly that it calls.
            _ if !self.is_assembly() => false,
            // The runtime's tracebacks stop here, but it returns to a signal trampoline like any handler.
            Some(b"runtime.sigtramp") | None => false,
            Some(b"_rt0_amd64_linux" | b"_rt0_amd64" | b"_rt0_arm64_linux" | b"_rt0_arm64") => true,
            _ => self.flags & TOP_FRAME != 0,
        }
    }

    /// It moves the stack pointer in ways that [`Self::stack_depths`] does not follow.
    pub fn writes_sp(&self) -> bool {
        self.flags & WRITES_SP != 0
    }

    /// Once it has switched stacks, it starts afresh on a thread's own. The goroutine that it left may be
    /// running elsewhere by then, or have a new stack.
    pub fn leaves_its_goroutine(&self) -> bool {
        let name = self.name().and_then(|name| name.strip_prefix(b"runtime."));
        matches!(name, Some(b"mcall" | b"morestack" | b"clone" | b"switchToCrashStack0"))
    }

    pub fn is_assembly(&self) -> bool {
        self.flags & ASSEMBLY != 0
    }

    /// How far the stack pointer is below where it was at the entry. Padding and C functions have no runs.
    pub fn stack_depths(&self) -> impl Iterator<Item = Run> {
        self.runs(STACK_RUNS)
    }

    /// The machine code from `address` to the function's end.
    pub fn code_from(&self, address: u64) -> &'a [u8] {
        let offset = |address: u64| address.wrapping_sub(self.table.text_address) as usize;
        part(self.elf, &self.table.text).get(offset(address)..offset(self.end)).unwrap_or_default()
    }

    /// Padding is not covered.
    pub(super) fn covers(&self, address: u64) -> bool {
        self.stack_depths().any(|run| run.addresses.contains(&address))
    }

    pub(super) fn frames(&self, mut address: u64) -> Option<Vec<RawFrame>> {
        let mut frames = Vec::new();
        while frames.len() < MAX_INLINE_DEPTH {
            let Some(index) = self.inlined_call_index(address) else {
                frames.push(self.frame(self.name()?, self.start_line(self.record, START_LINE), address));
                return Some(frames);
            };
            let (name, start_line, call_site) = self.inlined_call(index)?;
            frames.push(self.frame(name, start_line, address));
            address = Some(call_site).filter(|&call_site| self.covers(call_site))?;
        }
        None
    }

    fn frame(&self, name: &[u8], start_line: u32, address: u64) -> RawFrame {
        RawFrame {
            name: String::from_utf8_lossy(name).into_owned(),
            file: String::from_utf8_lossy(self.file(address).unwrap_or_default()).into_owned(),
            line: self.value(LINE_RUNS, address).unwrap_or(0),
            start_line,
            ..RawFrame::default()
        }
    }

    fn start_line(&self, bytes: &[u8], at: usize) -> u32 {
        u32_at(bytes, at).filter(|_| self.table.format.has_start_lines).unwrap_or(0)
    }

    fn file(&self, address: u64) -> Option<&'a [u8]> {
        let index = u32_at(self.record, UNIT)?.checked_add(self.value(FILE_RUNS, address)?)?;
        self.string(&self.table.files, u32_at(part(self.elf, &self.table.units), 4 * index as usize)?)
    }

    fn inlined_call_index(&self, address: u64) -> Option<u32> {
        if u32_at(self.record, EXTRA_RUNS_COUNT)? as usize <= INLINED_CALL_RUNS {
            return None;
        }
        self.value(self.table.format.record_size + 4 * INLINED_CALL_RUNS, address)
    }

    /// The inlined function's name and start line, and an address whose source position is the call.
    fn inlined_call(&self, index: u32) -> Option<(&'a [u8], u32, u64)> {
        if self.data_count <= INLINED_CALL_DATA {
            return None;
        }
        let format = self.table.format;
        let slot = u32_at(self.record, EXTRA_RUNS_COUNT)? as usize + INLINED_CALL_DATA;
        let calls = u32_at(self.record, format.record_size + 4 * slot).filter(|&at| at != u32::MAX)?;
        let name_at = calls as usize + index as usize * format.call_size + format.call_name_at;
        let data = part(self.elf, &self.table.function_data);
        let name = self.string(&self.table.names, u32_at(data, name_at)?)?;
        Some((
            name,
            self.start_line(data, name_at + 8),
            self.entry.checked_add(u32_at(data, name_at + 4)?.into())?,
        ))
    }

    fn runs(&self, field: usize) -> impl Iterator<Item = Run> {
        let start = u32_at(self.record, field).filter(|&start| start != 0);
        let bytes = start.and_then(|start| part(self.elf, &self.table.runs).get(start as usize..));
        let unit = if self.table.arch == Arch::Arm64 { 4 } else { 1 };
        runs::decode(bytes.unwrap_or_default(), self.entry..self.end, unit)
    }

    /// A negative value stands for none.
    fn value(&self, field: usize, address: u64) -> Option<u32> {
        self.runs(field).find(|run| run.addresses.contains(&address))?.value.try_into().ok()
    }

    fn string(&self, strings: &Range<usize>, start: u32) -> Option<&'a [u8]> {
        let bytes = part(self.elf, strings).get(start as usize..)?;
        Some(&bytes[..memchr::memchr(0, &bytes[..bytes.len().min(MAX_STRING_BYTES)])?])
    }
}
