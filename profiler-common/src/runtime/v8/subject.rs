//! What a frame's token and position say. The collector reuses addresses, so they hold a fingerprint too.
//!
//! From the top, a token has 2 bits for the kind, 45 for the address in words, and 12 of the fingerprint. A position
//! has 11 more of the fingerprint, and 21 for the offset.

use super::ID;
use crate::runtime::CodeId;

const ADDRESS_BITS: u32 = 45;
const TOKEN_CHECK_BITS: u32 = 12;
const CHECK_BITS: u32 = 23;
const OFFSET_BITS: u32 = 21;

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum SubjectKind {
    /// The address is a `SharedFunctionInfo`'s, and offsets are in its bytecode.
    Function = 1,
    /// Likewise, but offsets are in its baseline code.
    Baseline = 2,
    /// The address is that of the first instruction, and offsets count from there.
    Optimized = 3,
}

/// Something in a process that has a name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Subject {
    pub kind: SubjectKind,
    /// Without a tag.
    pub address: u64,
    check: u32,
}

impl Subject {
    #[inline(always)]
    pub fn new(kind: SubjectKind, address: u64, fingerprint: u64) -> Self {
        let address = address & (((1 << ADDRESS_BITS) - 1) << 3);
        Self { kind, address, check: fingerprint as u32 % (1 << CHECK_BITS) }
    }
}

/// What is known of a frame. It is no enum, since the verifier refuses to copy a variant's unused bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Label {
    pub code: CodeId,
    pub position: i32,
}

impl Label {
    /// It is named by a symbol, or by a perf map.
    pub const NATIVE: Self = Self::fixed(0);
    /// Generated code that only gets from one frame to the next.
    pub const HIDDEN: Self = Self::fixed(1);
    pub const REGEXP: Self = Self::fixed(2);
    /// A function that cannot be vouched for.
    pub const UNKNOWN: Self = Self::fixed(3);

    /// Any larger offset is unknown too.
    pub const NO_OFFSET: u32 = (1 << OFFSET_BITS) - 1;

    const fn fixed(token: u64) -> Self {
        Self { code: CodeId::new(ID, token), position: 0 }
    }

    #[inline(always)]
    pub fn at(Subject { kind, address, check }: Subject, offset: u32) -> Self {
        let place = (kind as u64) << ADDRESS_BITS | address >> 3;
        let token = place << TOKEN_CHECK_BITS | u64::from(check % (1 << TOKEN_CHECK_BITS));
        let position = check >> TOKEN_CHECK_BITS << OFFSET_BITS | offset.min(Self::NO_OFFSET);
        Self { code: CodeId::new(ID, token), position: position as i32 }
    }

    pub fn subject(self) -> Option<Subject> {
        let token = self.code.token();
        let kind = match token >> (ADDRESS_BITS + TOKEN_CHECK_BITS) {
            1 => SubjectKind::Function,
            2 => SubjectKind::Baseline,
            3 => SubjectKind::Optimized,
            _ => return None,
        };
        let high_check = u64::from(self.position as u32 >> OFFSET_BITS << TOKEN_CHECK_BITS);
        Some(Subject::new(
            kind,
            token >> TOKEN_CHECK_BITS << 3,
            high_check | (token % (1 << TOKEN_CHECK_BITS)),
        ))
    }

    pub fn offset(self) -> Option<u32> {
        Some(self.position as u32 & Self::NO_OFFSET).filter(|&offset| offset != Self::NO_OFFSET)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_label_gives_back_its_subject_and_any_offset_that_fits() {
        for label in [Label::NATIVE, Label::HIDDEN, Label::REGEXP, Label::UNKNOWN] {
            assert_eq!(label.subject(), None);
        }
        for kind in [SubjectKind::Function, SubjectKind::Baseline, SubjectKind::Optimized] {
            for (address, fingerprint) in
                [(0, 0), (0xffff_ffff_fff8, u64::MAX), (0x7f12_3456_7840, 0x5a_a5c3)]
            {
                let subject = Subject::new(kind, address, fingerprint);
                for offset in [0, Label::NO_OFFSET - 1, Label::NO_OFFSET, u32::MAX] {
                    let (label, fits) = (Label::at(subject, offset), offset < Label::NO_OFFSET);
                    assert_eq!((label.code.runtime(), label.subject()), (ID, Some(subject)));
                    assert_eq!(label.offset(), fits.then_some(offset));
                }
            }
        }
    }
}
