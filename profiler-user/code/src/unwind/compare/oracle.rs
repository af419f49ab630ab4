//! What gimli makes of one row, on a thread whose every register and word of memory has a value of its own.

use gimli::{CfaRule, EhFrame, EvaluationResult, Location, Register, RegisterRule, UnwindExpression, Value};
use profiler_common::hash::mix;

use crate::unwind::code::Reader;
use crate::unwind::columns::CfiRow;

pub type Row<'r, 'a> = CfiRow<'r, 'a, EhFrame<Reader<'a>>>;

pub fn memory(at: u64) -> u64 {
    mix(1, at)
}

pub struct Oracle<'r, 'a> {
    pub row: &'r Row<'r, 'a>,
    /// By DWARF number.
    pub registers: &'r [u64],
}

impl Oracle<'_, '_> {
    pub fn cfa(&self) -> Option<u64> {
        match self.row.row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                Some(self.value(*register)?.wrapping_add_signed(*offset))
            }
            CfaRule::Expression(expression) => self.evaluate(expression, None),
        }
    }

    /// `None` if the row calls it undefined, or gimli cannot tell.
    pub fn restored(&self, register: Register) -> Option<u64> {
        let cfa = self.cfa();
        match self.row.row.register(register) {
            None | Some(RegisterRule::SameValue) => self.value(register),
            Some(RegisterRule::Offset(offset)) => Some(memory(cfa?.wrapping_add_signed(offset))),
            Some(RegisterRule::ValOffset(offset)) => Some(cfa?.wrapping_add_signed(offset)),
            Some(RegisterRule::Register(holder)) => self.value(holder),
            Some(RegisterRule::Expression(place)) => self.evaluate(&place, cfa).map(memory),
            Some(RegisterRule::ValExpression(value)) => self.evaluate(&value, cfa),
            Some(_) => None,
        }
    }

    fn value(&self, register: Register) -> Option<u64> {
        self.registers.get(usize::from(register.0)).copied()
    }

    fn evaluate(&self, expression: &UnwindExpression<usize>, cfa: Option<u64>) -> Option<u64> {
        const MAX_OPERATIONS: u32 = 1000;
        let mut evaluation = expression.get(self.row.section).ok()?.evaluation(self.row.fde.cie().encoding());
        evaluation.set_max_iterations(MAX_OPERATIONS);
        if let Some(cfa) = cfa {
            evaluation.set_initial_value(cfa);
        }
        let mut state = evaluation.evaluate();
        loop {
            state = match state.ok()? {
                EvaluationResult::RequiresMemory { address, .. } => {
                    evaluation.resume_with_memory(Value::Generic(memory(address)))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.value(register)?))
                }
                EvaluationResult::Complete => match evaluation.result().first()?.location {
                    Location::Address { address } => return Some(address),
                    _ => return None,
                },
                _ => return None,
            };
        }
    }
}

/// The shape of a row's rules for the CFA and for one register, without their numbers.
pub fn form(row: &Row, register: Register) -> String {
    let first_word = |text: String| text.split([' ', '(']).next().unwrap_or_default().to_owned();
    let listed = |expression| {
        let name = |operation: &gimli::Operation<Reader>| match operation {
            gimli::Operation::RegisterOffset { register, .. } => format!("r{}", register.0),
            other => first_word(format!("{other:?}")),
        };
        let operations = row.operations(expression);
        operations
            .map_or("too long".into(), |operations| operations.iter().map(name).collect::<Vec<_>>().join(" "))
    };
    let cfa = match row.row.cfa() {
        CfaRule::RegisterAndOffset { register, .. } => format!("r{} + N", register.0),
        CfaRule::Expression(expression) => format!("[{}]", listed(expression)),
    };
    let rule = row.row.register(register);
    let rule = match &rule {
        Some(RegisterRule::Expression(place)) => format!("at [{}]", listed(place)),
        Some(RegisterRule::ValExpression(value)) => format!("[{}]", listed(value)),
        Some(other) => first_word(format!("{other:?}")),
        None => "no rule".into(),
    };
    format!("CFA: {cfa}; r{}: {rule}", register.0)
}
