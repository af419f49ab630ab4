//! Turning DWARF call frame information into rules.

use std::ops::Range;

use gimli::{CfaRule, Operation, RegisterRule, UnwindSection, X86_64};
use profiler_common::unwind::{Cfa, Column, Expression, Register, Rule, Saved};

use super::columns::is_tracked;
use crate::unwind::code::{Reader, Span};
use crate::unwind::columns::CfiRow;

const PLT_ENTRY_BYTES: u64 = 16;
const SP: Column = Column(Register::SP.0);
const FP: Column = Column(Register::FP.0);

/// Adds the rules of one row, which holds over `span`.
pub fn add_row<'a>(
    row: &CfiRow<'_, 'a, impl UnwindSection<Reader<'a>>>,
    span: Range<u64>,
    into: &mut Vec<Span>,
) {
    match plt_push_end(row) {
        Some(push_end) => into.extend(plt_rules(span, push_end)),
        None => into.push((span, rule(row).unwrap_or_else(|| row.in_columns()))),
    }
}

pub fn is_signal_frame<'a>(row: &CfiRow<'_, 'a, impl UnwindSection<Reader<'a>>>) -> bool {
    /// Where `ucontext_t` keeps the interrupted stack pointer.
    const INTERRUPTED_SP: Expression = Expression::new(SP, 160);
    row.fde.is_signal_trampoline() && row.cfa() == INTERRUPTED_SP.load()
}

/// In each entry of a lazy PLT, one word has been pushed from `push_end` on.
fn plt_rules(span: Range<u64>, push_end: u64) -> impl Iterator<Item = Span> {
    let entries = (span.start - span.start % PLT_ENTRY_BYTES..span.end).step_by(PLT_ENTRY_BYTES as usize);
    entries.flat_map(move |entry| {
        [(0, push_end, 8), (push_end, PLT_ENTRY_BYTES, 16)].map(|(from, to, depth)| {
            let part = entry.saturating_add(from).max(span.start)..entry.saturating_add(to).min(span.end);
            (part, Rule::frame(Cfa::Offset(Register::SP, depth), Saved::Unchanged, Saved::Unchanged))
        })
    })
}

/// `None` if one rule cannot hold all that the row says.
fn rule<'a>(row: &CfiRow<'_, 'a, impl UnwindSection<Reader<'a>>>) -> Option<Rule> {
    let return_address = row.row.register(X86_64::RA);
    if return_address == Some(RegisterRule::Undefined) {
        return Some(Rule::ENTRY);
    }
    if is_signal_frame(row) {
        return Some(Rule::SIGNAL);
    }
    if return_address != Some(RegisterRule::Offset(-8)) || !row.is_unchanged(X86_64::RSP) {
        return None;
    }
    let Expression { base, scale: 0, loads, constants: [offset, size, _], .. } = row.cfa()? else {
        return None;
    };
    let register = Some(Register(base.0)).filter(|&register| is_tracked(register))?;
    let cfa = match (loads, size) {
        (0, _) => Cfa::Offset(register, offset),
        (1, 0) => Cfa::Stored(register, offset),
        (1, _) => Cfa::StoredPlus(register, offset, size),
        _ => return None,
    };
    let (fp, bx) = (saved(row, X86_64::RBP, cfa)?, saved(row, X86_64::RBX, cfa)?);
    Some(Rule::frame(cfa, fp, bx)).filter(|rule| (rule.cfa(), rule.fp(), rule.bx()) == (Some(cfa), fp, bx))
}

fn saved<'a>(
    row: &CfiRow<'_, 'a, impl UnwindSection<Reader<'a>>>,
    which: gimli::Register,
    cfa: Cfa,
) -> Option<Saved> {
    let Some(value) = row.register(which) else { return Some(Saved::Lost) };
    match value {
        _ if value == Expression::new(Column(which.0 as u8), 0) => Some(Saved::Unchanged),
        Expression { base, scale: 0, loads: 1, constants: [offset, 0, _], .. } => match base {
            Column::CFA => Some(Saved::AtCfa(offset)),
            // After a realigned frame's `leave`, GCC's rule still says so, but rbp is the caller's again.
            FP if matches!(cfa, Cfa::Offset(Register::SP, _)) => Some(Saved::Unchanged),
            FP => Some(Saved::AtFp(offset)),
            _ => None,
        },
        _ => None,
    }
}

/// Recognises the linkers' `rsp + 8 + ((rip & 15) >= N) * 8`, and returns N.
fn plt_push_end<'a>(row: &CfiRow<'_, 'a, impl UnwindSection<Reader<'a>>>) -> Option<u64> {
    use Operation::{And, Ge, Plus, RegisterOffset, Shl, UnsignedConstant};
    let CfaRule::Expression(expression) = row.row.cfa() else { return None };
    match row.operations(expression)?[..] {
        [
            RegisterOffset { register: X86_64::RSP, offset: 8, .. },
            RegisterOffset { register: X86_64::RA, offset: 0, .. },
            UnsignedConstant { value: 15 },
            And,
            UnsignedConstant { value: push_end @ ..PLT_ENTRY_BYTES },
            Ge,
            UnsignedConstant { value: 3 },
            Shl,
            Plus,
        ] => Some(push_end),
        _ => None,
    }
}
