//! A code object, as the kernel has described it.

use std::sync::Arc;

use bytemuck::{Zeroable, pod_read_unaligned};
use profiler_common::record::kind;
use profiler_common::runtime::Memory;
use profiler_common::runtime::python::{CodeNotice, Layout, PARTS, Part, Reader};
use profiler_profiles::Function;

use super::lines::Lines;
use super::recognize::FileMemory;
use crate::binary::Binary;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Code {
    pub function: Arc<Function>,
    pub lines: Lines,
}

#[derive(Debug)]
pub struct Notice {
    pub head: CodeNotice,
    parts: [Vec<u8>; 3],
}

impl Notice {
    /// `None` for another kind of record.
    pub fn parse(record: &[u8]) -> Option<Self> {
        let (head, mut rest) = record.split_at_checked(size_of::<CodeNotice>())?;
        let head =
            Some(pod_read_unaligned::<CodeNotice>(head)).filter(|head| head.kind == kind::PYTHON_CODE)?;
        let parts = head.contents.map(|it| rest.split_off(..it.bytes as usize).unwrap_or_default().into());
        Some(Self { head, parts })
    }

    /// The function's name is empty if it could not be read.
    pub fn describe(mut self, layout: &Layout, binary: &Binary) -> (Function, Lines) {
        for part in PARTS {
            if self.head.contents[part as usize].width == 0 {
                binary.file.read(|bytes| self.complete(part, layout, &FileMemory(&binary.layout, bytes)));
            }
        }
        let text = |part: Part| decode(&self.parts[part as usize], self.head.contents[part as usize].width);
        let function = Function { file: text(Part::File), ..Function::named(text(Part::Name)) };
        (function, Lines::parse(&self.parts[Part::Lines as usize], self.head.first_line, layout.minor))
    }

    fn complete(&mut self, part: Part, layout: &Layout, file: &impl Memory) {
        let contents = Reader::zeroed().contents(file, layout, part, self.head.objects[part as usize]);
        let mut bytes = vec![0; part.max_bytes().min(contents.bytes as usize)];
        if file.read(contents.address, &mut bytes) {
            (self.head.contents[part as usize], self.parts[part as usize]) = (contents, bytes);
        }
    }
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
