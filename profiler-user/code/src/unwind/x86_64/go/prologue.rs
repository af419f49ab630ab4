//! Where a Go function keeps its caller's rbp. The table does not say, so the code is read.

use profiler_common::unwind::{Cfa, Register, Rule, Saved};

use crate::binary::go::{Function, Run};
use crate::unwind::code::Span;

/// Nothing is on the stack but the return address.
pub const LEAF: Rule = at_depth(0, Saved::Unchanged);

const PUSH_RBP_MOV_RBP_RSP: &[u8] = &[0x55, 0x48, 0x89, 0xe5];
const POP_R12: &[u8] = &[0x41, 0x5c];
const R12: Register = Register(12);

pub struct Prologue {
    /// From here on, a frame holds the caller's rbp just below the return address.
    pub saved_from: Option<u64>,
    /// The end of the instruction that makes room for locals after rbp is pushed.
    locals_from: Option<u64>,
}

impl Prologue {
    pub fn of(function: &Function) -> Self {
        let none = Self { saved_from: None, locals_from: None };
        let Some(Run { addresses, value: depth }) = function.stack_depths().find(|run| run.value > 0) else {
            return none;
        };
        let start = addresses.start;
        // Go 1.21 and later push rbp. Earlier versions make the whole frame, then store it.
        if depth == 8
            && let Some(rest) = function.code_from(start.wrapping_sub(1)).strip_prefix(PUSH_RBP_MOV_RBP_RSP)
        {
            let locals_from = rsp_adjustment_length(rest).and_then(|length| start.checked_add(3 + length));
            return Self { saved_from: Some(start), locals_from };
        }
        match rbp_store(function.code_from(start)) {
            Some((offset, length)) if offset == depth - 8 => {
                Self { saved_from: start.checked_add(length), ..none }
            }
            _ => none,
        }
    }

    /// The rules that hold wherever the table's depths do, in order. Some spans may be empty.
    pub fn rules(&self, function: &Function) -> impl Iterator<Item = Span> {
        // A fault just after the prologue is looked up in its last byte, where no instruction starts.
        let early = |address| address - u64::from(Some(address) == self.locals_from);
        function.stack_depths().flat_map(move |Run { addresses, value: depth }| {
            let (start, end) = (early(addresses.start), early(addresses.end));
            let saved_from =
                self.saved_from.filter(|_| depth > 0).map_or(end, |from| from.max(start).min(end));
            let unsaved = match depth {
                0.. => at_depth(depth, Saved::Unchanged),
                // Around `vfork` the return address is kept off the stack that the child shares.
                -8 if function.code_from(start.wrapping_sub(2)).starts_with(POP_R12) => {
                    Rule::frame(Cfa::ReturnIn(R12, 0), Saved::Unchanged, Saved::Lost)
                }
                _ => Rule::UNSUPPORTED,
            };
            [(start..saved_from, unsaved), (saved_from..end, at_depth(depth, Saved::AtCfa(-16)))]
        })
    }
}

/// No Go function preserves rbx.
const fn at_depth(depth: i32, fp: Saved) -> Rule {
    Rule::frame(Cfa::Offset(Register::SP, depth as i64 + 8), fp, Saved::Lost)
}

/// The offset and length of a leading `mov [rsp + offset], rbp`.
fn rbp_store(code: &[u8]) -> Option<(i32, u64)> {
    match *code {
        [0x48, 0x89, 0x2c, 0x24, ..] => Some((0, 4)),
        [0x48, 0x89, 0x6c, 0x24, offset, ..] => Some((offset.cast_signed().into(), 5)),
        [0x48, 0x89, 0xac, 0x24, a, b, c, d, ..] => Some((i32::from_le_bytes([a, b, c, d]), 8)),
        _ => None,
    }
}

/// The length of a leading `sub rsp, n` or `add rsp, n`.
fn rsp_adjustment_length(code: &[u8]) -> Option<u64> {
    match code {
        [0x48, 0x83, 0xec | 0xc4, ..] => Some(4),
        [0x48, 0x81, 0xec | 0xc4, ..] => Some(7),
        _ => None,
    }
}
