//! Following pointers between V8's objects. An object is given by its tagged pointer, and 0 stands for none.

use super::layout::Layout;
use crate::hash::mix;
use crate::runtime::Memory;

// These are the same in every supported version.
const MAP_INSTANCE_TYPE: u32 = 12;
const ARRAY_LENGTH: u32 = 8;
const SHARED_DATA: u32 = 8;
const INTERPRETER_DATA_BYTECODE: u32 = 8;
const DEBUG_INFO_SCRIPT: u32 = 24;
const SCRIPT_ID: u32 = 64;

/// Not an instance type.
const NO_TYPE: u32 = u32::MAX;

/// The value of a small integer.
#[inline(always)]
pub const fn smi(word: u64) -> i32 {
    (word >> 32) as i32
}

#[inline(always)]
pub(super) const fn is_object(word: u64) -> bool {
    word & 0xffff_0000_0000_0007 == 1
}

pub struct Heap<'a, M: ?Sized> {
    pub memory: &'a M,
    pub layout: &'a Layout,
}

impl<M: Memory + ?Sized> Heap<'_, M> {
    /// 0 if it cannot be read.
    #[inline(always)]
    pub fn field(&self, object: u64, offset: u32) -> u64 {
        self.memory.word(object.wrapping_sub(1), offset)
    }

    #[inline(always)]
    pub fn type_of(&self, object: u64) -> u32 {
        if !is_object(object) {
            return NO_TYPE;
        }
        let mut map = self.field(object, 0);
        // While the collector moves an object, the old copy starts with the new one's address, and is otherwise whole.
        if !is_object(map) {
            map = self.memory.word(map, 0);
        }
        if !is_object(map) {
            return NO_TYPE;
        }
        self.field(map, MAP_INSTANCE_TYPE) as u32 & 0xffff
    }

    /// The object in a field, if it has this type.
    #[inline(always)]
    pub fn typed_field(&self, object: u64, offset: u32, wanted: u32) -> u64 {
        let value = self.field(object, offset);
        if self.type_of(value) == wanted { value } else { 0 }
    }

    #[inline(always)]
    pub fn length(&self, array: u64) -> i32 {
        smi(self.field(array, ARRAY_LENGTH))
    }

    /// A function's bytecode, or its baseline code, or what leads to its bytecode.
    #[inline(always)]
    pub fn data_of(&self, shared: u64) -> u64 {
        self.field(shared, SHARED_DATA)
    }

    #[inline(always)]
    pub fn bytecode_of(&self, shared: u64) -> u64 {
        let Layout { types, offsets, .. } = self.layout;
        let mut data = self.data_of(shared);
        let mut kind = self.type_of(data);
        if kind == types.code {
            data = self.field(data, offsets.code_data);
            kind = self.type_of(data);
        }
        if kind == types.interpreter_data {
            self.field(data, INTERPRETER_DATA_BYTECODE)
        } else if kind == types.bytecode {
            data
        } else {
            0
        }
    }

    /// A builtin has none.
    #[inline(always)]
    pub fn script_of(&self, shared: u64) -> u64 {
        let script = self.field(shared, self.layout.offsets.shared_script);
        match self.type_of(script) {
            kind if kind == self.layout.types.script => script,
            kind if kind == self.layout.types.debug_info => self.field(script, DEBUG_INFO_SCRIPT),
            _ => 0,
        }
    }

    /// An isolate never gives two scripts the same.
    #[inline(always)]
    pub fn script_id(&self, script: u64) -> i32 {
        smi(self.field(script, SCRIPT_ID))
    }

    /// The function's number in its script. The top level has 0.
    #[inline(always)]
    pub fn literal_id(&self, shared: u64) -> u32 {
        self.field(shared, self.layout.offsets.shared_literal_id) as u32
    }

    /// Tells a function from any other that comes to lie at its address. Workers count their scripts apart, so the
    /// ids alone would not do.
    #[inline(always)]
    pub fn fingerprint(&self, shared: u64, script: u64, bytecode: u64) -> u64 {
        let ids = (self.script_id(script) as u64) << 32 | u64::from(self.literal_id(shared));
        mix(mix(1, ids), self.length(bytecode) as u64)
    }
}
