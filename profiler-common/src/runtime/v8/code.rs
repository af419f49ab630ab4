//! From an instruction's address to its `Code` object.
//!
//! A function's current code need not be its frame's, after on-stack replacement or deoptimisation. So the object is
//! found by looking back from the address for its header.

use bytemuck::{Pod, Zeroable};

use super::heap::{Heap, is_object};
use super::layout::Layout;
use crate::hash::mix;
use crate::runtime::Memory;

/// The slots in a [`CodeCache`]. A collision costs time, and is never wrong.
pub const CODE_SLOTS: usize = 1 << 14;

/// The heap consists of aligned pages of this size. Only a larger object crosses their bounds.
const HEAP_PAGE_BYTES: u64 = 256 << 10;
const STREAM_CODE: u32 = 8;
const KIND_MASK: u32 = 15;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tier {
    Baseline,
    /// By Maglev or TurboFan.
    Optimized,
    RegExp,
    Other,
}

/// All zero for an address that is in no such object.
#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Pod, Zeroable)]
pub struct Code {
    pub object: u64,
    /// Of its instructions.
    pub start: u64,
    pub size: u32,
    kind: u32,
}

/// Remembers where searches ended. What it says is checked, so its slots need no lock.
pub trait CodeCache {
    fn get(&self, slot: u32) -> u64;
    fn set(&mut self, slot: u32, value: u64);
}

impl Code {
    /// The code whose first instruction is at `start`.
    #[inline(always)]
    pub fn at(heap: &Heap<impl Memory + ?Sized>, start: u64) -> Option<Self> {
        let Layout { types, offsets, .. } = heap.layout;
        let holder = start.wrapping_sub(offsets.instructions_start.into()).wrapping_add(1);
        let second_word = heap.field(holder, STREAM_CODE);
        if !is_object(second_word) || heap.type_of(holder) != types.instructions {
            return None;
        }
        let object = if offsets.code_start == 0 { holder } else { second_word };
        if offsets.code_start != 0 && heap.field(object, offsets.code_start) != start {
            return None;
        }
        let size = heap.field(object, offsets.code_size) as u32;
        Some(Self { object, start, size, kind: heap.field(object, offsets.code_flags) as u32 & KIND_MASK })
    }

    #[inline(always)]
    pub fn holds(&self, address: u64) -> bool {
        address.wrapping_sub(self.start) < self.size.into()
    }

    #[inline(always)]
    pub fn tier(&self, layout: &Layout) -> Tier {
        match self.kind {
            kind if kind == layout.baseline_kind => Tier::Baseline,
            kind if kind > layout.baseline_kind => Tier::Optimized,
            kind if kind == layout.regexp_kind => Tier::RegExp,
            _ => Tier::Other,
        }
    }

    /// For optimised code: a field of its deoptimisation data, by its distance in words from the id.
    #[inline(always)]
    pub fn deopt_field(&self, heap: &Heap<impl Memory + ?Sized>, words: u32) -> u64 {
        let offsets = &heap.layout.offsets;
        heap.field(heap.field(self.object, offsets.code_data), offsets.deopt_id.wrapping_add(8 * words))
    }

    /// For optimised code: the function that was compiled.
    #[inline(always)]
    pub fn shared(&self, heap: &Heap<impl Memory + ?Sized>) -> u64 {
        const WRAPPER_SHARED: u32 = 8;
        let shared = self.deopt_field(heap, 1);
        if heap.layout.major < 13 { shared } else { heap.field(shared, WRAPPER_SHARED) }
    }

    /// For optimised code: tells it from any other that comes to lie at its address.
    #[inline(always)]
    pub fn fingerprint(&self, heap: &Heap<impl Memory + ?Sized>) -> u64 {
        mix(mix(2, self.deopt_field(heap, 0)), self.size.into())
    }
}

/// The search for the code around one address.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct CodeSearch {
    address: u64,
    /// A hash of the process.
    image: u64,
    /// What the cache has for a page without headers, such as WebAssembly's. It changes each second.
    miss: u64,
    /// The start to try next.
    next: u64,
    pub found: Code,
}

impl CodeSearch {
    /// Enough calls of [`Self::advance`] for any search.
    pub const MAX_STEPS: u32 = (HEAP_PAGE_BYTES / 32) as u32;

    /// Returns whether it must be advanced, and then finished. Otherwise the cache has had the answer.
    #[inline(always)]
    pub fn begin(
        &mut self,
        heap: &Heap<impl Memory + ?Sized>,
        cache: &impl CodeCache,
        [image, time_ns, address]: [u64; 3],
    ) -> bool {
        (self.address, self.image, self.found) = (address, image, Code::default());
        let start = cache.get(self.hit_slot());
        if start != 0
            && let Some(code) = Code::at(heap, start)
            && code.holds(address)
        {
            self.found = code;
            return false;
        }
        self.miss = mix(mix(image, address >> 12), time_ns >> 30);
        self.next = address & !(alignment(heap.layout) - 1);
        cache.get(self.miss_slot()) != self.miss
    }

    /// Returns whether there is more to try.
    #[inline(always)]
    pub fn advance(&mut self, heap: &Heap<impl Memory + ?Sized>) -> bool {
        if self.next.is_multiple_of(HEAP_PAGE_BYTES) {
            return false;
        }
        if let Some(code) = Code::at(heap, self.next) {
            self.found = code;
            return false;
        }
        self.next = self.next.wrapping_sub(alignment(heap.layout));
        true
    }

    #[inline(always)]
    pub fn finish(&mut self, cache: &mut impl CodeCache) {
        if self.found.holds(self.address) {
            cache.set(self.hit_slot(), self.found.start);
            return;
        }
        if self.found.object == 0 {
            cache.set(self.miss_slot(), self.miss);
        }
        self.found = Code::default();
    }

    #[inline(always)]
    fn hit_slot(&self) -> u32 {
        (mix(self.image, self.address >> 6) % CODE_SLOTS as u64) as u32
    }

    #[inline(always)]
    fn miss_slot(&self) -> u32 {
        (mix(!self.image, self.address >> 12) % CODE_SLOTS as u64) as u32
    }
}

/// Of the first instruction.
#[inline(always)]
fn alignment(layout: &Layout) -> u64 {
    if layout.is_arm64 == 0 { 64 } else { 32 }
}
