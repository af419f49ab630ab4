//! HotSpot keeps each piece of generated code in a `CodeBlob`. That of a compiled method is an `nmethod`.

use super::token::Token;
use super::vm::Vm;
use crate::runtime::{Memory, member};

/// Each hop goes back by up to 254 segments, of at least 64 bytes.
const MAX_HOPS: u32 = 32;
const FREE_SEGMENT: u8 = 0xff;

/// Its address.
#[derive(Clone, Copy, PartialEq, Eq)]
pub struct Blob(pub u64);

impl Blob {
    pub const NONE: Self = Self(0);

    /// The one that holds an address.
    #[inline(always)]
    pub fn find(memory: &(impl Memory + ?Sized), vm: &Vm, address: u64) -> Option<Self> {
        let heap = *vm.heaps.iter().find(|heap| heap.memory.holds(address))?;
        let mut segment = address.wrapping_sub(heap.memory.start).wrapping_shr(vm.log2_segment_bytes);
        for _ in 0..MAX_HOPS {
            let mut distance = [FREE_SEGMENT];
            if !memory.read(heap.segment_map.wrapping_add(segment), &mut distance)
                || distance == [FREE_SEGMENT]
            {
                return None;
            }
            if distance == [0] {
                let block = heap.memory.start.wrapping_add(segment.wrapping_shl(vm.log2_segment_bytes));
                return Some(Self(block.wrapping_add(vm.offsets.heap_block_size.into())));
            }
            segment = segment.wrapping_sub(distance[0].into());
        }
        None
    }

    #[inline(always)]
    pub fn is_nmethod(self, memory: &(impl Memory + ?Sized), vm: &Vm) -> bool {
        u32::from(member::<u16>(memory, self.0, vm.offsets.blob_header_size)) == vm.offsets.nmethod_size
    }

    /// No other compilation has it.
    #[inline(always)]
    pub fn compile_id(self, memory: &(impl Memory + ?Sized), vm: &Vm) -> u32 {
        member::<u32>(memory, self.0, vm.offsets.nmethod_compile_id) & Token::ID_MASK
    }

    /// With the return address. It is 0 if the code has no frame of a fixed size.
    #[inline(always)]
    pub fn frame_bytes(self, memory: &(impl Memory + ?Sized), vm: &Vm) -> u64 {
        8 * member::<i32>(memory, self.0, vm.offsets.blob_frame_size).max(0) as u64
    }

    /// The address of the part that the member at this offset stands for.
    #[inline(always)]
    pub fn part(self, memory: &(impl Memory + ?Sized), vm: &Vm, offset: u32) -> u64 {
        let word = memory.word(self.0, offset);
        if vm.has_blob_addresses() { word } else { self.0.wrapping_add_signed((word as i32).into()) }
    }

    /// Where an `nmethod`'s prologue starts, after the check of its receiver's class.
    #[inline(always)]
    pub fn verified_entry(self, memory: &(impl Memory + ?Sized), vm: &Vm, code: u64) -> u64 {
        let word = memory.word(self.0, vm.offsets.nmethod_verified_entry);
        if vm.version < 23 { word } else { code.wrapping_add((word as u16).into()) }
    }

    /// Where its prologue has surely ended.
    #[inline(always)]
    pub fn frame_complete(self, memory: &(impl Memory + ?Sized), vm: &Vm, code: u64) -> u64 {
        code.wrapping_add_signed(member::<i16>(memory, self.0, vm.offsets.blob_frame_complete).into())
    }

    /// Whether it holds the routines, such as `arraycopy`, that mostly begin by saving the frame pointer.
    #[inline(always)]
    pub fn holds_stub_routines(self, memory: &(impl Memory + ?Sized), vm: &Vm) -> bool {
        memory.word(memory.word(self.0, vm.offsets.blob_name), 0) == u64::from_le_bytes(*b"StubRout")
    }
}
