//! How to find the caller of the code at one address, in 50 bits.

/// An x86-64 general register, by its DWARF number.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Register(pub u8);

impl Register {
    pub const BX: Self = Self(3);
    pub const FP: Self = Self(6);
    pub const SP: Self = Self(7);
}

/// The canonical frame address: the caller's stack pointer. The return address is the word below it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Cfa {
    /// `register + offset`
    Offset(Register, i64),
    /// `*(register + offset)`, as in a frame that GCC realigned.
    Stored(Register, i64),
    /// `*(register + offset) + size`, as in code that saves its stack pointer and then moves to another stack.
    StoredPlus(Register, i64, i64),
    /// `sp + offset`, while the return address is held in the register, as in `vfork`.
    ReturnIn(Register, i64),
}

impl Cfa {
    #[inline(always)]
    pub const fn register_and_offset(self) -> (Register, i64) {
        let (Self::Offset(register, offset)
        | Self::Stored(register, offset)
        | Self::StoredPlus(register, offset, _)
        | Self::ReturnIn(register, offset)) = self;
        (register, offset)
    }
}

/// Where the caller's value of a register is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Saved {
    Unchanged,
    AtCfa(i64),
    AtFp(i64),
    Lost,
}

/// On x86-64 it restores `rip`, `rsp`, `rbp` and `rbx`. The last is tracked because the dynamic linker's lazy
/// binding trampoline keeps its frame address there. For arm64, see [`super::arm64::Frame`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Rule(pub(super) u64);

// From the low end: kind (3 bits), register (4), slot base (1), rbp slot (8), rbx slot (8), words (26).
// Kind 0 is a rule without parts, and has a number in the register's place.
pub(super) const KIND_MASK: u64 = 7;
pub(super) const ARM64_FRAME: u64 = 1;
/// The low byte of a [`super::go::Switch`], which is of kind 0 but has more in its other bits.
pub(super) const GO_SWITCH: u64 = 5 << REGISTER_SHIFT;
const OFFSET: u64 = 4;
const STORED: u64 = 5;
const STORED_PLUS: u64 = 6;
const RETURN_IN: u64 = 7;
const REGISTER_SHIFT: u32 = 3;
const SLOTS_FROM_FP: u64 = 1 << 7;
const FP_SHIFT: u32 = 8;
const BX_SHIFT: u32 = 16;
const WORDS_SHIFT: u32 = 24;
const WORDS_BITS: u32 = 26;
/// [`Cfa::StoredPlus`] keeps its size in this many of the low bits of the words, and its offset in the rest.
const SIZE_BITS: u32 = 10;
const UNCHANGED_SLOT: u64 = 0;
const LOST_SLOT: u64 = 255;

impl Rule {
    pub(super) const BITS: u32 = WORDS_SHIFT + WORDS_BITS;

    /// Nothing is known about this code.
    pub const NONE: Self = Self(0);
    /// The thread began here.
    pub const ENTRY: Self = Self(2 << REGISTER_SHIFT);
    /// Filler before a function. No call is there, so a return address just after it was put on the stack
    /// by hand, as `makecontext` does at the start of a coroutine.
    pub const PADDING: Self = Self(1 << REGISTER_SHIFT);
    /// The caller cannot be found from what a rule can hold.
    pub const UNSUPPORTED: Self = Self(3 << REGISTER_SHIFT);
    /// The signal return trampoline: the stack pointer is at the kernel's signal frame.
    pub const SIGNAL: Self = Self(4 << REGISTER_SHIFT);
    /// One rule cannot describe this frame, but the tables of its [columns](super::follow_columns) can.
    pub const IN_COLUMNS: Self = Self(7 << REGISTER_SHIFT);
    /// No table covers this code, but its frame pointer was found to be its own.
    pub const OWN_RECORD: Self = Self(8 << REGISTER_SHIFT);
    /// An ordinary frame-pointer frame of x86-64.
    pub const FRAME_POINTER: Self =
        Self::frame(Cfa::Offset(Register::FP, 16), Saved::AtCfa(-16), Saved::Lost);

    /// Frames beyond 256 MiB are unsupported; a register saved over 2 KiB from its base is lost.
    pub const fn frame(cfa: Cfa, fp: Saved, bx: Saved) -> Self {
        let (kind, register, offset) = match cfa {
            Cfa::Offset(register, offset) => (OFFSET, register, offset),
            Cfa::Stored(register, offset) => (STORED, register, offset),
            Cfa::StoredPlus(register, offset, size) => {
                if offset % 8 != 0 || size < 0 || size >= 8 << SIZE_BITS {
                    return Self::UNSUPPORTED;
                }
                (STORED_PLUS, register, offset.saturating_mul(1 << SIZE_BITS).saturating_add(size))
            }
            Cfa::ReturnIn(register, offset) => (RETURN_IN, register, offset),
        };
        let words = offset / 8;
        if register.0 > 15 || offset % 8 != 0 || words.unsigned_abs() >= 1 << (WORDS_BITS - 1) {
            return Self::UNSUPPORTED;
        }
        let from_fp = matches!(fp, Saved::AtFp(_));
        Self(
            kind | (register.0 as u64) << REGISTER_SHIFT
                | if from_fp { SLOTS_FROM_FP } else { 0 }
                | slot(fp, from_fp) << FP_SHIFT
                | slot(bx, from_fp) << BX_SHIFT
                | (words as u64 & ((1 << WORDS_BITS) - 1)) << WORDS_SHIFT,
        )
    }

    /// Nearly all frames have such a rule, and need no other look.
    #[inline(always)]
    pub(super) const fn has_parts(self) -> bool {
        self.0 & KIND_MASK != 0
    }

    /// `None` for the rules that are not a [`Rule::frame`].
    #[inline(always)]
    pub const fn cfa(self) -> Option<Cfa> {
        let register = Register((self.0 >> REGISTER_SHIFT) as u8 & 15);
        let offset = (((self.0 << (64 - Self::BITS)) as i64) >> (64 - WORDS_BITS)) * 8;
        match self.0 & KIND_MASK {
            OFFSET => Some(Cfa::Offset(register, offset)),
            STORED => Some(Cfa::Stored(register, offset)),
            STORED_PLUS => {
                Some(Cfa::StoredPlus(register, offset >> SIZE_BITS & !7, offset & ((8 << SIZE_BITS) - 1)))
            }
            RETURN_IN => Some(Cfa::ReturnIn(register, offset)),
            _ => None,
        }
    }

    #[inline(always)]
    pub const fn fp(self) -> Saved {
        self.saved(FP_SHIFT)
    }

    #[inline(always)]
    pub const fn bx(self) -> Saved {
        self.saved(BX_SHIFT)
    }

    #[inline(always)]
    const fn saved(self, shift: u32) -> Saved {
        match (self.0 >> shift) & 255 {
            UNCHANGED_SLOT => Saved::Unchanged,
            LOST_SLOT => Saved::Lost,
            slot if self.0 & SLOTS_FROM_FP != 0 => Saved::AtFp(8 - 8 * slot as i64),
            slot => Saved::AtCfa(8 - 8 * slot as i64),
        }
    }

    #[inline(always)]
    pub(super) const fn is_go_switch(self) -> bool {
        self.0 as u8 == GO_SWITCH as u8
    }
}

/// Slot `n` is `n - 1` words below the base, which both registers of a rule share.
const fn slot(saved: Saved, from_fp: bool) -> u64 {
    let offset = match saved {
        Saved::Unchanged => return UNCHANGED_SLOT,
        Saved::AtCfa(offset) if !from_fp => offset,
        Saved::AtFp(offset) if from_fp => offset,
        _ => return LOST_SLOT,
    };
    let slot = 1 - offset / 8;
    if offset % 8 == 0 && slot > 0 && slot < LOST_SLOT as i64 { slot as u64 } else { LOST_SLOT }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_rule_gives_back_what_it_was_made_of() {
        for offset in [0, 8, -40, 200 << 20, -(200 << 20)] {
            for form in [Cfa::Offset, Cfa::Stored, Cfa::ReturnIn] {
                for (fp, bx) in [
                    (Saved::Unchanged, Saved::Lost),
                    (Saved::AtCfa(-16), Saved::AtCfa(-2024)),
                    (Saved::AtFp(0), Saved::AtFp(-48)),
                ] {
                    let cfa = form(Register(15), offset);
                    let rule = Rule::frame(cfa, fp, bx);
                    assert_eq!((rule.cfa(), rule.fp(), rule.bx()), (Some(cfa), fp, bx));
                    assert_eq!(rule.0 >> Rule::BITS, 0);
                }
            }
        }
    }

    #[test]
    fn a_stored_stack_pointer_keeps_its_offset_and_its_size() {
        let given_back = |cfa| Rule::frame(cfa, Saved::Unchanged, Saved::Unchanged).cfa() == Some(cfa);
        for (offset, size) in [(0, 8), (-40, 0), (-8, 8184), (200 << 10, 80), (-(200 << 10), 16)] {
            assert!(given_back(Cfa::StoredPlus(Register(15), offset, size)), "{offset} {size}");
        }
        for (offset, size) in [(256 << 10, 8), (i64::MIN, 8), (4, 8), (8, 4), (8, -8), (8, 8192)] {
            let rule = Rule::frame(Cfa::StoredPlus(Register::SP, offset, size), Saved::Lost, Saved::Lost);
            assert_eq!(rule, Rule::UNSUPPORTED, "{offset} {size}");
        }
    }

    #[test]
    fn what_does_not_fit_is_given_up_and_never_wrapped() {
        let frame = |cfa| Rule::frame(cfa, Saved::Unchanged, Saved::Unchanged);
        assert_eq!(frame(Cfa::Offset(Register::SP, 256 << 20)), Rule::UNSUPPORTED);
        assert_eq!(frame(Cfa::Offset(Register::SP, i64::MIN)), Rule::UNSUPPORTED);
        assert_eq!(frame(Cfa::Offset(Register::SP, 12)), Rule::UNSUPPORTED);
        assert_eq!(frame(Cfa::Offset(Register(16), 8)), Rule::UNSUPPORTED);
        for far in [Saved::AtCfa(8), Saved::AtCfa(-2032), Saved::AtCfa(i64::MIN), Saved::AtFp(-8)] {
            assert_eq!(Rule::frame(Cfa::Offset(Register::SP, 8), Saved::Unchanged, far).bx(), Saved::Lost);
        }
    }
}
