//! What a `MethodDesc` says about its method.

use super::Layout;
use crate::runtime::{Memory, try_member};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Method {
    /// It was generated at run time, and has only a name, in UTF-8 at this address.
    Dynamic { name: u64 },
    /// It has a row in the `MethodDef` table of the module that defines its type, which is a `MethodTable`.
    Defined { row: u32, in_type: u64 },
}

impl Method {
    #[inline(always)]
    pub fn read(memory: &(impl Memory + ?Sized), layout: &Layout, at: u64) -> Option<Self> {
        const DYNAMIC: u16 = 7;
        /// The method has the low bits of its row, and its chunk as many high ones.
        const ROW_BITS: u32 = 12;
        const ROW_MASK: u16 = (1 << ROW_BITS) - 1;
        if try_member::<u16>(memory, at, layout.method_flags)? & 7 == DYNAMIC {
            return Some(Self::Dynamic { name: try_member(memory, at, layout.method_name)? });
        }
        let index: u8 = try_member(memory, at, layout.method_chunk_index)?;
        let chunk = at.wrapping_sub(8 * u64::from(index) + u64::from(layout.chunk_size));
        let low = try_member::<u16>(memory, at, layout.method_token)? & ROW_MASK;
        let high = try_member::<u16>(memory, chunk, layout.chunk_token)? & ROW_MASK;
        let row = u32::from(high) << ROW_BITS | u32::from(low);
        Some(Self::Defined { row, in_type: try_member(memory, chunk, layout.chunk_type)? })
    }

    /// The `Module` that defines a type.
    #[inline(always)]
    pub fn module_of(memory: &(impl Memory + ?Sized), layout: &Layout, of_type: u64) -> Option<u64> {
        const HAS_MODULE_OVERRIDE: u16 = 0x10;
        let flags: u16 = try_member(memory, of_type, layout.type_flags)?;
        if layout.version > 8 || flags & HAS_MODULE_OVERRIDE == 0 {
            return try_member(memory, of_type, layout.type_module);
        }
        // In .NET 8 that member is the module that has loaded a generic type. If another defines it, that one is in
        // the first free one of the optional slots. Two are members, and the rest follow the pointers to the vtable.
        const SLOTS: u32 = 48;
        let taken = if flags & 15 == 2 { 0 } else { (flags & 15).count_ones() };
        let vtable = u32::from(try_member::<u16>(memory, of_type, layout.type_virtuals)?).div_ceil(8);
        try_member(memory, of_type, SLOTS + 8 * if taken < 2 { taken } else { taken + vtable })
    }
}
