//! The runtime's map from an address to the range of code that holds it.

use bytemuck::{Pod, Zeroable};

use super::Layout;
use crate::runtime::{Memory, try_member};

/// A radix tree of five levels, whose leaves are lists of fragments. Each fragment leads to a section.
pub struct RangeMap;

impl RangeMap {
    pub const LEVELS: u32 = 5;
    pub const ENTRIES: usize = 256;
    /// An entry of the last level covers 128 KiB.
    const LEAF_SHIFT: u32 = 17;

    /// A link's lowest bit says that it may be removed.
    #[inline(always)]
    pub const fn target(link: u64) -> u64 {
        link & !1
    }

    /// What an address leads to after this many levels, or 0. After all of them, that is its first fragment.
    #[inline(always)]
    pub fn descend(
        memory: &(impl Memory + ?Sized),
        layout: &Layout,
        address: u64,
        levels: u32,
    ) -> Option<u64> {
        let mut table = layout.range_map;
        for level in 1..=levels {
            let index = (address >> (Self::LEAF_SHIFT + 8 * (Self::LEVELS - level))) as u8;
            table = Self::target(try_member(memory, table, 8 * u32::from(index))?);
            if table == 0 {
                break;
            }
        }
        Some(table)
    }
}

/// A `RangeSection`: a code heap, a ReadyToRun image, or some pages of stubs.
#[repr(C)]
#[derive(Clone, Copy, Debug, Pod, Zeroable)]
pub struct Section {
    pub start: u64,
    pub end: u64,
    flags: u64,
    /// The `Module` of a ReadyToRun image.
    pub module: u64,
    /// A code heap's nibble map, and the address at which that begins to count.
    pub map: u64,
    pub map_base: u64,
}

impl Section {
    const COLLECTIBLE: u64 = 1;
    const CODE_HEAP: u64 = 2;

    #[inline(always)]
    pub fn read(&mut self, memory: &(impl Memory + ?Sized), layout: &Layout, at: u64) -> Option<()> {
        // Until all of it is read, it holds no address.
        self.end = 0;
        self.start = try_member(memory, at, layout.section_start)?;
        self.flags = try_member::<u32>(memory, at, layout.section_flags)?.into();
        self.module = try_member(memory, at, layout.section_module)?;
        if self.is_code_heap() {
            let heap = try_member(memory, at, layout.section_heap)?;
            self.map = try_member(memory, heap, layout.heap_map)?;
            self.map_base = try_member(memory, heap, layout.heap_map_base)?;
        }
        self.end = try_member(memory, at, layout.section_end)?;
        Some(())
    }

    #[inline(always)]
    pub fn holds(&self, address: u64) -> bool {
        (self.start..self.end).contains(&address)
    }

    #[inline(always)]
    pub fn is_code_heap(&self) -> bool {
        self.flags & Self::CODE_HEAP != 0
    }

    /// Only dynamic methods and collectible assemblies are ever freed, and they have heaps of their own.
    #[inline(always)]
    pub fn is_collectible(&self) -> bool {
        self.flags & Self::COLLECTIBLE != 0
    }
}
