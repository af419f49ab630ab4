//! The columns of an inferred rule, for a frame that is found through a register that the cursor does not track.

use profiler_common::unwind::{Cfa, Column, Expression, Register, Rule, Saved};

pub fn is_tracked(register: Register) -> bool {
    matches!(register, Register::SP | Register::FP | Register::BX)
}

/// What stands for a rule in the table of one column or, without one, in the main table.
pub fn in_table(rule: Rule, column: Option<Column>) -> Rule {
    let Some(cfa) = rule.cfa() else { return rule };
    let (register, offset) = cfa.register_and_offset();
    let Some(column) = column else { return if is_tracked(register) { rule } else { Rule::IN_COLUMNS } };
    let saved = match column {
        Column::CFA if cfa == Cfa::Offset(register, offset) => {
            return Expression::new(Column(register.0), offset).rule();
        }
        Column::CFA => Saved::Lost,
        Column::RETURN_ADDRESS => Saved::AtCfa(-8),
        Column(number) if Register(number) == Register::FP => rule.fp(),
        Column(number) if Register(number) == Register::BX => rule.bx(),
        _ => Saved::Unchanged,
    };
    match saved {
        Saved::Unchanged => Rule::NONE,
        Saved::AtCfa(offset) => {
            Expression::new(Column::CFA, offset).load().map_or(Rule::UNSUPPORTED, Expression::rule)
        }
        Saved::AtFp(_) | Saved::Lost => Rule::UNSUPPORTED,
    }
}
