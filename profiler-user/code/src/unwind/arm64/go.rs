//! Unwind rules for one Go function. A frame has the return address at its low end, and x29 in the word below.

use profiler_common::unwind::arm64::Frame;
use profiler_common::unwind::{Rule, go};

use super::decode::{Access, FP, Instruction, LINK, SP, decode, words};
use crate::binary::go::{Function, Run};
use crate::unwind::code::Spans;

/// `stur x29, [sp, -8]`
const SAVE_FP: u32 = 0xf81f_83fd;

pub fn add_function(function: &Function, spans: &mut Spans) {
    if function.is_outermost() {
        return spans.extend(function.stack_depths().map(|run| (run.addresses, Rule::ENTRY)));
    }
    if is_injected(function) {
        let rule = |depth: i32| go::Switch::Injected { depth: depth as u64 }.rule();
        return spans.extend(function.stack_depths().map(|run| (run.addresses, rule(run.value))));
    }
    let switch = function.writes_sp().then(|| find_switch(function)).flatten();
    let record = Record::of(function);
    let mut runs = function.stack_depths().peekable();
    while let Some(Run { addresses, value: depth }) = runs.next()
        && addresses.start < spans.range.end
    {
        let frame = record.frame_at(depth);
        spans.add(
            addresses.start..record.saved_from.min(addresses.end),
            Frame { fp: None, link: None, ..frame }.rule(),
        );
        if words(function.code_from(addresses.start)).next() == Some(SAVE_FP) {
            spans.add(addresses.start..addresses.start + 4, Frame { fp: None, ..frame }.rule());
        }
        if let Some(&Switch { from, until, rule }) = switch.as_ref().filter(|it| it.from < addresses.end) {
            // An epilogue works only if the stack pointer is back in its place.
            let is_epilogue = runs.peek().is_some_and(|next| next.value < depth);
            let to = addresses.end - if is_epilogue { 4 } else { 0 };
            if depth != 0 || Frame::of(rule).is_none() {
                spans.add(addresses.start..from, frame.rule());
                spans.add(addresses.start..to.min(until), rule);
                spans.add(addresses.start..to, Rule::UNSUPPORTED);
            }
        }
        spans.add(addresses, frame.rule());
    }
}

/// Whether the runtime fakes calls to it from a signal handler.
fn is_injected(function: &Function) -> bool {
    matches!(function.name(), Some(b"runtime.asyncPreempt" | b"runtime.sigpanic" | b"runtime.debugCallV2"))
}

/// Where a function saves x29 and x30.
struct Record {
    /// The stack's depth when it does so. Assembly may lower the stack pointer further.
    depth: i32,
    /// From the stack pointer at that time to x30, which has x29 below it.
    link: i64,
    /// Before this address, both are in their registers even though the frame is there.
    saved_from: u64,
}

impl Record {
    fn of(function: &Function) -> Self {
        /// `crosscall2` first saves the registers that C expects to keep.
        const MAX_INSTRUCTIONS: usize = 32;
        let Some(Run { addresses, value: depth }) = function.stack_depths().find(|run| run.value > 0) else {
            return Self { depth: 0, link: 0, saved_from: 0 };
        };
        let code = addresses.clone().step_by(4).zip(words(function.code_from(addresses.start)));
        // Assembly that C calls may save them as C does.
        for (address, word) in code.take(if function.is_assembly() { MAX_INSTRUCTIONS } else { 0 }) {
            if let Instruction::Memory(Access { is_load: false, registers, base: SP, offset, .. }) =
                decode(word)
                && registers == [Some(FP), Some(LINK)]
            {
                return Self { depth, link: offset + 8, saved_from: address + 4 };
            }
        }
        Self { depth, link: 0, saved_from: 0 }
    }

    fn frame_at(&self, depth: i32) -> Frame {
        let link = (depth != 0).then(|| self.link + i64::from(depth.saturating_sub(self.depth).max(0)));
        Frame { is_from_fp: false, size: depth.into(), fp: link.map(|link| link - 8), link }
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
    // The depth at which the frame pointer was set, while that can be relied on.
    let mut fp_depth = None;
    let (mut switch, mut fp_lost_at, mut count) = (None, None, 0);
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
                    fp_depth = (depth > 0).then_some(depth)
                }
                Instruction::Memory(Access { base: SP, offset: -8, .. }) => {}
                Instruction::Memory(access) => {
                    writes_fp = access.is_load && access.registers.contains(&Some(FP))
                }
                Instruction::Add { to, .. } | Instruction::Write(to) | Instruction::Constant { to, .. } => {
                    writes_fp = to == FP
                }
                // A loop takes the loss back to earlier code.
                Instruction::Jump(..0) | Instruction::Branch(..0) if fp_lost_at.is_some() => fp_depth = None,
                _ => {}
            }
            fp_lost_at = fp_lost_at.or(writes_fp.then_some(address + 4));
        }
    }
    let from = switch?;
    Some(match fp_depth {
        _ if function.leaves_its_goroutine() => Switch { from, until: u64::MAX, rule: Rule::ENTRY },
        Some(depth) => {
            let frame = Frame { is_from_fp: true, size: i64::from(depth) + 8, fp: Some(0), link: Some(8) };
            Switch { from, until: fp_lost_at.unwrap_or(u64::MAX), rule: frame.rule() }
        }
        None => lost(from),
    })
}
