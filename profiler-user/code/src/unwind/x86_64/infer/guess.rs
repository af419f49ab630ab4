//! Frames for code that neither returns nor is called from nearby: a function or a case of a jump table.

use super::decode::{Effect, Flow, Kept};
use super::frame::Frame;
use super::solve::{Claim, Knowledge, Solver};

/// The last jump through a table in the function that a scan has come to.
#[derive(Clone, Copy)]
enum Table {
    Absent,
    Unknown,
    Entered(Frame),
}

impl Solver<'_> {
    pub(super) fn guess_heads(&mut self) {
        let graph = self.graph;
        let mut table = if graph.is_cut { Table::Unknown } else { Table::Absent };
        for (at, step) in graph.steps.iter().enumerate() {
            if step.flow == Flow::Stop {
                // More than one trap is the filling between functions.
                if at > 0 && graph.steps[at - 1].flow == Flow::Stop {
                    table = Table::Absent;
                }
                continue;
            }
            let may_start_function = graph.may_start_function(at);
            if may_start_function && self.left[at] == Knowledge::Open {
                self.guess_head(at, table);
            }
            let frame = self.left[at].frame();
            if may_start_function && frame.is_some_and(|frame| frame.is_empty()) {
                table = Table::Absent;
            }
            if step.flow == Flow::ComputedJump && frame.is_none_or(|frame| !frame.is_empty()) {
                table = frame.map_or(Table::Unknown, Table::Entered);
            }
        }
    }

    fn guess_head(&mut self, at: usize, table: Table) {
        let graph = self.graph;
        let is_aligned = graph.is_aligned(at);
        let is_padded = graph.steps[at].is_padded() || at > 0 && graph.steps[at - 1].flow == Flow::Stop;
        // Blocks moved out of line follow one another closely, and under a frame pointer they may push
        // and call just as a function would.
        let follows_frameless = at == 0 || self.left[at - 1].frame().is_some_and(|frame| !frame.has_record());
        let is_apart =
            is_aligned && is_padded || follows_frameless || graph.steps[at].effect == Effect::Push(Kept::Fp);
        let function = |claim| is_apart.then_some((Frame::EMPTY, claim));
        let case = |frame| {
            let claim = if is_aligned { Claim::Unfounded } else { Claim::Doubtful };
            (graph.is_head(at) && !graph.is_returned_to(at)).then_some((frame, claim))
        };
        let guesses = match table {
            Table::Absent if is_aligned && is_padded && graph.is_head(at) => {
                [function(Claim::Doubtful), None]
            }
            Table::Absent => [function(Claim::Unfounded), None],
            Table::Unknown => [function(Claim::Unfounded).filter(|_| is_aligned), None],
            Table::Entered(frame) if is_aligned => [function(Claim::Unfounded), case(frame)],
            Table::Entered(frame) => [case(frame), function(Claim::Unfounded)],
        };
        for (frame, claim) in guesses.into_iter().flatten() {
            if self.left[at] == Knowledge::Open {
                self.forward(at, frame, claim);
            }
        }
        self.cross_calls_forward();
    }
}
