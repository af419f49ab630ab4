//! Turning one column of DWARF call frame information into rules, for either processor.

use gimli::{CfaRule, Operation, RegisterRule, UnwindExpression, UnwindSection, UnwindTableRow};
use profiler_common::unwind::{Column, Expression, Rule};

use super::code::{Fde, Reader};

/// One row of a function's table, with what its expressions need.
pub struct CfiRow<'r, 'a, S> {
    pub section: &'r S,
    pub fde: &'r Fde<'a>,
    pub row: &'r UnwindTableRow<usize>,
}

/// What an expression has on its stack.
#[derive(Clone, Copy)]
enum Value {
    Constant(i64),
    /// A register, and its scale.
    Index(Column, u8),
    Address(Expression),
}

impl<'a, S: UnwindSection<Reader<'a>>> CfiRow<'_, 'a, S> {
    /// For a row that no single rule can hold.
    pub fn in_columns(&self) -> Rule {
        let has_rule = |column| self.rule(column) != Rule::UNSUPPORTED;
        if has_rule(Column::CFA) && has_rule(Column::RETURN_ADDRESS) {
            Rule::IN_COLUMNS
        } else {
            Rule::UNSUPPORTED
        }
    }

    /// [`Rule::NONE`] if the column's register is unchanged.
    pub fn rule(&self, column: Column) -> Rule {
        let expression = match column {
            Column::CFA => self.cfa(),
            Column::RETURN_ADDRESS => self.register(self.fde.cie().return_address_register()),
            Column(number) if self.is_unchanged(gimli::Register(number.into())) => return Rule::NONE,
            Column(number) => self.register(gimli::Register(number.into())),
        };
        expression.map_or(Rule::UNSUPPORTED, Expression::rule)
    }

    pub fn is_unchanged(&self, register: gimli::Register) -> bool {
        matches!(self.row.register(register), None | Some(RegisterRule::SameValue))
    }

    pub fn cfa(&self) -> Option<Expression> {
        match self.row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => from_register(*register, *offset),
            CfaRule::Expression(expression) => self.reduce(expression, None),
        }
    }

    /// The caller's value of a register.
    pub fn register(&self, register: gimli::Register) -> Option<Expression> {
        let from_cfa = |offset| Expression::new(Column::CFA, offset);
        match self.row.register(register) {
            None | Some(RegisterRule::SameValue) => from_register(register, 0),
            Some(RegisterRule::Offset(offset)) => from_cfa(offset).load(),
            Some(RegisterRule::ValOffset(offset)) => Some(from_cfa(offset)),
            Some(RegisterRule::Register(holder)) => from_register(holder, 0),
            Some(RegisterRule::Expression(place)) => self.reduce(&place, Some(from_cfa(0)))?.load(),
            Some(RegisterRule::ValExpression(value)) => self.reduce(&value, Some(from_cfa(0))),
            Some(_) => None,
        }
    }

    pub fn operations(&self, expression: &UnwindExpression<usize>) -> Option<Vec<Operation<Reader<'a>>>> {
        const LONGEST: usize = 64;
        if expression.length > LONGEST {
            return None;
        }
        let operations = expression.get(self.section).ok()?.operations(self.fde.cie().encoding());
        operations.collect::<Result<_, _>>().ok()
    }

    /// Runs an expression on symbols in place of numbers.
    fn reduce(
        &self,
        expression: &UnwindExpression<usize>,
        initial: Option<Expression>,
    ) -> Option<Expression> {
        let mut stack: Vec<Value> = initial.map(Value::Address).into_iter().collect();
        for operation in self.operations(expression)? {
            let value = match operation {
                Operation::Nop => continue,
                Operation::Drop => {
                    stack.pop()?;
                    continue;
                }
                Operation::Pick { index } => *stack.iter().rev().nth(index.into())?,
                Operation::RegisterOffset { register, offset, .. } => {
                    Value::Address(from_register(register, offset)?)
                }
                Operation::UnsignedConstant { value } => Value::Constant(value as i64),
                Operation::SignedConstant { value } => Value::Constant(value),
                Operation::Deref { size: 8, space: false, .. } => {
                    Value::Address(stack.pop()?.address()?.load()?)
                }
                Operation::PlusConstant { value } => stack.pop()?.plus(Value::Constant(value as i64))?,
                Operation::Plus => stack.pop()?.plus(stack.pop()?)?,
                Operation::Minus => {
                    Value::Constant(stack.pop()?.constant()?.checked_neg()?).plus(stack.pop()?)?
                }
                Operation::Mul => stack.pop()?.times(stack.pop()?)?,
                Operation::Shl => {
                    let bits = stack.pop()?.constant()?.try_into().ok()?;
                    Value::Constant(2i64.checked_pow(bits)?).times(stack.pop()?)?
                }
                _ => return None,
            };
            stack.push(value);
        }
        stack.pop()?.address()
    }
}

impl Value {
    fn constant(self) -> Option<i64> {
        if let Self::Constant(constant) = self { Some(constant) } else { None }
    }

    fn address(self) -> Option<Expression> {
        if let Self::Address(expression) = self { Some(expression) } else { None }
    }

    /// A register by itself is an index too.
    fn index(self) -> Option<(Column, u8)> {
        match self {
            Self::Index(register, scale) => Some((register, scale)),
            Self::Address(it) if it.base != Column::CFA && it == Expression::new(it.base, 0) => {
                Some((it.base, 1))
            }
            _ => None,
        }
    }

    fn plus(self, other: Self) -> Option<Self> {
        let ordered = |one: Self, other: Self| match (one, other) {
            (Self::Constant(one), Self::Constant(other)) => one.checked_add(other).map(Self::Constant),
            (Self::Address(address), Self::Constant(amount)) => address.plus(amount).map(Self::Address),
            (Self::Address(address @ Expression { scale: 0, loads: 0, .. }), index) => {
                let (index, scale) = index.index()?;
                Some(Self::Address(Expression { index, scale, ..address }))
            }
            _ => None,
        };
        ordered(other, self).or_else(|| ordered(self, other))
    }

    fn times(self, other: Self) -> Option<Self> {
        let ordered = |one: Self, factor: Self| {
            let (register, 1) = one.index()? else { return None };
            Some(Self::Index(register, factor.constant()?.try_into().ok()?))
        };
        ordered(other, self).or_else(|| ordered(self, other))
    }
}

fn from_register(register: gimli::Register, offset: i64) -> Option<Expression> {
    let number = u8::try_from(register.0).ok().filter(|&number| number < Column::CFA.0)?;
    Some(Expression::new(Column(number), offset))
}
