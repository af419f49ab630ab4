//! The names that one ELF file holds: its symbol tables, and DWARF for lines and inlined functions.

use std::cell::RefCell;
use std::ops::Range;
use std::path::PathBuf;

use blazesym::helper::ElfResolver;
use blazesym::symbolize::{CodeInfo, FindSymOpts, Symbolize};
use foldhash::HashMap;
use profiler_common::address::ElfAddress;
use profiler_profiles::{Function, demangle};

use super::memory::{Affords, Held, Need, dwarf_bytes, symbol_bytes};
use super::table::{Found, SymbolTable};
use super::vetting::is_safe_to_parse;
use crate::binary::{Layout, MappedFile};

const MAX_INLINED: usize = 256;
const MAX_DEMANGLED: usize = 1024;

#[derive(Clone, Debug, PartialEq)]
pub struct SourceFrame {
    pub function: Function,
    /// 0 if unknown.
    pub line: i64,
}

pub struct FileSymbols {
    tables: Vec<SymbolTable>,
    dwarf: Option<Dwarf>,
    held: Held,
    /// By symbol: a function has many addresses, and C++ names are slow to parse.
    demangled: RefCell<HashMap<String, Function>>,
}

struct Dwarf {
    resolver: ElfResolver,
    /// Where the resolver has mapped the file.
    addresses: Option<Range<usize>>,
}

impl FileSymbols {
    pub fn load(file: &MappedFile, layout: &Layout, trusted: bool, affords: Affords) -> Self {
        let mut held = Held::default();
        let mut take = |bytes| {
            let is_granted = affords(Need::Symbols(bytes));
            held.symbols += if is_granted { bytes } else { 0 };
            is_granted
        };
        // Each part on its own, so that a damaged one spoils no other.
        let tables = [
            take(symbol_bytes(layout)).then(|| file.read(SymbolTable::parse)).flatten(),
            file.read(|bytes| SymbolTable::mini_debug_info(layout, bytes, take)).flatten(),
        ];
        let needed = file.read(|bytes| dwarf_bytes(layout, bytes, affords)).unwrap_or(0);
        let mut dwarf = None;
        if needed > 0 && affords(Need::Dwarf(needed)) {
            dwarf = file
                .read(|bytes| is_safe_to_parse(layout, bytes, trusted).then(|| open_dwarf(file))?)
                .flatten();
        }
        held.dwarf = if dwarf.is_some() { needed } else { 0 };
        Self { tables: tables.into_iter().flatten().collect(), dwarf, held, demangled: RefCell::default() }
    }

    pub fn held(&self) -> Held {
        self.held
    }

    pub fn drop_dwarf(&mut self) {
        (self.dwarf, self.held.dwarf) = (None, 0);
    }

    /// Like [`MappedFile::release_pages`], for the DWARF parser's own mapping.
    pub fn release_pages(&self) {
        if let Some(Dwarf { addresses: Some(addresses), .. }) = &self.dwarf {
            // SAFETY: the resolver keeps this shared, read-only mapping for as long as it lives.
            unsafe { libc::madvise(addresses.start as _, addresses.len(), libc::MADV_DONTNEED) };
        }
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
        let described = self.dwarf.as_ref().and_then(|dwarf| {
            // A damaged unit may make the parser panic, which must not cost the symbol's name.
            let find = || dwarf.resolver.find_sym(address.0, &FindSymOpts::CodeInfoAndInlined).ok()?.ok();
            std::panic::catch_unwind(std::panic::AssertUnwindSafe(find)).ok()?
        });
        // The symbol first: DWARF has no qualified name for a static C++ function, and internal ones for libc.
        let from_dwarf =
            described.as_ref().filter(|it| it.size.is_some() && !it.name.is_empty()).map(|it| it.name);
        let Some(name) = symbol.as_ref().map(|found| &*found.name).or(from_dwarf) else { return Vec::new() };
        let Some(described) = &described else { return vec![self.frame(name, None)] };
        let inlined =
            described.inlined.iter().take(MAX_INLINED).rev().filter(|inlined| !inlined.name.is_empty());
        let inlined = inlined.map(|inlined| self.frame(&inlined.name, inlined.code_info.as_ref()));
        inlined.chain([self.frame(name, described.code_info.as_deref())]).collect()
    }

    fn frame(&self, symbol: &str, source: Option<&CodeInfo>) -> SourceFrame {
        let mut demangled = self.demangled.borrow_mut();
        if demangled.len() >= MAX_DEMANGLED {
            demangled.clear();
        }
        let demangle = || demangle::function(symbol, String::new());
        let mut function = match demangled.get(symbol) {
            Some(known) => known.clone(),
            None if symbol.starts_with("_Z") && symbol.len() < 512 => {
                demangled.entry(symbol.into()).or_insert_with(demangle).clone()
            }
            None => demangle(),
        };
        function.file =
            source.map(|source| source.to_path().to_string_lossy().into_owned()).unwrap_or_default();
        SourceFrame { function, line: source.and_then(|source| source.line).unwrap_or(0).into() }
    }
}

fn open_dwarf(file: &MappedFile) -> Option<Dwarf> {
    let resolver = ElfResolver::open_with_debug_dirs(file.own_path(), [PathBuf::from("/usr/lib/debug")])
        .inspect_err(|error| log::debug!("DWARF is not usable: {error:#}"))
        .ok()?;
    Some(Dwarf { resolver, addresses: file.other_mapping() })
}
