//! Gives each step a frame: backward from the exits, then forward from the functions' starts.
//!
//! Jumps are certain, and a tail call is just a jump with an empty frame. That a call returns is only a
//! guess, as is what an unreferenced step is. Each guess is spread over the certain edges and withdrawn
//! if it meets a frame that disagrees. When certainties disagree, the steps get no frame.

use super::decode::{Effect, Flow, Mark};
use super::frame::Frame;
use super::graph::Graph;

/// Withdrawn guesses may visit each step this many times on average before the search gives up.
const VISITS_PER_STEP: usize = 16;

#[derive(Clone, Copy, PartialEq)]
pub enum Knowledge {
    Open,
    Known(Frame),
    Contradictory,
}

impl Knowledge {
    pub fn frame(self) -> Option<Frame> {
        match self {
            Self::Known(frame) => Some(frame),
            _ => None,
        }
    }

    fn refutes(&self, frame: &Frame) -> bool {
        match self {
            Self::Open => false,
            Self::Known(known) => !known.agrees_with(frame),
            Self::Contradictory => true,
        }
    }
}

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Claim {
    Certain,
    Likely,
    /// Also withdrawn if it misaligns a call. The stack is 8 bytes off alignment at a function's start and
    /// aligned in its body, so this tells the two apart. Nor may it use the caller's `rbp`.
    Doubtful,
    /// Doubtful, and withdrawn unless it reaches a call or works on the stack.
    Unfounded,
}

pub struct Solver<'a> {
    pub graph: &'a Graph,
    /// What the code after each step needs, and what the code before it leaves.
    needed: Vec<Knowledge>,
    pub left: Vec<Knowledge>,
    /// The steps that the current claim has reached.
    reached: Vec<usize>,
    /// Steps beside a call, across which a frame has yet to be carried.
    crossings: Vec<usize>,
    visits_left: usize,
}

impl<'a> Solver<'a> {
    /// Finds all the frames that follow from the exits and from the functions' starts.
    pub fn spread(graph: &'a Graph) -> Self {
        let count = graph.steps.len();
        let mut solver = Self {
            graph,
            needed: vec![Knowledge::Open; count],
            left: vec![Knowledge::Open; count],
            reached: Vec::new(),
            crossings: Vec::new(),
            visits_left: count * VISITS_PER_STEP,
        };
        solver.spread_exits();
        solver.spread_starts();
        solver.spread_needs();
        solver
    }

    pub fn into_frames(self) -> Vec<Option<Frame>> {
        if self.visits_left == 0 {
            return vec![None; self.left.len()];
        }
        self.left.into_iter().map(Knowledge::frame).collect()
    }

    fn spread_exits(&mut self) {
        let steps = &self.graph.steps;
        for (at, step) in steps.iter().enumerate() {
            if step.flow == Flow::Exit {
                // The head of a PLT passes the resolver two words.
                let is_lazy_binding = at > 0 && steps[at - 1].mark == Mark::PushGlobal;
                self.backward(at, Frame::with_words(if is_lazy_binding { 2 } else { 0 }), Claim::Certain);
            }
        }
        self.cross_calls_backward();
    }

    fn spread_starts(&mut self) {
        for at in 0..self.left.len() {
            let needs_nothing = || self.needed[at].frame().is_some_and(|frame| frame.is_empty());
            if self.graph.is_called(at) || !self.graph.is_run_into(at) && needs_nothing() {
                self.forward(at, Frame::EMPTY, Claim::Certain);
            }
        }
        self.cross_calls_forward();
    }

    /// Reaches the code that only leads to known code: cases of jump tables, tail callers, and functions
    /// that start before the window.
    fn spread_needs(&mut self) {
        for at in 0..self.left.len() {
            if self.left[at] != Knowledge::Open {
                self.needed[at] = self.left[at];
            }
        }
        for at in 0..self.left.len() {
            if !self.graph.is_head(at) && self.left[at].frame().is_some() {
                self.spread_to_sources(at);
            }
        }
        self.cross_calls_backward();
        for at in 0..self.left.len() {
            if let (Knowledge::Open, Knowledge::Known(frame)) = (self.left[at], self.needed[at]) {
                self.forward(at, if frame.is_empty() { Frame::EMPTY } else { frame }, Claim::Certain);
            }
        }
        self.cross_calls_forward();
    }

    fn spread_to_sources(&mut self, at: usize) {
        let graph = self.graph;
        for source in graph.jumps_to(at).chain(graph.is_run_into(at).then(|| at - 1)) {
            if self.needed[source] == Knowledge::Open
                && let Some(frame) =
                    self.left[at].frame().and_then(|frame| frame.before(&graph.steps[source]))
            {
                self.backward(source, frame, Claim::Likely);
            }
        }
    }

    fn cross_calls_backward(&mut self) {
        while let Some(at) = self.crossings.pop() {
            let Some(frame) = self.needed[at].frame() else { continue };
            // An empty frame after a call is most often the next function's.
            let may_return = self.graph.steps[at - 1].flow == Flow::Trap || !frame.is_empty();
            if may_return && self.graph.is_head(at) && self.needed[at - 1] == Knowledge::Open {
                self.backward(at - 1, frame, Claim::Likely);
            }
        }
    }

    pub fn cross_calls_forward(&mut self) {
        while let Some(at) = self.crossings.pop() {
            if let (Knowledge::Known(frame), Knowledge::Open) = (self.left[at - 1], self.left[at]) {
                let is_trap = self.graph.steps[at - 1].flow == Flow::Trap;
                let is_checkable = self.needed[at] == Knowledge::Open && (is_trap || frame.is_aligned());
                self.forward(at, frame, if is_checkable { Claim::Doubtful } else { Claim::Likely });
            }
        }
    }

    fn backward(&mut self, from: usize, frame: Frame, claim: Claim) {
        let graph = self.graph;
        let crossings = self.crossings.len();
        self.reached.clear();
        let mut holds = offer(&mut self.needed, &mut self.reached, from, frame);
        let mut next = 0;
        while let Some(&at) = self.reached.get(next) {
            next += 1;
            let Some(frame) = self.needed[at].frame() else { continue };
            if graph.is_returned_to(at) {
                self.crossings.push(at);
            }
            for source in graph.jumps_to(at).chain(graph.is_run_into(at).then(|| at - 1)) {
                if let Some(frame) = frame.before(&graph.steps[source]) {
                    holds &= offer(&mut self.needed, &mut self.reached, source, frame);
                }
            }
        }
        if let Some(verdict) = self.judge(holds, claim, crossings) {
            self.reached.iter().for_each(|&at| self.needed[at] = verdict);
        }
    }

    pub fn forward(&mut self, from: usize, frame: Frame, claim: Claim) {
        let graph = self.graph;
        let crossings = self.crossings.len();
        self.reached.clear();
        let mut holds = offer(&mut self.left, &mut self.reached, from, frame);
        let mut is_founded = claim != Claim::Unfounded;
        let mut next = 0;
        while let Some(&at) = self.reached.get(next) {
            next += 1;
            let (step, Some(frame)) = (&graph.steps[at], self.left[at].frame()) else { continue };
            holds &= !self.needed[at].refutes(&frame);
            holds &= claim < Claim::Doubtful || step.flow != Flow::Call || frame.is_aligned();
            holds &= claim < Claim::Doubtful || !(step.uses_fp && frame.holds_callers_fp());
            is_founded |= step.flow == Flow::Call
                || matches!(step.effect, Effect::Push(_) | Effect::Pop(_) | Effect::Grow(1..));
            let Some(frame) = frame.after(step) else {
                holds &= claim == Claim::Certain || step.effect == Effect::OverwriteSp;
                continue;
            };
            if graph.is_returned_to(at + 1) {
                self.crossings.push(at + 1);
            } else if at + 1 < graph.steps.len() && graph.is_run_into(at + 1) {
                holds &= offer(&mut self.left, &mut self.reached, at + 1, frame);
            }
            if let (Flow::Branch | Flow::Jump, Some(target)) = (step.flow, graph.target(at)) {
                holds &= offer(&mut self.left, &mut self.reached, target, frame);
            }
        }
        if let Some(verdict) = self.judge(holds && is_founded, claim, crossings) {
            self.reached.iter().for_each(|&at| self.left[at] = verdict);
        }
    }

    /// What becomes of the steps that a claim reached, unless it stands.
    fn judge(&mut self, holds: bool, claim: Claim, crossings: usize) -> Option<Knowledge> {
        self.visits_left = self.visits_left.saturating_sub(self.reached.len());
        if holds {
            return None;
        }
        self.crossings.truncate(crossings);
        // Steps that stay closed cannot be visited again.
        let is_final = claim == Claim::Certain || self.visits_left == 0;
        Some(if is_final { Knowledge::Contradictory } else { Knowledge::Open })
    }
}

/// Gives an open step the frame. False if the step has one that disagrees.
fn offer(known: &mut [Knowledge], reached: &mut Vec<usize>, at: usize, frame: Frame) -> bool {
    if matches!(known[at], Knowledge::Open) {
        known[at] = Knowledge::Known(frame);
        reached.push(at);
        return true;
    }
    known[at].frame().is_none_or(|known| known.agrees_with(&frame))
}
