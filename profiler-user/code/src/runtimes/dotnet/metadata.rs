//! The tables and heaps of an assembly or a portable PDB. They are read a cell at a time, since few are needed.

use std::ops::Range;

use profiler_common::runtime::{Memory, try_member};

use super::reader::{Blob, MAX_TEXT_BYTES, read_at_most, read_bytes, text};
use super::schema::{self, Cell, Column, Table};

const TABLES: usize = 64;
const MAX_STREAMS: u16 = 8;

/// Where the parts are.
pub struct Metadata {
    /// The stream that a PDB has, which begins with its id.
    pub pdb_stream: Option<u64>,
    strings: Range<u64>,
    blobs: Range<u64>,
    /// One bit each for the heaps whose indices have four bytes.
    wide_heaps: u8,
    rows: [u32; TABLES],
    starts: [u64; TABLES],
}

impl Metadata {
    pub fn open(memory: &dyn Memory, root: u64) -> Option<Self> {
        if try_member(memory, root, 0) != Some(*b"BSJB") {
            return None;
        }
        let mut metadata = Self {
            pdb_stream: None,
            strings: 0..0,
            blobs: 0..0,
            wide_heaps: 0,
            rows: [0; TABLES],
            starts: [0; TABLES],
        };
        let version_bytes: u8 = try_member(memory, root, 12)?;
        let (mut header, mut tables) = (20 + u32::from(version_bytes), None);
        for _ in 0..try_member::<u16>(memory, root, header - 2)?.min(MAX_STREAMS) {
            let [offset, size] = try_member::<[u32; 2]>(memory, root, header)?;
            let name = text(&try_member::<[u8; 16]>(memory, root, header + 8)?);
            let start = root.checked_add(offset.into())?;
            match &*name {
                "#~" | "#-" => tables = Some(start),
                "#Strings" => metadata.strings = start..start.checked_add(size.into())?,
                "#Blob" => metadata.blobs = start..start.checked_add(size.into())?,
                "#Pdb" => metadata.pdb_stream = Some(start),
                _ => {}
            }
            header += 8 + (name.len() as u32 + 1).next_multiple_of(4);
        }
        metadata.find_tables(memory, tables?)?;
        Some(metadata)
    }

    fn find_tables(&mut self, memory: &dyn Memory, stream: u64) -> Option<()> {
        const HAS_EXTRA_DATA: u8 = 0x40;
        self.wide_heaps = try_member(memory, stream, 6)?;
        let (present, mut offset): (u64, _) = (try_member(memory, stream, 8)?, 24);
        for table in (0..TABLES).filter(|table| present >> table & 1 != 0) {
            self.rows[table] = try_member(memory, stream, offset).filter(|&rows| rows < 1 << 24)?;
            offset += 4;
        }
        let mut next = stream
            .wrapping_add(u64::from(offset) + if self.wide_heaps & HAS_EXTRA_DATA != 0 { 4 } else { 0 });
        for table in 0..TABLES {
            self.starts[table] = next;
            next = next
                .wrapping_add(u64::from(self.rows[table]) * self.width_of(schema::columns(table as Table)));
        }
        Some(())
    }

    fn width_of(&self, columns: &[Column]) -> u64 {
        let is_wide = |column: &Column| match *column {
            Column::U16 => false,
            Column::U32 => true,
            Column::Text => self.wide_heaps & 1 != 0,
            Column::Guid => self.wide_heaps & 2 != 0,
            Column::Blob => self.wide_heaps & 4 != 0,
            Column::Row(tables) => {
                let most = (1 << 16) / tables.len().next_power_of_two() as u32;
                tables.iter().any(|&table| self.rows[usize::from(table)] >= most)
            }
        };
        columns.iter().map(|column| if is_wide(column) { 4 } else { 2 }).sum()
    }

    pub fn in_memory<'a>(&'a self, memory: &'a dyn Memory) -> Tables<'a> {
        Tables { metadata: self, memory }
    }
}

/// Metadata with the memory that holds it. Rows count from 1.
#[derive(Clone, Copy)]
pub struct Tables<'a> {
    metadata: &'a Metadata,
    memory: &'a dyn Memory,
}

impl Tables<'_> {
    pub fn rows(&self, table: Table) -> u32 {
        self.metadata.rows[usize::from(table)]
    }

    pub fn number(&self, Cell(table, column): Cell, row: u32) -> Option<u32> {
        if !(1..=self.rows(table)).contains(&row) {
            return None;
        }
        let (metadata, columns) = (self.metadata, schema::columns(table));
        let offset = u64::from(row - 1) * metadata.width_of(columns) + metadata.width_of(&columns[..column]);
        let (mut bytes, width) = ([0; 4], metadata.width_of(&columns[column..=column]) as usize);
        let at = metadata.starts[usize::from(table)].wrapping_add(offset);
        self.memory.read(at, &mut bytes[..width]).then(|| u32::from_le_bytes(bytes))
    }

    pub fn text(&self, cell: Cell, row: u32) -> Option<String> {
        let heap = &self.metadata.strings;
        let at = heap.start.checked_add(self.number(cell, row)?.into())?;
        Some(text(&read_at_most(
            self.memory,
            at,
            heap.end.checked_sub(at)?.min(MAX_TEXT_BYTES.into()) as u32,
        )?))
    }

    pub fn blob(&self, cell: Cell, row: u32) -> Option<Vec<u8>> {
        self.blob_at(self.number(cell, row)?)
    }

    pub fn blob_at(&self, index: u32) -> Option<Vec<u8>> {
        let heap = &self.metadata.blobs;
        let at = heap.start.checked_add(index.into())?;
        let header = read_at_most(self.memory, at, heap.end.checked_sub(at)?.min(4) as u32)?;
        let mut rest = Blob(&header);
        let length = rest.unsigned()?;
        read_bytes(self.memory, at + (header.len() - rest.0.len()) as u64, length)
    }

    /// The last row whose cell is at most this, or 0. The table must be sorted by that column.
    pub fn last_up_to(&self, cell: Cell, value: u32) -> Option<u32> {
        let (mut low, mut high) = (0, self.rows(cell.0));
        while low < high {
            let middle = (low + high).div_ceil(2);
            if self.number(cell, middle)? <= value {
                low = middle;
            } else {
                high = middle - 1;
            }
        }
        Some(low)
    }

    /// The rows whose cell is this, in such a table. Of very many, it gives the last ones.
    pub fn rows_with(&self, cell: Cell, value: u32) -> Option<Range<u32>> {
        const MAX_ROWS: u32 = 64;
        let end = self.last_up_to(cell, value)? + 1;
        let mut start = end;
        while start > 1 && end - start < MAX_ROWS && self.number(cell, start - 1)? == value {
            start -= 1;
        }
        Some(start..end)
    }
}
