//! What a frame carries from the sample, to be named by later.

use super::ID;
use crate::runtime::CodeId;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Token {
    /// It only leads from one frame to the next.
    Hidden,
    Unknown,
    /// `check` is the method's [`super::Method::check`].
    Interpreted {
        method: u64,
        check: u32,
        bytecode: u16,
    },
    /// `blob` is a distance from the start of the code cache, and `offset` one from the blob. That is 0 while the frame
    /// is being built or removed.
    Compiled {
        blob: u32,
        compile_id: u32,
        offset: u32,
    },
    /// `name` is the low half of the address of the blob's name.
    Stub {
        blob: u32,
        name: u32,
        offset: u32,
    },
}

const KIND_SHIFT: u32 = 57;
/// An address has 48 bits and a distance in the code cache 31, of which the lowest three are zeros.
const METHOD_BITS: u32 = 45;
const BLOB_BITS: u32 = 28;

impl Token {
    /// The bits that are kept of a `check`.
    pub const CHECK_MASK: u32 = (1 << (KIND_SHIFT - METHOD_BITS + 16)) - 1;
    /// Likewise of a `compile_id` and a `name`.
    pub const ID_MASK: u32 = (1 << (KIND_SHIFT - BLOB_BITS)) - 1;

    /// The code and the position of a runtime's frame.
    #[inline(always)]
    pub fn pack(self) -> (CodeId, i32) {
        let in_blob = |blob: u32, id: u32| {
            u64::from(id & Self::ID_MASK) << BLOB_BITS | u64::from(blob >> 3) & mask(BLOB_BITS)
        };
        let (kind, rest, position) = match self {
            Self::Hidden => (0, 1, 0),
            Self::Unknown => (0, 2, 0),
            Self::Interpreted { method, check, bytecode } => {
                let high = u64::from((check & Self::CHECK_MASK) >> 16);
                (1, high << METHOD_BITS | method >> 3 & mask(METHOD_BITS), check << 16 | u32::from(bytecode))
            }
            Self::Compiled { blob, compile_id, offset } => (2, in_blob(blob, compile_id), offset),
            Self::Stub { blob, name, offset } => (3, in_blob(blob, name), offset),
        };
        (CodeId::new(ID, kind << KIND_SHIFT | rest), position as i32)
    }

    pub fn unpack(code: CodeId, position: i32) -> Self {
        let (rest, position) = (code.token() & mask(KIND_SHIFT), position as u32);
        let (blob, id) = (((rest & mask(BLOB_BITS)) << 3) as u32, (rest >> BLOB_BITS) as u32);
        match code.token() >> KIND_SHIFT {
            0 if rest == 1 => Self::Hidden,
            1 => Self::Interpreted {
                method: (rest & mask(METHOD_BITS)) << 3,
                check: ((rest >> METHOD_BITS) as u32) << 16 | position >> 16,
                bytecode: position as u16,
            },
            2 => Self::Compiled { blob, compile_id: id, offset: position },
            3 => Self::Stub { blob, name: id, offset: position },
            _ => Self::Unknown,
        }
    }
}

#[inline(always)]
const fn mask(bits: u32) -> u64 {
    (1 << bits) - 1
}
