//! A code object, as the kernel has described it.

use bytemuck::Zeroable;
use profiler_common::runtime::python::{FIRST_LINE, Layout, PARTS, Part, Reader};
use profiler_common::runtime::{Facts, Memory};
use profiler_profiles::Function;

use super::lines::Lines;
use crate::binary::Binary;
use crate::runtimes::file_memory::FileMemory;
use crate::runtimes::runtime::SharedFunction;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Code {
    pub function: SharedFunction,
    pub lines: Lines,
}

/// The function, its line table and its first line. Its name is empty if it could not be read.
pub fn parse(record: &[u8], layout: &Layout, binary: &Binary) -> Option<(Function, Lines, u32)> {
    let (Facts { numbers, .. }, texts) = Facts::parse(record)?;
    let first_line = numbers[FIRST_LINE] as u32;
    let [name, file, lines] = PARTS.map(|part| {
        if let Some(sent) = texts[part as usize] {
            return (sent.to_vec(), numbers[part.width()] as u32);
        }
        let read = |bytes: &[u8]| {
            read_part(&FileMemory(&binary.layout, bytes), layout, part, numbers[part.object()])
        };
        binary.file.read(read).flatten().unwrap_or_default()
    });
    let function = Function {
        file: decode(&file.0, file.1),
        start_line: first_line.into(),
        ..Function::named(decode(&name.0, name.1))
    };
    Some((function, Lines::parse(&lines.0, first_line, layout.minor), first_line))
}

/// A part's bytes and the width of its characters, for one that is built into the binary and was not in memory.
fn read_part(file: &FileMemory, layout: &Layout, part: Part, object: u64) -> Option<(Vec<u8>, u32)> {
    let contents = Reader::zeroed().contents(file, layout, part, object);
    let mut bytes = vec![0; part.max_bytes().min(contents.bytes as usize)];
    file.read(contents.address, &mut bytes).then_some((bytes, contents.width))
}

/// Each character is a whole code point, of one, two or four bytes.
fn decode(bytes: &[u8], width: u32) -> String {
    if !matches!(width, 1 | 2 | 4) {
        return String::new();
    }
    let point = |bytes: &[u8]| bytes.iter().rev().fold(0, |point, &byte| point << 8 | u32::from(byte));
    let points = bytes.chunks_exact(width as usize).map(point);
    points.map(|point| char::from_u32(point).unwrap_or(char::REPLACEMENT_CHARACTER)).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn strings_of_every_width_are_decoded() {
        assert_eq!(decode(b"caf\xe9", 1), "café");
        assert_eq!(decode(&[0x97, 0x7b, 0x80, 0xdc, 0x41], 2), "算\u{fffd}");
        assert_eq!(decode(&[0, 0, 2, 0], 4), "\u{20000}");
        assert_eq!(decode(b"abc", 3), "");
    }
}
