//! What the sources of rules share. They do arithmetic on ELF addresses all the time, so there one is a `u64`.

use std::ops::Range;

use gimli::{EndianSlice, FrameDescriptionEntry, LittleEndian};
use profiler_common::unwind::Rule;

pub type Reader<'a> = EndianSlice<'a, LittleEndian>;
pub type Fde<'a> = FrameDescriptionEntry<Reader<'a>>;

/// A rule, and the addresses at which it holds.
pub type Span = (Range<u64>, Rule);

/// One executable segment or section.
#[derive(Clone, Copy)]
pub struct Code<'a> {
    pub bytes: &'a [u8],
    /// The ELF virtual address of the first byte.
    pub address: u64,
    /// The file's `e_entry`.
    pub entry_point: u64,
}

impl<'a> Code<'a> {
    pub fn addresses(&self) -> Range<u64> {
        self.address..self.address.saturating_add(self.bytes.len() as u64)
    }

    /// Empty if the addresses are not all here.
    pub fn part(&self, addresses: &Range<u64>) -> &'a [u8] {
        let offset = |address: u64| address.wrapping_sub(self.address) as usize;
        self.bytes.get(offset(addresses.start)..offset(addresses.end)).unwrap_or_default()
    }
}

/// A process's code, which is read a page at a time.
pub struct CodeReader<'a> {
    read: &'a mut dyn FnMut(u64, &mut [u8]) -> bool,
    /// Where the bytes begin. They end within the page after that one.
    address: u64,
    bytes: Vec<u8>,
}

impl<'a> CodeReader<'a> {
    const PAGE: u64 = 4096;

    pub fn new(read: &'a mut dyn FnMut(u64, &mut [u8]) -> bool) -> Self {
        Self { read, address: u64::MAX, bytes: Vec::new() }
    }

    /// At least a whole instruction, if that can be read.
    pub fn bytes_from(&mut self, address: u64) -> &[u8] {
        const LONGEST_INSTRUCTION: usize = 15;
        let page = address - address % Self::PAGE;
        if page != self.address {
            self.address = page;
            self.bytes = self.part(page, Self::PAGE as usize);
            if !self.bytes.is_empty() {
                let next = self.part(page.wrapping_add(Self::PAGE), LONGEST_INSTRUCTION);
                self.bytes.extend(next);
            }
        }
        self.bytes.get((address - page) as usize..).unwrap_or_default()
    }

    /// Where the page of an address and its readable neighbours begin, and their bytes.
    pub fn pages_around(&mut self, address: u64) -> (u64, Vec<u8>) {
        let page = address - address % Self::PAGE;
        let [before, own, after] = [page.wrapping_sub(Self::PAGE), page, page.wrapping_add(Self::PAGE)]
            .map(|start| self.part(start, Self::PAGE as usize));
        if own.is_empty() {
            (page, own)
        } else {
            (page.wrapping_sub(before.len() as u64), [before, own, after].concat())
        }
    }

    /// Empty if it cannot be read.
    fn part(&mut self, address: u64, length: usize) -> Vec<u8> {
        let mut bytes = vec![0; length];
        if (self.read)(address, &mut bytes) { bytes } else { Vec::new() }
    }
}

pub fn overlap<T: Copy + Ord>(one: &Range<T>, other: &Range<T>) -> Range<T> {
    one.start.max(other.start)..one.end.min(other.end)
}

/// Sorted and disjoint.
pub struct Spans {
    pub list: Vec<Span>,
    pub range: Range<u64>,
}

impl Spans {
    pub fn within(range: Range<u64>) -> Self {
        Self { list: Vec::new(), range }
    }

    /// Keeps what is within the range and after every earlier span.
    pub fn add(&mut self, addresses: Range<u64>, rule: Rule) {
        let floor = self.list.last().map_or(self.range.start, |(last, _)| last.end);
        let addresses = addresses.start.max(floor)..addresses.end.min(self.range.end);
        match self.list.last_mut() {
            _ if addresses.is_empty() => {}
            Some((last, same)) if last.end == addresses.start && *same == rule => last.end = addresses.end,
            _ => self.list.push((addresses, rule)),
        }
    }

    pub fn extend(&mut self, spans: impl IntoIterator<Item = Span>) {
        spans.into_iter().for_each(|(addresses, rule)| self.add(addresses, rule));
    }

    pub fn forget_from(&mut self, address: u64) {
        self.list.truncate(self.list.partition_point(|(addresses, _)| addresses.start < address));
        if let Some((last, _)) = self.list.last_mut() {
            last.end = last.end.min(address);
        }
    }
}
