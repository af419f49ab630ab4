//! Sequences that mean more than their instructions do one by one.

use std::ops::Range;

use profiler_common::unwind::Rule;

use super::decode::{Effect, Flow, Mark, Step};

const SYS_RT_SIGRETURN: u8 = 15;
const SYS_EXIT: u8 = 60;
/// No part of an idiom has more instructions.
const LONGEST: usize = 24;

/// Finds the steps that have no ordinary caller and cuts them out of the control flow, and folds each
/// stack probe into one adjustment. `entry` is the offset of the ELF entry point.
pub fn apply(steps: &mut [Step], entry: Option<u32>) -> Vec<(Range<usize>, Rule)> {
    let mut fixed = Vec::new();
    for at in 0..steps.len() {
        let rest = &steps[at..];
        let found = match rest[0].mark {
            _ if Some(rest[0].start) == entry => process_entry(rest).map(|count| (count, Rule::ENTRY)),
            Mark::ClearFp => clone_child(rest).map(|count| (count, Rule::ENTRY)),
            Mark::SetAx(SYS_RT_SIGRETURN) => {
                rest.get(1).filter(|next| next.mark == Mark::Syscall).map(|_| (2, Rule::SIGNAL))
            }
            Mark::ProbeLimit(bytes) => {
                fold_probe(&mut steps[at..], bytes);
                None
            }
            _ => None,
        };
        if let Some((count, rule)) = found {
            for step in &mut steps[at..at + count] {
                step.mark = Mark::None;
                step.flow = Flow::Stop;
                step.target = None;
            }
            fixed.push((at..at + count, rule));
        }
    }
    fixed
}

/// How many instructions come before the first that may go elsewhere.
fn straight_run(steps: &[Step]) -> usize {
    steps.iter().take(LONGEST).take_while(|step| step.flow == Flow::Next).count()
}

/// A library's entry point may be any function, so this asks for what only a process's start does:
/// with nothing saved, it clears the frame pointer or hands over the stack, and calls.
fn process_entry(steps: &[Step]) -> Option<usize> {
    let run = straight_run(steps);
    let is_telling = steps[..run]
        .iter()
        .take_while(|step| !matches!(step.effect, Effect::Push(_) | Effect::Grow(1..)))
        .any(|step| matches!(step.mark, Mark::ClearFp | Mark::SpToArgument));
    if !is_telling || steps.get(run)?.flow != Flow::Call {
        return None;
    }
    // The dynamic linker goes on to run initializers and to jump to the program.
    let rest = &steps[run + 1..];
    let more =
        rest.iter().take(LONGEST).take_while(|step| matches!(step.flow, Flow::Next | Flow::Call)).count();
    let goes_on = rest.get(more).is_some_and(|last| last.flow == Flow::ComputedJump)
        && !rest[0].is_padded()
        && !rest[..more].iter().any(|step| matches!(step.effect, Effect::Push(_) | Effect::Grow(1..)));
    Some(run + 1 + if goes_on { more + 1 } else { 0 })
}

/// Clears the frame pointer, calls the thread's function and exits with its result.
fn clone_child(steps: &[Step]) -> Option<usize> {
    let call = straight_run(steps);
    steps.get(call).filter(|step| step.flow == Flow::Call && step.target.is_none())?;
    let exit = call + 1 + straight_run(&steps[call + 1..]);
    (steps.get(exit)?.mark == Mark::Syscall && steps[exit - 1].mark == Mark::SetAx(SYS_EXIT))
        .then_some(exit + 1)
}

/// A loop lowers the stack pointer a page at a time until it reaches `r11`.
fn fold_probe(steps: &mut [Step], bytes: i32) {
    if let [limit, lower, touch, compare, repeat, ..] = steps
        && matches!(lower.effect, Effect::Grow(1..))
        && compare.mark == Mark::CompareSp
        && repeat.target == Some(lower.start as i32)
    {
        limit.effect = Effect::Grow(bytes);
        for step in [lower, touch, compare, repeat] {
            step.effect = Effect::None;
            step.mark = Mark::Probing;
        }
    }
}
