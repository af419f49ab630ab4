//! Unwind rules for x86-64 code that has no call-frame information, read from its instructions.
//!
//! No rule is better than a wrong one: without a rule the walker checks the frame pointer and the code ahead, and
//! then reports the stack as truncated.

mod decode;
mod frame;
mod graph;
mod guess;
mod idioms;
mod path;
mod solve;
mod spare;

use std::ops::Range;

use profiler_common::unwind::{PAGE_BYTES, Register, Rule};

use self::decode::{Flow, Mark};
use self::frame::Frame;
use self::graph::Graph;
use self::path::Callees;
pub use self::path::{Lookahead, look_ahead};
use self::solve::Solver;
use crate::unwind::code::{Code, Span, Spans, overlap};

/// How far around the wanted code the starts and exits of its functions are looked for.
const MARGIN: u64 = 6 << 10;
/// For the pages of very long functions, such as an interpreter's loop.
const WIDE_MARGIN: u64 = 32 << 10;
/// A decoder that starts inside an instruction has almost surely found the boundaries after this.
const SETTLING_BYTES: u32 = 48;
const R11: Register = Register(11);

/// Sorted, disjoint spans within `wanted`, which is at most a page of `gap`, a stretch that no FDE covers.
pub fn rules(code: &Code, gap: Range<u64>, wanted: Range<u64>) -> Vec<Span> {
    let wanted = wanted.start..wanted.end.min(wanted.start.saturating_add(PAGE_BYTES));
    let read = |margin| {
        Window::read(code, &gap, wanted.start.saturating_sub(margin)..wanted.end.saturating_add(margin))
    };
    let Some(mut window) = read(MARGIN) else { return Vec::new() };
    let has_more = wanted.start.saturating_sub(gap.start).max(gap.end.saturating_sub(wanted.end)) > MARGIN;
    if has_more && window.is_patchy(&wanted) {
        window = read(WIDE_MARGIN).unwrap_or(window);
    }
    let steps = &window.graph.steps;
    let mut rules: Vec<_> = (steps.iter().zip(&window.frames))
        .map(|(step, frame)| {
            frame.as_ref()?.rule(if step.mark == Mark::Probing { R11 } else { Register::SP })
        })
        .collect();
    for (range, rule) in window.fixed {
        rules[range].fill(Some(rule));
    }

    let mut spans = Spans::within(wanted);
    let address = |offset: u32| window.graph.address + u64::from(offset);
    for (step, rule) in steps.iter().zip(rules) {
        let Some(rule) = rule else { continue };
        let mut start = address(step.padding);
        // A handler returns to the trampoline's first byte, and callers are looked up one byte back.
        if rule == Rule::SIGNAL {
            start = address(step.start.saturating_sub(1));
            spans.forget_from(start);
        }
        spans.add(start..address(step.end), rule);
    }
    spans.list
}

/// The likely start of the function that holds `address`, which is in `gap`.
pub fn function_start(code: &Code, gap: Range<u64>, address: u64) -> Option<u64> {
    // Most functions are short, so a longer look is taken only when a shorter one finds nothing.
    for reach in [512, 2 << 10, 8 << 10] {
        let around = address.saturating_sub(reach)..address.saturating_add(reach / 2);
        let window = Window::read(code, &gap, around)?;
        let offset = u32::try_from(address.checked_sub(window.graph.address)?).ok()?;
        window.graph.steps.last().filter(|last| offset < last.end)?;
        if let Some(start) = window.function_start(offset) {
            return Some(window.graph.address + u64::from(start));
        }
        if window.graph.address == gap.start {
            break;
        }
    }
    None
}

/// What is known of a bounded piece of code.
struct Window {
    graph: Graph,
    frames: Vec<Option<Frame>>,
    fixed: Vec<(Range<usize>, Rule)>,
}

impl Window {
    /// `None` if there is only padding.
    fn read(code: &Code, gap: &Range<u64>, around: Range<u64>) -> Option<Self> {
        let gap = overlap(gap, &code.addresses());
        let part = overlap(&around, &gap);
        let (address, is_cut) = (part.start, part.start != gap.start);
        let mut steps = decode::decode(code.part(&part));
        if is_cut {
            steps.drain(..steps.partition_point(|step| step.start < SETTLING_BYTES));
        }
        if steps.iter().all(|step| step.flow == Flow::Stop) {
            return None;
        }
        let entry = code.entry_point.checked_sub(address).and_then(|offset| offset.try_into().ok());
        let fixed = idioms::apply(&mut steps, entry);
        let mut callees = Callees::new(code);
        for step in steps.iter_mut().filter(|step| step.flow == Flow::Call) {
            let callee = step.target.map(|target| address.wrapping_add_signed(target.into()));
            step.surely_returns = callee.is_some_and(|callee| callees.surely_returns(callee));
        }
        let graph = Graph::new(steps, address, is_cut);
        let mut solver = Solver::spread(&graph);
        solver.guess_heads();
        Some(Self { frames: solver.into_frames(), graph, fixed })
    }

    /// Whether over 2% of the wanted instructions have no frame.
    fn is_patchy(&self, wanted: &Range<u64>) -> bool {
        let frames = (self.graph.steps.iter().zip(&self.frames)).filter(|(step, _)| {
            step.flow != Flow::Stop && wanted.contains(&(self.graph.address + u64::from(step.start)))
        });
        frames.clone().filter(|(_, frame)| frame.is_none()).count() * 50 > frames.count()
    }

    fn function_start(&self, offset: u32) -> Option<u32> {
        let graph = &self.graph;
        // A function may begin with a `nop`, which counts as the padding of its next instruction.
        let holder = graph.steps.partition_point(|step| step.padding <= offset).checked_sub(1)?;
        // Conditional branches stay within a function, so none passes over a start.
        let mut passing = vec![0; graph.steps.len() + 1];
        for (at, step) in graph.steps.iter().enumerate() {
            if let (Flow::Branch, Some(target)) = (step.flow, graph.target(at)) {
                passing[at.min(target) + 1] += 1;
                passing[at.max(target) + 1] -= 1;
            }
        }
        let mut branches_over: i32 = passing[..=holder + 1].iter().sum();
        for at in (0..=holder).rev() {
            branches_over -= passing[at + 1];
            let (step, frame) = (&graph.steps[at], self.frames[at]);
            if graph.is_called(at) || self.fixed.iter().any(|(steps, _)| steps.start == at) {
                return Some(step.start);
            }
            if branches_over > 0 || step.flow == Flow::Stop || !graph.may_start_function(at) {
                continue;
            }
            let is_aligned = graph.is_aligned(at);
            let is_resumed = graph.is_returned_to(at) && self.frames[at - 1] == frame;
            match frame {
                Some(frame) if frame.is_empty() && !is_resumed && (is_aligned || graph.is_head(at)) => {
                    return Some(step.start);
                }
                None if is_aligned && !is_resumed => return None,
                _ => {}
            }
        }
        None
    }
}

#[cfg(test)]
mod tests;
