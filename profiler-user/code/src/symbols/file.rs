//! The names that one ELF file holds: its symbol tables, and DWARF for lines and inlined functions.

use std::cell::RefCell;

use profiler_common::address::ElfAddress;
use profiler_profiles::{Function, Line, demangle};
use profiler_support::cache::Cache;

use super::dwarf::Dwarf;
use super::memory::{Grant, MemoryRequest};
use super::table::{Found, SymbolTable};
use super::twins;
use crate::binary::{Layout, LinkedFiles, MappedFile, RawFrame};
use crate::unwind::Tables;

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
        let RawFrame { name, file, line, discriminator, start_line, start_file } = frame;
        let function = Function { file, start_line: start_line.into(), start_file, ..naming(name) };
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
    pub fn load(file: &MappedFile, layout: &Layout, linked: LinkedFiles, grant: Grant) -> Self {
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
            tables.extend(file.read(|bytes| SymbolTable::parse(layout, bytes)));
            // The file's own table is never read again.
            file.release_pages();
        }
        tables.extend(file.read(|bytes| SymbolTable::mini_debug_info(layout, bytes, take)).flatten());
        let dwarf = Dwarf::load(file, layout, linked, grant);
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

    /// Innermost first; empty if the address has no name. `tables` are those of the binary, if that is at hand.
    pub fn frames(
        &self,
        bytes: &[u8],
        address: ElfAddress,
        tables: Option<&Tables>,
        grant: Grant,
    ) -> Vec<SourceFrame> {
        let mut symbol = self.symbol(bytes, address);
        if let Some(tables) = tables
            && let Some(label) = symbol.take_if(|symbol| symbol.is_label)
        {
            symbol = self.function_at_label(bytes, address, label, tables);
        }
        let mut inlined = self.dwarf.as_ref().map_or(Vec::new(), |dwarf| {
            let code = match symbol.as_ref().filter(|symbol| !symbol.is_label) {
                Some(symbol) => Some(symbol.start.0..symbol.end.0),
                None => tables.and_then(|tables| fde_start(tables, address)).map(|start| start.0..address.0),
            };
            dwarf.frames(address, code, grant)
        });
        let outermost = inlined.pop().unwrap_or_default();
        if symbol.is_none() && outermost.name.is_empty() {
            return Vec::new();
        }
        // The symbol wins: DWARF has internal names for libc, and knows only one of several folded functions.
        let outermost = SourceFrame::new(outermost, |described| match &symbol {
            Some(symbol) => self.function_or_twins(bytes, symbol, &described),
            None => self.function(&described),
        });
        let inlined = inlined.into_iter().filter(|frame| !frame.name.is_empty());
        inlined.map(|frame| SourceFrame::new(frame, |name| self.function(&name))).chain([outermost]).collect()
    }

    /// The nearest label before an address may be in an earlier function, or in the middle of this one.
    fn function_at_label<'a>(
        &'a self,
        bytes: &'a [u8],
        address: ElfAddress,
        label: Found<'a>,
        tables: &Tables,
    ) -> Option<Found<'a>> {
        if fde_start(tables, address) > Some(label.start) {
            return None;
        }
        if label.may_be_inside
            && let Some(start) =
                tables.binary.file.read(|file| tables.function_start(file, label.start)).flatten()
            && let Some(function) = self.symbol(bytes, start).filter(|function| function.start == start)
        {
            return Some(function);
        }
        Some(label)
    }

    fn function_or_twins(&self, bytes: &[u8], symbol: &Found, described: &str) -> Function {
        let aliases: Vec<_> = self.tables.iter().flat_map(|table| table.aliases(bytes, symbol)).collect();
        if aliases.iter().all(|alias| alias.name == symbol.name) {
            return self.function(&symbol.name);
        }
        twins::function(symbol, &aliases, described, |name| self.function(name))
    }

    fn function(&self, symbol: &str) -> Function {
        let demangle = || demangle::function(symbol, String::new());
        if symbol.starts_with("_Z") && symbol.len() < MAX_CACHED_SYMBOL_BYTES {
            self.demangled.borrow_mut().get_or_insert_with(symbol.into(), demangle).clone()
        } else {
            demangle()
        }
    }
}

fn fde_start(tables: &Tables, address: ElfAddress) -> Option<ElfAddress> {
    tables.binary.file.read(|file| tables.fde_start(file, address))?
}
