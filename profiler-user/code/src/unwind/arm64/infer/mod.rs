//! Unwind rules for arm64 code that has no call-frame information, such as the vDSO, the PLT and musl.
//!
//! Wherever control does not simply flow in, a frame is supposed and followed along every path. It is kept
//! only if nothing contradicts it: no rule is better than a wrong one.

mod frame;

use std::ops::Range;

use profiler_common::unwind::{PAGE_BYTES, Rule};

use self::frame::Frame;
use super::decode::{Instruction, LINK, SP, SYSTEM_CALL, decode, system_call_number, words};
use crate::unwind::code::{Code, Span, Spans, overlap};

/// How far around the wanted code the starts and exits of its functions are looked for.
const MARGIN: u64 = 16 << 10;
/// Of all suppositions together, for each instruction.
const MAX_VISITS: usize = 64;

/// Sorted, disjoint spans within `wanted`, which is at most a page of `gap`, a stretch that no FDE covers.
pub fn rules(code: &Code, gap: Range<u64>, wanted: Range<u64>) -> Vec<Span> {
    let wanted = wanted.start..wanted.end.min(wanted.start.saturating_add(PAGE_BYTES));
    let window = Window::solved(code, &gap, &wanted, MARGIN);
    let mut spans = Spans::within(wanted);
    for (at, known) in window.known.iter().enumerate() {
        let rule = known.and_then(|known| known.frame.map_or(Some(Rule::ENTRY), Frame::rule));
        rule.into_iter().for_each(|rule| spans.add(window.address(at)..window.address(at + 1), rule));
    }
    spans.list
}

/// The start of the function that holds `address`, which is in `gap`.
pub fn function_start(code: &Code, gap: Range<u64>, address: u64) -> Option<u64> {
    // Most functions are short, so a longer look is taken only when a shorter one finds nothing.
    [1 << 10, MARGIN].into_iter().find_map(|margin| {
        let window = Window::solved(code, &gap, &(address..address), margin);
        let known = (*window.known.get(address.checked_sub(window.start)? as usize / 4)?)?;
        Some(window.address(known.function))
    })
}

#[derive(Clone, Copy)]
struct Known {
    /// `None` where a thread begins.
    frame: Option<Frame>,
    function: usize,
    /// The number of the walk that found it.
    walk: usize,
}

struct Window {
    start: u64,
    /// The gap, in instructions from the start.
    gap: Range<i64>,
    instructions: Vec<Instruction>,
    known: Vec<Option<Known>>,
    is_called: Vec<bool>,
    walks: usize,
    visits_left: usize,
}

impl Window {
    fn solved(code: &Code, gap: &Range<u64>, around: &Range<u64>, margin: u64) -> Self {
        let gap = overlap(gap, &code.addresses());
        let part = overlap(&(around.start.saturating_sub(margin)..around.end.saturating_add(margin)), &gap);
        let start = part.start.checked_next_multiple_of(4).unwrap_or(part.end);
        let words: Vec<_> = words(code.part(&(start..part.end))).collect();
        let index = |address: u64| address.wrapping_sub(start) as i64 / 4;
        let mut window = Self {
            start,
            gap: index(gap.start)..index(gap.end),
            instructions: with_constants(words.iter().copied().map(decode)),
            known: vec![None; words.len()],
            is_called: vec![false; words.len()],
            walks: 0,
            visits_left: MAX_VISITS * words.len(),
        };
        for at in 0..words.len() {
            if let Instruction::Call(Some(distance)) = window.instructions[at]
                && let Some(target) = window.target(at, distance)
            {
                window.is_called[target] = true;
            }
        }
        let entry = window.target(0, index(code.entry_point)).filter(|_| code.entry_point != 0);
        entry.into_iter().for_each(|at| window.mark_thread_entry(at, at, &words));
        window.mark_new_threads(&words);
        window.solve();
        window
    }

    fn address(&self, at: usize) -> u64 {
        self.start + 4 * at as u64
    }

    fn target(&self, at: usize, distance: i64) -> Option<usize> {
        at.checked_add_signed(distance as isize).filter(|&target| target < self.known.len())
    }

    /// Up to where control leaves for good.
    fn mark_thread_entry(&mut self, from: usize, function: usize, words: &[u32]) {
        const LONGEST: usize = 24;
        for (at, &word) in words.iter().enumerate().skip(from).take(LONGEST) {
            if at > from && self.is_called[at] {
                break;
            }
            self.known[at] = Some(Known { frame: None, function, walk: 0 });
            if word == SYSTEM_CALL || !falls_through(self.instructions[at]) {
                break;
            }
        }
    }

    /// The child's side of `clone`: `mov x8, 220`, then `svc` and `cbz x0, child`.
    fn mark_new_threads(&mut self, words: &[u32]) {
        for (at, three) in words.array_windows().enumerate() {
            if let &[number, SYSTEM_CALL, test] = three
                && number == system_call_number(220)
                && test & 0xff00_001f == 0xb400_0000
                && let Instruction::Branch(distance) = decode(test)
                && let Some(child) = self.target(at + 2, distance)
            {
                self.mark_thread_entry(child, child, words);
            }
        }
    }

    fn solve(&mut self) {
        let fresh = |function| Known { frame: Some(Frame::EMPTY), function, walk: 0 };
        for at in 0..self.known.len() {
            if self.is_called[at] {
                self.follow(at, fresh(at), true);
            }
        }
        // A jump table's cases have the frame of the jump, and a landing pad has that of a call.
        let (mut outer, mut is_head) = (None, self.gap.start == 0);
        for at in 0..self.known.len() {
            if self.instructions[at] == Instruction::Filler {
                continue;
            }
            if is_head
                && self.known[at].is_none()
                && !self.follow(at, fresh(at), false)
                && let Some(outer) = outer
            {
                self.follow(at, outer, false);
            }
            is_head = !falls_through(self.instructions[at]) || self.is_call(at) || self.known[at].is_some();
            let leads_on = self.is_call(at) || matches!(self.instructions[at], Instruction::JumpThrough(_));
            let has_frame = |known: &Known| known.frame.is_some_and(|frame| frame != Frame::EMPTY);
            outer = self.known[at].filter(|known| leads_on && has_frame(known)).or(outer);
        }
    }

    fn is_call(&self, at: usize) -> bool {
        matches!(self.instructions[at], Instruction::Call(_))
    }

    /// Returns whether the supposition holds. What follows each call is one of its own, as it may never return.
    fn follow(&mut self, from: usize, supposed: Known, is_certain: bool) -> bool {
        let Some(mut calls) = self.try_paths(from, supposed, is_certain) else { return false };
        while let Some(call) = calls.pop() {
            let next = self.target(call, 1).filter(|&next| self.known[next].is_none()).zip(self.known[call]);
            calls.extend(
                next.and_then(|(next, known)| self.try_paths(next, known, true)).into_iter().flatten(),
            );
        }
        true
    }

    /// Follows every path as far as its first call, and returns those calls. Changes nothing if it fails.
    fn try_paths(&mut self, from: usize, supposed: Known, is_likely: bool) -> Option<Vec<usize>> {
        let mut visited = Vec::new();
        if self.walk(from, supposed, &mut visited).is_some_and(|is_confirmed| is_confirmed || is_likely) {
            return Some(visited.into_iter().filter(|&at| self.is_call(at)).collect());
        }
        visited.into_iter().for_each(|at| self.known[at] = None);
        None
    }

    /// `None` at a contradiction; else whether something was seen that no other frame would explain.
    fn walk(&mut self, from: usize, supposed: Known, visited: &mut Vec<usize>) -> Option<bool> {
        let first = supposed.frame?;
        self.walks += 1;
        let (mut pending, mut is_confirmed) = (vec![(from, first)], false);
        while let Some((at, frame)) = pending.pop() {
            if let Some(known) = self.known[at] {
                known.frame.is_none_or(|known| known.agrees_with(frame)).then_some(())?;
                is_confirmed |= known.walk != self.walks;
                continue;
            }
            self.visits_left = self.visits_left.checked_sub(1)?;
            let instruction = self.instructions[at];
            let next = frame.after(instruction)?;
            // A second prologue shows that control has run on into the next function.
            let saves_link = matches!(instruction, Instruction::Memory(it) if !it.is_load && it.registers.contains(&Some(LINK)));
            if self.is_called[at] && frame != Frame::EMPTY
                || saves_link && frame.saved_link.is_some() && first != Frame::EMPTY && next.sp > first.sp
            {
                return None;
            }
            self.known[at] = Some(Known { frame: Some(frame), walk: self.walks, ..supposed });
            visited.push(at);
            is_confirmed |= next.saved_link != frame.saved_link;
            match instruction {
                Instruction::Return => is_confirmed = true,
                Instruction::JumpThrough(register) => {
                    is_confirmed |= frame == Frame::EMPTY && matches!(register, 16 | 17)
                }
                Instruction::Jump(distance) | Instruction::Branch(distance) => {
                    if let Some(target) = self.target(at, distance) {
                        pending.push((target, next));
                    } else if frame == Frame::EMPTY {
                        is_confirmed |= !self.gap.contains(&(at as i64 + distance));
                    } else if instruction == Instruction::Jump(distance) && frame == first {
                        // It may be a tail call, by the function after a call that never returns.
                        return None;
                    }
                }
                _ => {}
            }
            if falls_through(instruction) && !self.is_call(at) {
                pending.extend(self.target(at, 1).map(|at| (at, next)));
            }
        }
        Some(is_confirmed)
    }
}

fn falls_through(instruction: Instruction) -> bool {
    !matches!(
        instruction,
        Instruction::Trap | Instruction::Return | Instruction::Jump(_) | Instruction::JumpThrough(_)
    )
}

/// A large frame's size is first put in a scratch register.
fn with_constants(instructions: impl Iterator<Item = Instruction>) -> Vec<Instruction> {
    let mut last: Option<(u8, i64)> = None;
    let resolve = |instruction| {
        let value_of = |register| last.filter(|&(holder, _)| holder == register).map(|(_, value)| value);
        match instruction {
            Instruction::Constant { to: to @ (12 | 13 | 16 | 17), bits, shift, keeps_rest }
                if shift <= 16 =>
            {
                let rest = if keeps_rest { value_of(to) } else { Some(0) };
                last = rest.map(|rest| (to, rest & !(0xffff << shift) | i64::from(bits) << shift));
            }
            Instruction::AddRegisterToSp { register, sign } => {
                let Some(value) = value_of(register) else { return instruction };
                return Instruction::Add { to: SP, from: SP, amount: sign * value };
            }
            Instruction::Add { to, .. } | Instruction::Write(to) | Instruction::Constant { to, .. } => {
                last = last.filter(|&(holder, _)| holder != to);
            }
            Instruction::Memory(access) if !access.is_load || access.base == SP => {}
            Instruction::Other | Instruction::Filler => {}
            _ => last = None,
        }
        instruction
    };
    instructions.map(resolve).collect()
}
