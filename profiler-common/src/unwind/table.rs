//! Unwind tables: for each page of a binary, rows sorted by offset. A row holds until the next one.

use bytemuck::{Pod, Zeroable};

use super::Rule;
use crate::hash::mix;

const PAGE_BITS: u32 = 64 - Rule::BITS;

/// Tables are built, loaded and evicted in pages that cover this much code.
pub const PAGE_BYTES: u64 = 1 << PAGE_BITS;

#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Row(u64);

impl Row {
    /// Keeps only the part of `offset` that lies within its page.
    #[inline(always)]
    pub const fn new(offset: u64, rule: Rule) -> Self {
        Self(offset << Rule::BITS | rule.0)
    }

    #[inline(always)]
    pub const fn offset(self) -> u64 {
        self.0 >> Rule::BITS
    }

    #[inline(always)]
    pub const fn rule(self) -> Rule {
        Rule(self.0 & ((1 << Rule::BITS) - 1))
    }
}

/// A rule, with the part of one aligned chunk of code that has it. A sample can land on any instruction of a function,
/// so a cache of single addresses would seldom know the sampled frame.
#[repr(transparent)]
#[derive(Clone, Copy, Debug, PartialEq, Eq, Pod, Zeroable)]
pub struct Stretch(pub Row);

impl Stretch {
    /// The first and the last position in the chunk share the bits of a row's offset.
    const CHUNK_BITS: u32 = PAGE_BITS / 2;
    pub const CHUNK_BYTES: u64 = 1 << Self::CHUNK_BITS;

    /// Only the part of `offset` within its chunk counts.
    #[inline(always)]
    pub fn rule_at(self, offset: u64) -> Option<Rule> {
        let (first, last) = (self.0.offset() >> Self::CHUNK_BITS, self.0.offset() % Self::CHUNK_BYTES);
        (first..=last).contains(&(offset % Self::CHUNK_BYTES)).then_some(self.0.rule())
    }
}

/// A slot of a cache that several writers share without a lock, so its key is kept mixed with its row.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct CacheEntry {
    checksum: u64,
    row: Row,
}

impl CacheEntry {
    #[inline(always)]
    pub const fn new(key: u64, rule: Rule) -> Self {
        Self::of_row(key, Row::new(1, rule))
    }

    #[inline(always)]
    pub const fn of_row(key: u64, row: Row) -> Self {
        Self { checksum: mix(key, row.0), row }
    }

    #[inline(always)]
    pub const fn slot(key: u64, slots: usize) -> u32 {
        (mix(0, key) >> 32) as u32 % slots as u32
    }

    /// `None` if the entry is empty, torn, or another key's.
    #[inline(always)]
    pub fn row(self, key: u64) -> Option<Row> {
        (self.checksum == mix(key, self.row.0)).then_some(self.row)
    }

    #[inline(always)]
    pub fn rule(self, key: u64) -> Option<Rule> {
        self.row(key).map(Row::rule)
    }
}

/// Where one page's rows lie in the kernel's row array. The first row is at offset 0.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct PageSpan {
    pub first: u32,
    pub rows: u32,
}

/// The rule at `offset`, of which only the part within the page counts.
#[inline(always)]
pub fn find_rule(span: PageSpan, offset: u64, row: impl Fn(u32) -> Option<Row>) -> Option<Rule> {
    Some(row(find_row(span, offset, &row)?)?.rule())
}

/// The same, with the offsets around it that have that rule too.
#[inline(always)]
pub fn find_stretch(span: PageSpan, offset: u64, row: impl Fn(u32) -> Option<Row>) -> Option<Stretch> {
    let index = find_row(span, offset, &row)?;
    let (found, next) = (row(index)?, index.wrapping_add(1));
    let end = if next == span.first.wrapping_add(span.rows) { PAGE_BYTES } else { row(next)?.offset() };
    let chunk = offset % PAGE_BYTES - offset % Stretch::CHUNK_BYTES;
    let first = found.offset().saturating_sub(chunk);
    let last = end.wrapping_sub(chunk).min(Stretch::CHUNK_BYTES).wrapping_sub(1);
    Some(Stretch(Row::new(first << Stretch::CHUNK_BITS | last, found.rule())))
}

#[inline(always)]
fn find_row(span: PageSpan, offset: u64, row: impl Fn(u32) -> Option<Row>) -> Option<u32> {
    let offset = offset % PAGE_BYTES;
    let PageSpan { mut first, mut rows } = span;
    for _ in 0..PAGE_BITS {
        if rows <= 1 {
            break;
        }
        let half = rows / 2;
        // Arithmetic in place of a branch, which would double the verifier's paths at every step.
        let beyond = (offset.wrapping_sub(row(first.wrapping_add(half))?.offset()) as i64 >> 63) as u32;
        first = first.wrapping_add(half & !beyond);
        rows -= half;
    }
    Some(first)
}

#[cfg(test)]
mod tests {
    use std::vec::Vec;

    use super::*;

    #[test]
    fn every_offset_finds_the_last_row_at_or_before_it() {
        for stride in [1, 3, 1000, PAGE_BYTES - 1, PAGE_BYTES] {
            let rows: Vec<_> =
                (0..PAGE_BYTES).step_by(stride as usize).map(|at| Row::new(at, Rule(at))).collect();
            let span = PageSpan { first: 7, rows: rows.len() as u32 };
            for offset in 0..PAGE_BYTES {
                let found = find_rule(span, 5 * PAGE_BYTES + offset, |index| Some(rows[index as usize - 7]));
                assert_eq!(found, Some(Rule(offset - offset % stride)));
            }
        }
    }

    #[test]
    fn a_stretch_covers_just_the_offsets_of_its_chunk_that_share_its_row() {
        for stride in [1, 3, 128, 1000, PAGE_BYTES] {
            let rows: Vec<_> =
                (0..PAGE_BYTES).step_by(stride as usize).map(|at| Row::new(at, Rule(at))).collect();
            let span = PageSpan { first: 7, rows: rows.len() as u32 };
            for offset in (0..PAGE_BYTES).rev().step_by(37) {
                let stretch =
                    find_stretch(span, 5 * PAGE_BYTES + offset, |index| Some(rows[index as usize - 7]));
                let chunk = offset - offset % Stretch::CHUNK_BYTES;
                for other in chunk..chunk + Stretch::CHUNK_BYTES {
                    let expected =
                        (other / stride == offset / stride).then_some(Rule(offset - offset % stride));
                    assert_eq!(stretch.unwrap().rule_at(other), expected);
                }
            }
        }
    }
}
