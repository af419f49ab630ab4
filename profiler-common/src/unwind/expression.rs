//! The DWARF expressions that call frame information uses, in the 50 bits of a row.

use super::Rule;

/// A column of DWARF's table of rules: a register by its DWARF number, the CFA, or the return address.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Column(pub u8);

impl Column {
    /// Registers have lower numbers.
    pub const CFA: Self = Self(32);
    pub const RETURN_ADDRESS: Self = Self(33);
}

/// `base + index * scale + constants[0]`. Each load then takes the word at that address, and adds the next constant.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Expression {
    /// A register or the CFA.
    pub base: Column,
    pub index: Column,
    /// 0 if there is no index.
    pub scale: u8,
    pub loads: u8,
    pub constants: [i64; 3],
}

// From the low end: loads plus one (2 bits), base (6), index (5), scale (4), constants (33).
// The constants in use share their bits evenly.
const BASE_SHIFT: u32 = 2;
const INDEX_SHIFT: u32 = 8;
const SCALE_SHIFT: u32 = 13;
const CONSTANTS_SHIFT: u32 = 17;

impl Expression {
    pub const MAX_LOADS: u8 = 2;

    pub const fn new(base: Column, offset: i64) -> Self {
        Self { base, index: Column(0), scale: 0, loads: 0, constants: [offset, 0, 0] }
    }

    /// The word at this address. `None` if that is one load too many.
    pub fn load(self) -> Option<Self> {
        (self.loads < Self::MAX_LOADS).then_some(Self { loads: self.loads + 1, ..self })
    }

    pub fn plus(mut self, amount: i64) -> Option<Self> {
        let last = self.constants.get_mut(usize::from(self.loads))?;
        *last = last.checked_add(amount)?;
        Some(self)
    }

    /// The form in which a column's rows hold it. It is unsupported if a part does not fit.
    pub fn rule(self) -> Rule {
        let loads = self.loads.min(Self::MAX_LOADS);
        let mut bits = (u64::from(loads) + 1)
            | u64::from(self.base.0) << BASE_SHIFT
            | u64::from(self.index.0) << INDEX_SHIFT
            | u64::from(self.scale) << SCALE_SHIFT;
        let width = constant_bits(loads);
        for (at, constant) in (0..=u32::from(loads)).zip(self.constants) {
            bits |= (constant as u64 & ((1 << width) - 1)) << (CONSTANTS_SHIFT + at * width);
        }
        if Self::of(Rule(bits)) == Some(self) { Rule(bits) } else { Rule::UNSUPPORTED }
    }

    /// `None` for the rules without parts.
    #[inline(always)]
    pub fn of(rule: Rule) -> Option<Self> {
        let loads = (rule.0 as u8 & 3).checked_sub(1)?;
        let width = constant_bits(loads);
        let constant = |at: u32| {
            let top_aligned = rule.0.wrapping_shl(64u32.wrapping_sub(CONSTANTS_SHIFT + (at + 1) * width));
            if at <= loads.into() { (top_aligned as i64).wrapping_shr(64 - width) } else { 0 }
        };
        Some(Self {
            base: Column((rule.0 >> BASE_SHIFT) as u8 & 63),
            index: Column((rule.0 >> INDEX_SHIFT) as u8 & 31),
            scale: (rule.0 >> SCALE_SHIFT) as u8 & 15,
            loads,
            constants: [constant(0), constant(1), constant(2)],
        })
    }
}

#[inline(always)]
fn constant_bits(loads: u8) -> u32 {
    (Rule::BITS - CONSTANTS_SHIFT) / (u32::from(loads) + 1)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chain(constants: &[i64]) -> Option<Expression> {
        let first = Expression { index: Column(9), scale: 8, ..Expression::new(Column::CFA, constants[0]) };
        constants[1..].iter().try_fold(first, |expression, &constant| expression.load()?.plus(constant))
    }

    #[test]
    fn a_rule_gives_back_its_expression() {
        for constants in [&[0][..], &[-(1 << 32)], &[32767, -32768], &[-1, 0, 1023], &[56, -1024, 16]] {
            let expression = chain(constants).unwrap();
            assert_eq!(Expression::of(expression.rule()), Some(expression));
            assert_eq!(expression.rule().0 >> Rule::BITS, 0);
        }
        assert_eq!([Rule::NONE, Rule::UNSUPPORTED, Rule::SIGNAL].map(Expression::of), [None; 3]);
    }

    #[test]
    fn what_does_not_fit_is_given_up_and_never_wrapped() {
        for constants in [&[1 << 32][..], &[i64::MIN], &[32768, 0], &[0, 0, 1024]] {
            assert_eq!(chain(constants).unwrap().rule(), Rule::UNSUPPORTED);
        }
        assert_eq!(chain(&[0; 4]), None);
        assert_eq!(Expression::new(Column(64), 0).rule(), Rule::UNSUPPORTED);
    }
}
