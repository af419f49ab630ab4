//! Turning DWARF call frame information into rules.

use std::ops::Range;

use gimli::{CfaRule, Operation, RegisterRule, UnwindExpression, UnwindSection, UnwindTableRow, X86_64};
use profiler_common::unwind::{Cfa, Register, Rule, Saved};

use crate::unwind::code::{Fde, Reader, Span};

const PLT_ENTRY_BYTES: u64 = 16;

/// Adds the rules of one row, which holds over `span`.
pub fn add_row<'a, S: UnwindSection<Reader<'a>>>(
    section: &S,
    fde: &Fde<'a>,
    row: &UnwindTableRow<usize>,
    span: Range<u64>,
    into: &mut Vec<Span>,
) {
    let translator = Translator { section, encoding: fde.cie().encoding() };
    match translator.plt_push_end(row) {
        Some(push_end) => into.extend(plt_rules(span, push_end)),
        None => into.push((span, translator.rule(row, fde.is_signal_trampoline()))),
    }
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

struct Translator<'s, S> {
    section: &'s S,
    encoding: gimli::Encoding,
}

impl<'a, S: UnwindSection<Reader<'a>>> Translator<'_, S> {
    fn rule(&self, row: &UnwindTableRow<usize>, is_signal_frame: bool) -> Rule {
        /// Where `ucontext_t` keeps the interrupted stack pointer.
        const SIGNAL_CFA: Cfa = Cfa::Stored(Register::SP, 160);
        let cfa = match (row.register(X86_64::RA), self.cfa(row.cfa())) {
            (Some(RegisterRule::Undefined), _) => return Rule::ENTRY,
            (_, Some(SIGNAL_CFA)) if is_signal_frame => return Rule::SIGNAL,
            (Some(RegisterRule::Offset(-8)), Some(cfa)) => cfa,
            (Some(RegisterRule::Register(holder)), Some(Cfa::Offset(Register::SP, offset))) => {
                Cfa::ReturnIn(register(holder), offset)
            }
            _ => return Rule::UNSUPPORTED,
        };
        Rule::frame(cfa, self.saved(row, X86_64::RBP), self.saved(row, X86_64::RBX))
    }

    fn cfa(&self, rule: &CfaRule<usize>) -> Option<Cfa> {
        let expression = match rule {
            CfaRule::RegisterAndOffset { register: base, offset } => {
                return Some(Cfa::Offset(register(*base), *offset));
            }
            CfaRule::Expression(expression) => self.operations(expression)?,
        };
        let [Operation::RegisterOffset { register: base, offset, .. }, rest @ ..] = &expression[..] else {
            return None;
        };
        let form = match rest {
            [] => Cfa::Offset,
            [Operation::Deref { size: 8, .. }] => Cfa::Stored,
            [Operation::Deref { size: 8, .. }, Operation::PlusConstant { value: 8 }] => Cfa::StoredPlus8,
            _ => return None,
        };
        Some(form(register(*base), *offset))
    }

    fn saved(&self, row: &UnwindTableRow<usize>, which: gimli::Register) -> Saved {
        match row.register(which) {
            None | Some(RegisterRule::SameValue) => Saved::Unchanged,
            Some(RegisterRule::Offset(offset)) => Saved::AtCfa(offset),
            Some(RegisterRule::Expression(expression)) => match self.operations(&expression).as_deref() {
                // After a realigned frame's `leave`, GCC's rule still says so, but rbp is the caller's again.
                _ if matches!(row.cfa(), CfaRule::RegisterAndOffset { register: X86_64::RSP, .. }) => {
                    Saved::Unchanged
                }
                Some([Operation::RegisterOffset { register: X86_64::RBP, offset, .. }]) => {
                    Saved::AtFp(*offset)
                }
                _ => Saved::Lost,
            },
            Some(_) => Saved::Lost,
        }
    }

    /// Recognises the linkers' `rsp + 8 + ((rip & 15) >= N) * 8`, and returns N.
    fn plt_push_end(&self, row: &UnwindTableRow<usize>) -> Option<u64> {
        use Operation::{And, Ge, Plus, RegisterOffset, Shl, UnsignedConstant};
        let CfaRule::Expression(expression) = row.cfa() else { return None };
        match self.operations(expression)?[..] {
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

    fn operations(&self, expression: &UnwindExpression<usize>) -> Option<Vec<Operation<Reader<'a>>>> {
        const LONGEST_KNOWN: usize = 32;
        if expression.length > LONGEST_KNOWN {
            return None;
        }
        expression.get(self.section).ok()?.operations(self.encoding).collect::<Result<_, _>>().ok()
    }
}

fn register(dwarf: gimli::Register) -> Register {
    Register(dwarf.0.try_into().unwrap_or(u8::MAX))
}
