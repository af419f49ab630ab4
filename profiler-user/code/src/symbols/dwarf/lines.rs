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
}

pub struct LineTable {
    /// Each line holds from its address up to that of the next row.
    rows: Vec<(u64, SourceLine)>,
    /// The rows of each stretch of code.
    sequences: RangeMap<Range<usize>>,
}

impl LineTable {
    /// Reads the table up to its first fault.
    pub fn parse(unit: UnitRef<Reader>) -> Option<Self> {
        let mut program = unit.line_program.clone()?.rows();
        let (mut rows, mut sequences, mut first) = (Vec::<(u64, SourceLine)>::new(), Vec::new(), 0);
        while let Ok(Some((_, row))) = program.next_row() {
            let line =
                SourceLine { file: row.file_index() as u32, line: row.line().map_or(0, u64::from) as u32 };
            if row.end_sequence() {
                if let Some(&(start, _)) = rows.get(first) {
                    sequences.push((start..row.address(), first..rows.len()));
                }
                first = rows.len();
                continue;
            }
            match rows[first..].last_mut() {
                Some((address, last)) if *address == row.address() => *last = line,
                Some((_, last)) if *last == line => {}
                _ => rows.push((row.address(), line)),
            }
        }
        rows.shrink_to_fit();
        Some(Self { rows, sequences: RangeMap::new(sequences) })
    }

    pub fn find(&self, address: u64) -> Option<SourceLine> {
        let rows = &self.rows[self.sequences.get(address)?.clone()];
        Some(rows[..rows.partition_point(|&(start, _)| start <= address)].last()?.1)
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
