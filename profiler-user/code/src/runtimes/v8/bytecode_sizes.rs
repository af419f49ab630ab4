//! The size of each kind of bytecode. Baseline code says how long each bytecode's instructions are, but not where
//! that bytecode is.

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol};
use profiler_common::runtime::Memory;
use profiler_support::cache::Cache;

use crate::runtimes::file_memory::FileMemory;

const SYMBOL: &[u8] = b"_ZN2v88internal11interpreter9Bytecodes14kBytecodeSizesE";
/// The table has a row for operands of each width.
const WIDTHS: usize = 3;
const MAX_BYTES: u64 = WIDTHS as u64 * 256;
const MAX_TABLES: usize = 64;

/// Those of the binaries that have been seen, by their checksum.
pub struct SizeTables(Cache<u32, Vec<u8>>);

impl Default for SizeTables {
    fn default() -> Self {
        Self(Cache::new(MAX_TABLES))
    }
}

impl SizeTables {
    pub fn add(&mut self, table: Vec<u8>) -> u32 {
        let key = crc32fast::hash(&table);
        self.0.insert(key, table);
        key
    }

    /// It is empty if it is not known.
    pub fn get(&mut self, key: u32) -> &[u8] {
        self.0.get(&key).map_or(&[], Vec::as_slice)
    }
}

/// From V8 13 on, a stripped binary has no symbol for it.
pub fn find(file: &ElfFile64<LittleEndian>, memory: &FileMemory) -> Option<Vec<u8>> {
    let mut symbols = file.dynamic_symbols().chain(file.symbols());
    let symbol =
        symbols.find(|it| (256..=MAX_BYTES).contains(&it.size()) && it.name_bytes() == Ok(SYMBOL))?;
    let mut table = vec![0; symbol.size() as usize];
    memory.read(symbol.address(), &mut table).then_some(table)
}

/// The size of the bytecode that `bytes` begin with.
pub fn size_of_first(table: &[u8], bytes: &[u8]) -> Option<usize> {
    let row = table.len() / WIDTHS;
    let size =
        |width: usize, opcode: u8| Some(usize::from(*table[width * row..][..row].get(usize::from(opcode))?));
    // The first two opcodes are prefixes, which widen the next one's operands.
    match *bytes {
        [prefix @ (0 | 1), opcode, ..] => Some(1 + size(1 + usize::from(prefix), opcode)?),
        [opcode, ..] => size(0, opcode),
        [] => None,
    }
}
