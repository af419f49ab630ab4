//! Following the code from one address on. Unlike a window, this reads only what can run, so it suits generated code,
//! which has data between its functions.

use std::collections::VecDeque;

use foldhash::{HashMap, HashSet};
use profiler_common::unwind::{Register, Rule};

use super::decode::{Effect, Flow, Mark, Step, decode_one};
use super::frame::Frame;
use crate::unwind::code::{Code, CodeReader};

/// What the instructions ahead say about a frame.
#[derive(Debug, Default, PartialEq, Eq)]
pub struct Lookahead {
    /// From the path to a return that has the fewest calls, since a call may never return.
    pub rule: Option<Rule>,
    /// The code reads memory through `rbp` before it sets it. No function does that with its caller's value.
    pub uses_fp: bool,
}

struct Visit {
    step: Step,
    /// The index of the visit that led here.
    from: Option<usize>,
    has_set_fp: bool,
}

pub fn look_ahead(code: &mut CodeReader, start: u64) -> Lookahead {
    const MAX_VISITS: usize = 4096;
    let mut found = Lookahead::default();
    let (mut visits, mut seen) = (Vec::<Visit>::new(), HashSet::default());
    // The code after calls waits in the second queue.
    let (mut pending, mut after_calls) = (VecDeque::from([(start, None)]), VecDeque::new());
    while found.rule.is_none()
        && visits.len() < MAX_VISITS
        && let Some((address, from)) = pending.pop_front().or_else(|| after_calls.pop_front())
    {
        if !seen.insert(address) {
            continue;
        }
        let step = decode_one(code.bytes_from(address));
        let had_set_fp = from.is_some_and(|from: usize| visits[from].has_set_fp);
        found.uses_fp |= step.uses_fp && !had_set_fp;
        let here = Some(visits.len());
        visits.push(Visit { step, from, has_set_fp: had_set_fp || step.writes(Register::FP) });
        let next = (address.wrapping_add(step.end.into()), here);
        let target = step.target.map(|distance| (address.wrapping_add_signed(distance.into()), here));
        match step.flow {
            // Straight code is read to its end at once, which keeps the reads of memory together.
            Flow::Next => pending.push_front(next),
            Flow::Branch => pending.extend([next].into_iter().chain(target)),
            Flow::Jump => pending.extend(target),
            Flow::Call | Flow::Trap => after_calls.push_back(next),
            Flow::Exit => found.rule = rule_at_start(&visits),
            Flow::ComputedJump | Flow::Stop => {}
        }
    }
    found
}

/// Undoes the path that led to the last visit, which leaves its function.
fn rule_at_start(visits: &[Visit]) -> Option<Rule> {
    let mut frame = Frame::EMPTY;
    for visit in std::iter::successors(visits.last(), |visit| visit.from.map(|from| &visits[from])) {
        // Most likely the call never returns, and another function follows it.
        if visit.step.flow == Flow::Call && frame.is_empty() {
            return None;
        }
        frame = frame.undone(&visit.step)?;
    }
    frame.rule(Register::SP)
}

/// Finds out which functions surely return, so that the code after a call to one is part of its caller.
pub struct Callees<'a> {
    code: &'a Code<'a>,
    verdicts: HashMap<u64, bool>,
    steps_left: usize,
}

impl<'a> Callees<'a> {
    pub fn new(code: &'a Code<'a>) -> Self {
        const MAX_STEPS: usize = 1 << 15;
        Self { code, verdicts: HashMap::default(), steps_left: MAX_STEPS }
    }

    pub fn surely_returns(&mut self, function: u64) -> bool {
        const MAX_DEPTH: u32 = 2;
        self.returns_within(function, MAX_DEPTH)
    }

    fn returns_within(&mut self, function: u64, depth: u32) -> bool {
        if let Some(&verdict) = self.verdicts.get(&function) {
            return verdict;
        }
        let verdict = self.has_only_returns(function, depth);
        self.verdicts.insert(function, verdict);
        verdict
    }

    /// Whether the function has a way out, and each of them is a plain return.
    fn has_only_returns(&mut self, function: u64, depth: u32) -> bool {
        let (mut pending, mut seen, mut has_return) = (vec![function], HashSet::default(), false);
        while let Some(address) = pending.pop() {
            if !seen.insert(address) {
                continue;
            }
            let Some(steps_left) = self.steps_left.checked_sub(1) else { return false };
            self.steps_left = steps_left;
            let step = decode_one(self.code.part(&(address..self.code.addresses().end)));
            let next = address.wrapping_add(step.end.into());
            let target = step.target.map(|distance| address.wrapping_add_signed(distance.into()));
            match (step.flow, target) {
                // It may return to another stack, as `longjmp` does.
                _ if step.effect == Effect::OverwriteSp => return false,
                (Flow::Next, _) => pending.push(next),
                (Flow::Branch, Some(target)) => pending.extend([target, next]),
                (Flow::Jump, Some(target)) => pending.push(target),
                (Flow::Call, Some(target)) if depth > 0 && self.returns_within(target, depth - 1) => {
                    pending.push(next)
                }
                (Flow::Exit, _) if step.mark == Mark::Return => has_return = true,
                _ => return false,
            }
        }
        has_return
    }
}
