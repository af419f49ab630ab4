//! The strings that hold names.

use super::Layout;
use crate::runtime::{Block, Memory, Text};

/// The header of a `zend_string`.
#[derive(Clone, Copy)]
pub struct ZendString {
    pub text: Text,
    /// 0 until PHP has needed it.
    pub hash: u64,
    /// If not, it may be freed at any time.
    pub is_permanent: bool,
}

impl ZendString {
    /// `None` if it is not in memory, or is no string. The allocator overwrites the type of one that is freed.
    #[inline(always)]
    pub fn read(memory: &impl Memory, layout: &Layout, block: &mut Block, at: u64) -> Option<Self> {
        /// The collector's and the string's own flags.
        const FLAGS: u32 = 0x3f0;
        let offsets = &layout.offsets;
        if !block.read(memory, at, offsets.string_length) {
            return None;
        }
        let type_info = block.at(offsets.string_type) as u32;
        (type_info & !FLAGS == layout.string_kind).then(|| Self {
            text: Text::name(at.wrapping_add(offsets.string_data.into()), block.at(offsets.string_length)),
            hash: block.at(offsets.string_hash),
            is_permanent: type_info & layout.permanent_flag != 0,
        })
    }
}
