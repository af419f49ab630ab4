//! What a frame carries from the sample, to be named by later.

use super::ID;
use crate::runtime::CodeId;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Token {
    /// A stub, which only leads from one frame to the next.
    Hidden,
    Unknown,
    /// `check` is 0 for code that is never freed, and otherwise comes from its fingerprint.
    Method {
        start: u64,
        check: u32,
        offset: u32,
    },
}

/// All of an address is kept, since an exception handler in a ReadyToRun image may start at any byte.
const START_BITS: u32 = 48;
const OFFSET_BITS: u32 = 18;
/// The check has the rest of the position, and the rest of the code's token.
const LOW_CHECK_BITS: u32 = 32 - OFFSET_BITS;
const CHECK_BITS: u32 = LOW_CHECK_BITS + 11;

impl Token {
    /// It stands for any later offset too, so it has no line.
    pub const MAX_OFFSET: u32 = (1 << OFFSET_BITS) - 1;

    #[inline(always)]
    pub const fn check_of(fingerprint: u64) -> u32 {
        (fingerprint >> (64 - CHECK_BITS)) as u32 | 1
    }

    /// The code and the position of a runtime's frame.
    #[inline(always)]
    pub fn pack(self) -> (CodeId, i32) {
        let (token, position) = match self {
            Self::Hidden => (1, 0),
            Self::Unknown => (2, 0),
            Self::Method { start, check, offset } => (
                u64::from(check >> LOW_CHECK_BITS) << START_BITS | start & ((1 << START_BITS) - 1),
                check << OFFSET_BITS | offset.min(Self::MAX_OFFSET),
            ),
        };
        (CodeId::new(ID, token), position as i32)
    }

    pub fn unpack(code: CodeId, position: i32) -> Self {
        match (code.token(), position as u32) {
            (1, _) => Self::Hidden,
            (2, _) => Self::Unknown,
            (token, position) => Self::Method {
                start: token & ((1 << START_BITS) - 1),
                check: ((token >> START_BITS) as u32) << LOW_CHECK_BITS | position >> OFFSET_BITS,
                offset: position & Self::MAX_OFFSET,
            },
        }
    }
}
