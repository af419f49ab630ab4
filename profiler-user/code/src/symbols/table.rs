//! ELF symbol tables, sorted by address. Names stay in the file until they are asked for.

use std::borrow::Cow;
use std::cmp::Reverse;
use std::io::Read;

use object::read::elf::{FileHeader, SectionHeader, Sym};
use object::{LittleEndian as LE, SymbolIndex, elf};
use profiler_common::address::ElfAddress;

use crate::binary::Layout;

const MAX_MINI_DEBUG_BYTES: u64 = 256 << 20;
const MAX_SYMBOL_BYTES: usize = 1 << 16;
/// How many symbols before an address are tried: aliases, and labels inside a function.
const MAX_LOOK_BACK: usize = 64;

pub struct SymbolTable {
    symbols: Vec<Symbol>,
    /// The ELF file that the names are in, if it came out of another.
    unpacked: Option<Vec<u8>>,
}

struct Symbol {
    start: u64,
    /// The name's offset in the file.
    name: u64,
    /// For a label, the distance to the end of its section.
    size: u32,
    /// It has no size of its own, as in assembly without `.size`.
    is_label: bool,
    /// Its type is that of a function.
    is_typed: bool,
    binding: u8,
}

pub struct Found<'a> {
    pub name: Cow<'a, str>,
    pub start: ElfAddress,
    pub end: ElfAddress,
    pub is_label: bool,
    /// A local label without a type may be a function, or the target of a jump in one.
    pub may_be_inside: bool,
    pub is_weak: bool,
}

impl SymbolTable {
    /// Our entry for a symbol is as large as the file's.
    pub fn memory_bytes(layout: &Layout) -> u64 {
        let tables = [".symtab", ".dynsym"].into_iter().filter_map(|name| layout.section(name));
        tables.map(|table| table.extent.size).sum()
    }

    /// Reads `.symtab` and `.dynsym`.
    pub fn parse(layout: &Layout, file: &[u8]) -> Self {
        let mut symbols = Vec::new();
        read::<elf::FileHeader64<LE>>(layout, file, &mut symbols)
            .or_else(|| read::<elf::FileHeader32<LE>>(layout, file, &mut symbols));
        symbols.sort_unstable_by_key(|symbol| symbol.start);
        Self { symbols, unpacked: None }
    }

    /// MiniDebugInfo: an xz-packed ELF file with the symbols that stripping removed. Its size is known only once
    /// it is unpacked, so `grant` is asked for memory along the way.
    pub fn mini_debug_info(layout: &Layout, file: &[u8], mut grant: impl FnMut(u64) -> bool) -> Option<Self> {
        const STEP_BYTES: u64 = 1 << 20;
        let packed = layout.section(".gnu_debugdata")?.extent.bytes(file);
        let reader = lzma_rust2::XzReader::new_mem_limit(packed, false, (MAX_MINI_DEBUG_BYTES >> 10) as u32);
        let (mut reader, mut unpacked) = (reader.take(MAX_MINI_DEBUG_BYTES), Vec::new());
        while let added @ 1.. = (&mut reader).take(STEP_BYTES).read_to_end(&mut unpacked).ok()? {
            // The table of its symbols may be as large again.
            if !grant(2 * added as u64) {
                return None;
            }
        }
        let symbols = Self::parse(&Layout::parse(&unpacked).ok()?, &unpacked).symbols;
        Some(Self { symbols, unpacked: Some(unpacked) })
    }

    pub fn find<'a>(&'a self, file: &'a [u8], ElfAddress(address): ElfAddress) -> Option<Found<'a>> {
        let file = self.unpacked.as_deref().unwrap_or(file);
        let before = &self.symbols[..self.symbols.partition_point(|symbol| symbol.start <= address)];
        let nearest = before.last()?.start;
        let holds = |symbol: &&Symbol| {
            address - symbol.start < symbol.size.into() && (!symbol.is_label || symbol.start == nearest)
        };
        let candidates = before.iter().rev().take(MAX_LOOK_BACK);
        let is_function =
            |symbol: &&Symbol| !symbol.is_label && holds(symbol) && name_at(file, symbol.name).is_some();
        let innermost = candidates.clone().find(is_function).map_or(0, |function| function.start);
        let holders = candidates.take_while(|symbol| symbol.start >= innermost).filter(holds);
        let named = holders.filter_map(|symbol| Some((symbol, name_at(file, symbol.name)?)));
        // Among aliases, the one that a programmer would have written.
        let (symbol, name) = named.min_by_key(|&(symbol, name)| {
            let underscores = name.iter().take_while(|&&byte| byte == b'_').count();
            // In the vDSO the short name is also libc's, whose function calls it.
            let underscores = if name.starts_with(b"__vdso_") { 0 } else { 1 + underscores };
            let is_local = symbol.binding == elf::STB_LOCAL;
            (symbol.is_label, Reverse(symbol.start), is_local, underscores, name.len(), name)
        })?;
        Some(symbol.found(name))
    }

    /// The functions that have the same start and size as this one, which is among them.
    pub fn aliases<'a>(&'a self, file: &'a [u8], of: &Found) -> impl Iterator<Item = Found<'a>> {
        let file = self.unpacked.as_deref().unwrap_or(file);
        let before = &self.symbols[..self.symbols.partition_point(|symbol| symbol.start <= of.start.0)];
        let at_start =
            before.iter().rev().take(MAX_LOOK_BACK).take_while(|symbol| symbol.start == of.start.0);
        let functions = at_start.filter(|symbol| symbol.is_typed && !symbol.is_label);
        functions
            .filter_map(|symbol| Some(symbol.found(name_at(file, symbol.name)?)))
            .filter(|it| it.end == of.end)
    }

    /// The starts of all functions.
    pub fn starts(&self) -> impl Iterator<Item = ElfAddress> {
        self.symbols.iter().map(|symbol| ElfAddress(symbol.start))
    }
}

impl Symbol {
    /// `strings` is the extent in the file of the table that has its name.
    fn new(symbol: &impl Sym<Endian = LE>, strings: (u64, u64), section_end: u64) -> Option<Self> {
        let (start, size): (u64, u64) = (symbol.st_value(LE).into(), symbol.st_size(LE).into());
        let name = u64::from(symbol.st_name(LE));
        if name >= strings.1
            || !matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_NOTYPE)
        {
            return None;
        }
        Some(Self {
            start,
            name: strings.0.checked_add(name)?,
            size: if size > 0 { size } else { section_end.checked_sub(start)? }.try_into().ok()?,
            is_label: size == 0,
            is_typed: symbol.st_type() == elf::STT_FUNC,
            binding: symbol.st_bind(),
        })
    }

    fn may_be_inside(&self) -> bool {
        self.is_label && !self.is_typed && self.binding == elf::STB_LOCAL
    }

    /// Whether it is a label that surely starts no function.
    fn is_marker(&self, file: &[u8]) -> bool {
        match self.is_label.then(|| name_at(file, self.name)).flatten() {
            // On Arm, these only say where code and data begin.
            Some([b'$', b'a' | b'd' | b't' | b'x'] | [b'$', b'a' | b'd' | b't' | b'x', b'.', ..]) => true,
            // NASM's local labels are `function.label` or `..@1.label`, and GNU's are `.Llabel`.
            Some(name) => self.may_be_inside() && name.contains(&b'.'),
            None => false,
        }
    }

    fn found<'a>(&self, name: &'a [u8]) -> Found<'a> {
        Found {
            name: String::from_utf8_lossy(name),
            start: ElfAddress(self.start),
            end: ElfAddress(self.start.saturating_add(self.size.into())),
            is_label: self.is_label,
            may_be_inside: self.may_be_inside(),
            is_weak: self.binding == elf::STB_WEAK,
        }
    }
}

pub fn name_at(file: &[u8], offset: u64) -> Option<&[u8]> {
    let rest = file.get(offset as usize..)?;
    Some(&rest[..memchr::memchr(0, &rest[..rest.len().min(MAX_SYMBOL_BYTES)])?])
        .filter(|name| !name.is_empty())
}

fn read<Elf: FileHeader<Endian = LE>>(layout: &Layout, file: &[u8], into: &mut Vec<Symbol>) -> Option<()> {
    let header = Elf::parse(file).ok()?;
    if !layout.has_section_headers {
        return read_exports::<Elf>(layout, file, into);
    }
    let sections = header.sections(LE, file).ok()?;
    for kind in [elf::SHT_SYMTAB, elf::SHT_DYNSYM] {
        let Ok(table) = sections.symbols(LE, file, kind) else { continue };
        let strings = sections.section(table.string_section()).ok().and_then(|it| it.file_range(LE));
        let Some(strings) = strings else { continue };
        into.extend(table.iter().enumerate().filter_map(|(index, symbol)| {
            let section =
                sections.section(table.symbol_section(LE, symbol, SymbolIndex(index)).ok()??).ok()?;
            let section_end = section.sh_addr(LE).into().checked_add(section.sh_size(LE).into())?;
            let is_code = section.sh_flags(LE).into() & u64::from(elf::SHF_EXECINSTR) != 0;
            // A label reaches to the next symbol, which means nothing in a table of exports alone.
            Symbol::new(symbol, strings, section_end)
                .filter(|it| is_code && (!it.is_label || kind == elf::SHT_SYMTAB) && !it.is_marker(file))
        }));
    }
    Some(())
}

/// For a binary without section headers.
fn read_exports<Elf: FileHeader<Endian = LE>>(
    layout: &Layout,
    file: &[u8],
    into: &mut Vec<Symbol>,
) -> Option<()> {
    let strings = layout.section(".dynstr")?.extent;
    let defined =
        layout.section(".dynsym")?.records::<Elf::Sym>(file).iter().filter(|it| !it.is_undefined(LE));
    let symbols = defined.filter_map(|symbol| Symbol::new(symbol, (strings.offset.0, strings.size), 0));
    into.extend(symbols.filter(|symbol| !symbol.is_label));
    Some(())
}
