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
    is_local: bool,
}

pub struct Found<'a> {
    pub name: Cow<'a, str>,
    pub start: ElfAddress,
    pub is_label: bool,
}

impl SymbolTable {
    /// Our entry for a symbol is as large as the file's.
    pub fn memory_bytes(layout: &Layout) -> u64 {
        let tables = [".symtab", ".dynsym"].into_iter().filter_map(|name| layout.section(name));
        tables.map(|table| table.extent.size).sum()
    }

    /// Reads `.symtab` and `.dynsym`.
    pub fn parse(file: &[u8]) -> Self {
        let mut symbols = Vec::new();
        read::<elf::FileHeader64<LE>>(file, &mut symbols)
            .or_else(|| read::<elf::FileHeader32<LE>>(file, &mut symbols));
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
        Some(Self { symbols: Self::parse(&unpacked).symbols, unpacked: Some(unpacked) })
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
            (symbol.is_label, Reverse(symbol.start), symbol.is_local, underscores, name.len(), name)
        })?;
        let name = String::from_utf8_lossy(name);
        Some(Found { name, start: ElfAddress(symbol.start), is_label: symbol.is_label })
    }

    /// The starts of all functions.
    pub fn starts(&self) -> impl Iterator<Item = ElfAddress> {
        self.symbols.iter().map(|symbol| ElfAddress(symbol.start))
    }
}

fn name_at(file: &[u8], offset: u64) -> Option<&[u8]> {
    let rest = file.get(offset as usize..)?;
    Some(&rest[..memchr::memchr(0, &rest[..rest.len().min(MAX_SYMBOL_BYTES)])?])
        .filter(|name| !name.is_empty())
}

/// On Arm, `$x` and its kin only say where code and data begin.
fn is_marker(file: &[u8], name: u64) -> bool {
    matches!(file.get(name as usize..), Some([b'$', b'a' | b'd' | b't' | b'x', 0 | b'.', ..]))
}

fn read<Elf: FileHeader<Endian = LE>>(file: &[u8], into: &mut Vec<Symbol>) -> Option<()> {
    let sections = Elf::parse(file).ok()?.sections(LE, file).ok()?;
    for kind in [elf::SHT_SYMTAB, elf::SHT_DYNSYM] {
        let Ok(table) = sections.symbols(LE, file, kind) else { continue };
        let strings = sections.section(table.string_section()).ok().and_then(|it| it.file_range(LE));
        let Some((strings, string_bytes)) = strings else { continue };
        into.extend(table.iter().enumerate().filter_map(|(index, symbol)| {
            let section =
                sections.section(table.symbol_section(LE, symbol, SymbolIndex(index)).ok()??).ok()?;
            let (start, size): (u64, u64) = (symbol.st_value(LE).into(), symbol.st_size(LE).into());
            let section_end = section.sh_addr(LE).into().checked_add(section.sh_size(LE).into())?;
            let is_code = matches!(symbol.st_type(), elf::STT_FUNC | elf::STT_GNU_IFUNC | elf::STT_NOTYPE)
                && section.sh_flags(LE).into() & u64::from(elf::SHF_EXECINSTR) != 0;
            // A label reaches to the next symbol, which means nothing in a table of exports alone.
            let usable = is_code
                && (size > 0 || kind == elf::SHT_SYMTAB)
                && u64::from(symbol.st_name(LE)) < string_bytes
                && !(size == 0 && is_marker(file, strings.checked_add(symbol.st_name(LE).into())?));
            usable.then_some(Symbol {
                start,
                name: strings.checked_add(symbol.st_name(LE).into())?,
                size: if size > 0 { size } else { section_end.checked_sub(start)? }.try_into().ok()?,
                is_label: size == 0,
                is_local: symbol.st_bind() == elf::STB_LOCAL,
            })
        }));
    }
    Some(())
}
