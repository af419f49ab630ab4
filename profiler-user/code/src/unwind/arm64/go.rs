//! Unwind rules for one Go function. A frame has the return address at its low end, and x29 in the word below.

use profiler_common::unwind::Rule;
use profiler_common::unwind::arm64::Frame;

use super::decode::{Access, FP, Instruction, SP, decode, words};
use crate::binary::go::{Function, Run};
use crate::unwind::code::Spans;

/// `stur x29, [sp, -8]`
const SAVE_FP: u32 = 0xf81f_83fd;

pub fn add_function(function: &Function, spans: &mut Spans) {
    let whole = whole_function_rule(function);
    let switch = function.writes_sp().then(|| find_switch(function)).flatten();
    let mut runs = function.stack_depths().peekable();
    while let Some(Run { addresses, value: depth }) = runs.next()
        && addresses.start < spans.range.end
    {
        if let Some(rule) = whole {
            spans.add(addresses, rule);
            continue;
        }
        let link = (depth != 0).then_some(0);
        let frame = Frame { is_from_fp: false, size: depth.into(), fp: link.map(|_| -8), link };
        if words(function.code_from(addresses.start)).next() == Some(SAVE_FP) {
            spans.add(addresses.start..addresses.start + 4, Frame { fp: None, ..frame }.rule());
        }
        if let Some(&Switch { from, until, rule }) = switch.as_ref().filter(|it| it.from < addresses.end) {
            // An epilogue works only if the stack pointer is back in its place.
            let is_epilogue = runs.peek().is_some_and(|next| next.value < depth);
            let to = addresses.end - if is_epilogue { 4 } else { 0 };
            if depth != 0 || rule != Rule::FRAME_RECORD {
                spans.add(addresses.start..from, frame.rule());
                spans.add(addresses.start..to.min(until), rule);
                spans.add(addresses.start..to, Rule::UNSUPPORTED);
            }
        }
        spans.add(addresses, frame.rule());
    }
}

fn whole_function_rule(function: &Function) -> Option<Rule> {
    match function.name()? {
        // The runtime fakes a call to these, and moves the stack pointer as it does so.
        b"runtime.asyncPreempt" | b"runtime.sigpanic" | b"runtime.debugCallV2" => Some(Rule::UNSUPPORTED),
        _ => function.is_outermost().then_some(Rule::ENTRY),
    }
}

/// From the first write to the stack pointer that the depths do not show.
struct Switch {
    from: u64,
    /// `rule` holds up to here, and then none does.
    until: u64,
    rule: Rule,
}

fn find_switch(function: &Function) -> Option<Switch> {
    /// A longer function is taken to lose its frame pointer.
    const MAX_INSTRUCTIONS: usize = 1 << 14;
    let lost = |from| Switch { from, until: from, rule: Rule::UNSUPPORTED };
    let (mut switch, mut has_record, mut fp_lost_at, mut count) = (None, false, None, 0);
    for Run { addresses, value: depth } in function.stack_depths() {
        let code = addresses.clone().step_by(4).zip(words(function.code_from(addresses.start)).map(decode));
        for (address, instruction) in code {
            count += 1;
            let mut writes_fp = false;
            match instruction {
                _ if count > MAX_INSTRUCTIONS => return Some(lost(switch.unwrap_or(address))),
                Instruction::Add { to: SP, .. } | Instruction::Write(SP) if address + 4 < addresses.end => {
                    switch.get_or_insert(address + 4);
                }
                Instruction::Add { to: FP, from: SP, amount: -8 } if switch.is_none() => {
                    has_record = depth > 0
                }
                Instruction::Memory(Access { base: SP, offset: -8, .. }) => {}
                Instruction::Memory(access) => {
                    writes_fp = access.is_load && access.registers.contains(&Some(FP))
                }
                Instruction::Add { to, .. } | Instruction::Write(to) | Instruction::Constant { to, .. } => {
                    writes_fp = to == FP
                }
                // A loop takes the loss back to earlier code.
                Instruction::Jump(..0) | Instruction::Branch(..0) => has_record &= fp_lost_at.is_none(),
                _ => {}
            }
            fp_lost_at = fp_lost_at.or(writes_fp.then_some(address + 4));
        }
    }
    let from = switch?;
    Some(match has_record {
        _ if function.leaves_its_goroutine() => Switch { from, until: u64::MAX, rule: Rule::ENTRY },
        true => Switch { from, until: fp_lost_at.unwrap_or(u64::MAX), rule: Rule::FRAME_RECORD },
        false => lost(from),
    })
}
