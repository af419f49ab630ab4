//! The control flow between the steps of a window.

use std::iter::successors;

use super::decode::{Flow, Step};

#[derive(Clone, Copy, Default)]
struct Links {
    target: Option<u32>,
    /// The steps that jump to one step form a list.
    first_source: Option<u32>,
    next_source: Option<u32>,
    is_called: bool,
    is_returned_to: bool,
}

pub struct Graph {
    pub steps: Vec<Step>,
    links: Vec<Links>,
    /// The window begins in the middle of the code.
    pub is_cut: bool,
    /// Where the window begins.
    pub address: u64,
}

impl Graph {
    pub fn new(steps: Vec<Step>, address: u64, is_cut: bool) -> Self {
        let mut step_at = vec![0; steps.last().map_or(0, |last| last.end as usize)];
        for (at, step) in steps.iter().enumerate() {
            step_at[step.padding as usize..=step.start as usize].fill(at as u32 + 1);
        }
        let mut links = vec![Links::default(); steps.len()];
        for (at, step) in steps.iter().enumerate() {
            let found =
                step.target.and_then(|offset| step_at.get(usize::try_from(offset).ok()?)?.checked_sub(1));
            let Some(target) = found else { continue };
            links[at].target = found;
            if step.flow == Flow::Call {
                links[target as usize].is_called = true;
            } else {
                links[at].next_source = links[target as usize].first_source.replace(at as u32);
            }
        }
        let mut graph = Self { steps, links, is_cut, address };
        graph.link_returns();
        graph
    }

    /// A function that one call plainly does not return from returns to no call.
    fn link_returns(&mut self) {
        let may_return = |at: usize| {
            let is_in_doubt =
                matches!(self.steps[at - 1].flow, Flow::Call | Flow::Trap) && !self.is_run_into(at);
            let starts_function = self.is_called(at) || self.steps[at].is_padded() && self.is_head(at);
            is_in_doubt && !starts_function
        };
        let returns: Vec<bool> = (0..self.steps.len()).map(|at| at > 0 && may_return(at)).collect();
        let callee = |at: usize| self.steps[at].target.filter(|_| self.steps[at].flow == Flow::Call);
        let is_last = |at: usize| {
            !returns[at] && (self.is_called(at) || self.is_aligned(at)) || self.steps[at].flow == Flow::Stop
        };
        // The cold parts of many functions lie together, and each may be just a call of `abort`.
        let is_repeated = |at: usize| at > 1 && callee(at) == callee(at - 1) && callee(at) == callee(at - 2);
        let mut endless: Vec<i32> = (1..self.steps.len())
            .filter(|&at| is_last(at) || is_repeated(at))
            .filter_map(|at| callee(at - 1))
            .collect();
        endless.sort_unstable();
        for (at, links) in self.links.iter_mut().enumerate() {
            links.is_returned_to =
                returns[at] && callee(at - 1).is_none_or(|it| endless.binary_search(&it).is_err());
        }
    }

    /// Whether the step is placed as compilers place functions.
    pub fn is_aligned(&self, at: usize) -> bool {
        (self.address + u64::from(self.steps[at].start)).is_multiple_of(16)
    }

    pub fn is_called(&self, at: usize) -> bool {
        self.links[at].is_called
    }

    /// Where a call or a jump leads, if that is in the window.
    pub fn target(&self, at: usize) -> Option<usize> {
        self.links[at].target.map(|target| target as usize)
    }

    pub fn jumps_to(&self, at: usize) -> impl Iterator<Item = usize> {
        successors(self.links[at].first_source, |&source| self.links[source as usize].next_source)
            .map(|source| source as usize)
    }

    /// Whether the step before this one certainly runs on into it.
    pub fn is_run_into(&self, at: usize) -> bool {
        at > 0
            && (matches!(self.steps[at - 1].flow, Flow::Next | Flow::Branch)
                || self.steps[at - 1].surely_returns)
    }

    /// Whether the step before this one runs on into it unless it never returns.
    pub fn is_returned_to(&self, at: usize) -> bool {
        self.links.get(at).is_some_and(|links| links.is_returned_to)
    }

    /// Whether nothing is known to lead here: a function, a case of a jump table or a landing pad.
    pub fn is_head(&self, at: usize) -> bool {
        !self.is_run_into(at) && self.links[at].first_source.is_none()
    }

    /// Whether only what could be a tail call leads here.
    pub fn may_start_function(&self, at: usize) -> bool {
        (at > 0 || !self.is_cut)
            && !self.is_run_into(at)
            && self.jumps_to(at).all(|source| self.steps[source].flow == Flow::Jump)
    }
}
