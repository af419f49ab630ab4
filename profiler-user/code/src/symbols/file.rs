//! The names that one ELF file holds: its symbol tables, and DWARF for lines and inlined functions.

use std::cell::RefCell;

use profiler_common::address::ElfAddress;
use profiler_profiles::{Function, Line, demangle};
use profiler_support::cache::Cache;

use super::dwarf::Dwarf;
use super::memory::{Grant, MemoryRequest};
use super::table::{Found, SymbolTable};
use crate::binary::{Layout, MappedFile, RawFrame};

const MAX_DEMANGLED: usize = 1024;
/// A longer symbol is demangled each time, so that the cache stays small.
const MAX_CACHED_SYMBOL_BYTES: usize = 512;

#[derive(Clone, Debug, Default, PartialEq)]
pub struct SourceFrame {
    pub function: Function,
    /// 0 if unknown.
    pub line: i64,
    pub discriminator: u32,
}

impl SourceFrame {
    /// `naming` turns the frame's symbol into a function.
    pub(super) fn new(frame: RawFrame, naming: impl FnOnce(String) -> Function) -> Self {
        let RawFrame { name, file, line, discriminator, start_line } = frame;
        let function = Function { file, start_line: start_line.into(), ..naming(name) };
        Self { function, line: line.into(), discriminator }
    }

    /// Its line in a profile that has its function at this index.
    pub fn line_in(&self, function: u32) -> Line {
        Line { function, line: self.line, discriminator: self.discriminator }
    }
}

pub struct FileSymbols {
    tables: Vec<SymbolTable>,
    /// The memory that was granted for the tables.
    pub table_bytes: u64,
    pub dwarf: Option<Dwarf>,
    /// By symbol. A function has many addresses, and C++ names are slow to parse.
    demangled: RefCell<Cache<String, Function>>,
}

impl FileSymbols {
    pub fn load(file: &MappedFile, layout: &Layout, trusted: bool, grant: Grant) -> Self {
        let mut table_bytes = 0;
        let mut take = |bytes| {
            let is_granted = grant(MemoryRequest::Symbols(bytes));
            if is_granted {
                table_bytes += bytes;
            }
            is_granted
        };
        // Each part is read on its own, so that a damaged one spoils no other.
        let mut tables = Vec::new();
        if take(SymbolTable::memory_bytes(layout)) {
            tables.extend(file.read(SymbolTable::parse));
        }
        tables.extend(file.read(|bytes| SymbolTable::mini_debug_info(layout, bytes, take)).flatten());
        let dwarf = Dwarf::load(file, layout, trusted, grant);
        Self { tables, table_bytes, dwarf, demangled: Cache::new(MAX_DEMANGLED).into() }
    }

    pub fn starts(&self) -> impl Iterator<Item = ElfAddress> {
        self.tables.iter().flat_map(SymbolTable::starts)
    }

    pub fn symbol<'a>(&'a self, bytes: &'a [u8], address: ElfAddress) -> Option<Found<'a>> {
        self.tables
            .iter()
            .filter_map(|table| table.find(bytes, address))
            .max_by_key(|found| (!found.is_label, found.start))
    }

    /// Innermost first; empty if the address has no name. A label before its function's start is not its name.
    pub fn frames(
        &self,
        bytes: &[u8],
        address: ElfAddress,
        function_start: impl Fn(ElfAddress) -> Option<ElfAddress>,
    ) -> Vec<SourceFrame> {
        let symbol = self
            .symbol(bytes, address)
            .filter(|found| !found.is_label || Some(found.start) >= function_start(address));
        let mut inlined = self.dwarf.as_ref().map_or(Vec::new(), |dwarf| dwarf.frames(address));
        let mut outermost = inlined.pop().unwrap_or_default();
        // The symbol wins: DWARF has no qualified name for a static C++ function, and internal ones for libc.
        if let Some(symbol) = symbol {
            outermost.name = symbol.name.into();
        }
        if outermost.name.is_empty() {
            return Vec::new();
        }
        let named = inlined.into_iter().filter(|frame| !frame.name.is_empty()).chain([outermost]);
        named.map(|frame| SourceFrame::new(frame, |symbol| self.function(symbol))).collect()
    }

    fn function(&self, symbol: String) -> Function {
        let demangle = || demangle::function(&symbol, String::new());
        if symbol.starts_with("_Z") && symbol.len() < MAX_CACHED_SYMBOL_BYTES {
            self.demangled.borrow_mut().get_or_insert_with(symbol.clone(), demangle).clone()
        } else {
            demangle()
        }
    }
}
