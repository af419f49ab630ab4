//! One unit's line table.

use std::ops::Range;
use std::path::PathBuf;

use gimli::UnitRef;

use super::ranges::RangeMap;
use super::sections::Reader;

#[derive(Clone, Copy, Default, PartialEq)]
pub struct SourceLine {
    /// An index into the unit's files.
    pub file: u32,
    /// 0 if unknown.
    pub line: u32,
    pub discriminator: u32,
}

pub struct LineTable {
    /// Each line holds from its offset in its sequence up to that of the next row. Offsets keep a row to 16 bytes.
    rows: Vec<(u32, SourceLine)>,
    /// The first address and the rows of each stretch of code.
    sequences: RangeMap<(u64, Range<u32>)>,
}

impl LineTable {
    /// Reads the table up to its first fault.
    pub fn parse(unit: UnitRef<Reader>) -> Option<Self> {
        let mut program = unit.line_program.clone()?.rows();
        let (mut rows, mut sequences) = (Vec::<(u32, SourceLine)>::new(), Vec::new());
        let (mut first, mut start) = (0, 0);
        while let Ok(Some((_, row))) = program.next_row() {
            if row.end_sequence() {
                if rows.len() > first {
                    sequences.push((start..row.address(), (start, first as u32..rows.len() as u32)));
                }
                first = rows.len();
                continue;
            }
            if rows.len() == first {
                start = row.address();
            }
            let Ok(offset) = u32::try_from(row.address().wrapping_sub(start)) else { break };
            let line = SourceLine {
                file: row.file_index() as u32,
                line: row.line().map_or(0, u64::from) as u32,
                discriminator: row.discriminator() as u32,
            };
            match rows[first..].last_mut() {
                Some((last_offset, last)) if *last_offset == offset => *last = line,
                Some((_, last)) if *last == line => {}
                _ => rows.push((offset, line)),
            }
        }
        rows.shrink_to_fit();
        Some(Self { rows, sequences: RangeMap::new(sequences) })
    }

    pub fn find(&self, address: u64) -> Option<SourceLine> {
        let (start, rows) = self.sequences.covering(address).next()?;
        let rows = &self.rows[rows.start as usize..rows.end as usize];
        Some(rows[..rows.partition_point(|&(offset, _)| u64::from(offset) <= address - start)].last()?.1)
    }
}

pub fn file_path(unit: UnitRef<Reader>, index: u32) -> Option<String> {
    let header = unit.line_program.as_ref()?.header();
    // Before version 5, the index 0 stands for no file.
    let file = header.file(index.into()).filter(|_| index > 0 || header.version() >= 5)?;
    // The directory 0 is the one in which the compiler ran.
    let directory = file.directory(header).filter(|_| file.directory_index() > 0);
    let directory = directory.and_then(|directory| unit.attr_string(directory).ok());
    let parts = [unit.comp_dir, directory, Some(unit.attr_string(file.path_name()).ok()?)];
    let path: PathBuf = parts.iter().flatten().map(|part| part.to_string_lossy().into_owned()).collect();
    path.into_os_string().into_string().ok()
}
