//! The runtime's own description of its structures, which it has from .NET 9 on.

use profiler_common::runtime::{Memory, try_member};
use serde_json::Value;

use super::reader::read_bytes;

const MAGIC: [u8; 8] = *b"DNCCDAC\0";
const MAX_JSON_BYTES: u32 = 1 << 20;

/// The default one describes nothing.
#[derive(Default)]
pub struct Descriptor {
    json: Value,
    /// The address of the array that holds the addresses of global variables.
    pointers: u64,
}

impl Descriptor {
    pub fn read(memory: &dyn Memory, at: u64) -> Option<Self> {
        let length = try_member(memory, at, 12).filter(|&length| length <= MAX_JSON_BYTES)?;
        if try_member(memory, at, 0) != Some(MAGIC) {
            return None;
        }
        let json = serde_json::from_slice(&read_bytes(memory, try_member(memory, at, 16)?, length)?).ok()?;
        Some(Self { json, pointers: try_member(memory, at, 32)? })
    }

    /// The member `!` stands for the type's size.
    pub fn offset(&self, in_type: &str, member: &str) -> Option<u32> {
        // It is a number, or a number and a type.
        let value = &self.json["types"][in_type][member];
        value.as_u64().or(value[0].as_u64())?.try_into().ok()
    }

    pub fn address_of(&self, memory: &dyn Memory, global: &str) -> Option<u64> {
        let index: u16 = self.json["globals"][global][0][0].as_u64()?.try_into().ok()?;
        try_member(memory, self.pointers, 8 * u32::from(index))
    }
}
