//! The tables that the dynamic linker uses, found as it finds them. A binary needs no section headers to run.

use object::read::elf::{Dyn, FileHeader, GnuHashTable, HashTable};
use object::{LittleEndian as LE, elf};
use profiler_common::address::ElfAddress;

/// Each table's usual section name, its address and its size. `bytes_at` gives the file from an address on.
pub fn tables<'a, Elf: FileHeader<Endian = LE>>(
    entries: &[Elf::Dyn],
    bytes_at: impl Fn(ElfAddress) -> Option<&'a [u8]>,
) -> Vec<(&'static str, ElfAddress, u64)> {
    let value = |tag| {
        let mut listed = entries.iter().take_while(|entry| entry.tag(LE) != elf::DT_NULL);
        listed.find(|entry| entry.tag(LE) == tag).map(|entry| entry.val(LE))
    };
    // Only a hash table tells how many symbols there are.
    let hash_table = |tag| bytes_at(ElfAddress(value(tag)?));
    let by_hash = || Some(HashTable::<Elf>::parse(LE, hash_table(elf::DT_HASH)?).ok()?.symbol_table_length());
    let by_gnu_hash = || {
        let table = GnuHashTable::<Elf>::parse(LE, hash_table(elf::DT_GNU_HASH)?).ok()?;
        table.symbol_table_length(LE)
    };
    let symbol_bytes = match by_hash().or_else(by_gnu_hash) {
        Some(count) => Some(u64::from(count) * size_of::<Elf::Sym>() as u64),
        // GNU's is empty if nothing is exported. Linkers put the strings right after the symbols.
        None => value(elf::DT_STRTAB).and_then(|strings| strings.checked_sub(value(elf::DT_SYMTAB)?)),
    };
    let tables = [
        (".dynsym", elf::DT_SYMTAB, symbol_bytes),
        (".dynstr", elf::DT_STRTAB, value(elf::DT_STRSZ)),
        (".rela.dyn", elf::DT_RELA, value(elf::DT_RELASZ)),
        (".rela.plt", elf::DT_JMPREL, value(elf::DT_PLTRELSZ)),
    ];
    tables.into_iter().filter_map(|(name, tag, size)| Some((name, ElfAddress(value(tag)?), size?))).collect()
}
