//! The tables in which HotSpot describes its own structures, for debuggers. It fills them in as it is loaded.

use foldhash::HashMap;
use profiler_common::runtime::{Memory, member};

use super::names::c_string;
use super::recognize::Symbols;
use crate::runtimes::runtime::Unsupported;

/// Each table has about a thousand.
const MAX_ROWS: u64 = 1 << 12;

/// The offset of `Type::_member`, or its address if it is static; and the size of `Type`.
pub struct Structs(HashMap<String, u64>);

impl Structs {
    /// `None` unless both tables could be read to their ends.
    pub fn read(memory: &dyn Memory, symbols: &Symbols, bias: u64) -> Option<Self> {
        let value = |symbol: u32| memory.word(bias, symbol);
        let [owner, field, is_static, offset, address, name, size] = [
            symbols.struct_type,
            symbols.struct_field,
            symbols.struct_is_static,
            symbols.struct_offset,
            symbols.struct_address,
            symbols.type_name,
            symbols.type_size,
        ]
        .map(|symbol| value(symbol) as u32);
        let text = |row: u64, column: u32| c_string(memory, memory.word(row, column));
        let mut entries = HashMap::default();
        for row in rows(memory, value(symbols.structs), value(symbols.struct_stride), owner)? {
            let column = if member::<u32>(memory, row, is_static) == 0 { offset } else { address };
            entries.insert(format!("{}::{}", text(row, owner)?, text(row, field)?), memory.word(row, column));
        }
        for row in rows(memory, value(symbols.types), value(symbols.type_stride), name)? {
            entries.insert(text(row, name)?, memory.word(row, size));
        }
        Some(Self(entries))
    }

    /// For what only some versions have.
    pub fn optional(&self, names: &[&str]) -> Option<u64> {
        names.iter().find_map(|&name| self.0.get(name)).copied()
    }

    /// The versions call it by one of these names.
    pub fn address(&self, names: &[&str]) -> Result<u64, Unsupported> {
        self.optional(names).ok_or_else(|| Unsupported(format!("a JVM without {}", names[0])))
    }

    pub fn offset(&self, names: &[&str]) -> Result<u32, Unsupported> {
        self.address(names).map(|offset| offset as u32)
    }
}

/// The addresses of a table's rows. The last is followed by one without a name.
fn rows(memory: &dyn Memory, start: u64, stride: u64, name: u32) -> Option<Vec<u64>> {
    let mut rows = Vec::new();
    for row in (0..MAX_ROWS).map(|index| start.wrapping_add(index.wrapping_mul(stride))) {
        let mut text = [0; 8];
        if !memory.read(row.wrapping_add(name.into()), &mut text) {
            break;
        }
        if text == [0; 8] {
            return Some(rows).filter(|rows| !rows.is_empty());
        }
        rows.push(row);
    }
    None
}
