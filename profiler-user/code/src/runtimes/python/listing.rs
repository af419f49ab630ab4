//! Listing the frames of a thread that is not running, from its process's memory. The BPF program takes the same steps.

use std::collections::BTreeSet;

use bytemuck::Zeroable;
use profiler_common::runtime::python::{Interpreter, Layout, PARTS, Reader, ThreadSearch, Walk, ids_of};
use profiler_common::runtime::{
    CodeId, Description, MAX_RUNTIME_FRAMES, Memory, RecentCodes, RuntimeFrame, Thread,
};

use super::ID;
use crate::runtimes::runtime::{Instance, settings_of};

/// Threads further down a process's list keep native stacks.
const MAX_THREAD_STATES: usize = 1 << 14;

/// The thread states of the process that was listed last, each after its id. Without them, listing all of a process's
/// threads would take quadratic time. Each is checked before it is used.
#[derive(Default)]
pub struct ThreadStates(BTreeSet<(u64, u64)>);

/// Whoever must know a function before its frames can be described.
pub trait Learner {
    fn knows(&self, code: CodeId) -> bool;

    /// `description` is what the BPF program would have sent.
    fn learn(&mut self, code: CodeId, description: &[u8]);
}

/// One process's interpreter.
pub struct Lister<'a> {
    memory: &'a dyn Memory,
    layout: &'a Layout,
    load_bias: u64,
    /// The address of `_PyRuntime`.
    runtime: u64,
}

impl<'a> Lister<'a> {
    pub fn new(instance: &Instance<'a>) -> Self {
        let Interpreter { runtime, layout, .. } = settings_of(instance.binary);
        let Instance { memory, load_bias, .. } = *instance;
        Self { memory, layout, load_bias, runtime: load_bias.wrapping_add(*runtime) }
    }

    /// The frames, and whether they are all. `None` if the thread has none, or if they cannot be read.
    pub fn list(
        &self,
        thread: &Thread,
        states: &mut ThreadStates,
        learner: &mut impl Learner,
    ) -> Option<(Vec<RuntimeFrame>, bool)> {
        let mut walk = self.begin(thread, states)?;
        let (mut frames, mut reader, mut recent) = (Vec::new(), Reader::zeroed(), RecentCodes::zeroed());
        while !walk.is_over() && frames.len() < MAX_RUNTIME_FRAMES {
            let step = walk.step(&self.memory, self.layout)?;
            let code = if step.code == 0 {
                CodeId::new(ID, 0)
            } else if let Some(code) = recent.get(step.code) {
                code
            } else {
                let code = self.identify(&mut reader, step.code, learner)?;
                recent.insert(step.code, code);
                code
            };
            frames.push(RuntimeFrame { code, position: step.position, anchor: step.anchor });
        }
        walk.is_consistent(self.layout).then_some((frames, walk.is_over()))
    }

    fn begin(&self, thread: &Thread, states: &mut ThreadStates) -> Option<Walk> {
        let mut walk = Walk::zeroed();
        let mut begins = |&(_, state): &(u64, u64)| walk.begin(&self.memory, self.layout, state, thread);
        let ids = ids_of(thread);
        if states.0.range((*ids.start(), 0)..=(*ids.end(), u64::MAX)).any(&mut begins) {
            return Some(walk);
        }
        let current = self.thread_states();
        let is_found = current.iter().any(begins);
        states.0 = current.into_iter().collect();
        is_found.then_some(walk)
    }

    fn thread_states(&self) -> Vec<(u64, u64)> {
        let (mut search, mut states) =
            (ThreadSearch::new(&self.memory, self.layout, self.runtime), Vec::new());
        for _ in 0..MAX_THREAD_STATES {
            if !search.advance(&self.memory, self.layout) {
                break;
            }
            if search.state != 0 {
                states.push((self.memory.word(search.state, self.layout.offsets.thread_id), search.state));
            }
        }
        states
    }

    fn identify(&self, reader: &mut Reader, address: u64, learner: &mut impl Learner) -> Option<CodeId> {
        let code = reader.identify(&self.memory, self.layout, self.runtime, address)?;
        if learner.knows(code) {
            return Some(code);
        }
        if !reader.is_code(&self.memory, self.layout) {
            return None;
        }
        let mut description = Description::zeroed();
        for part in PARTS {
            reader.describe_part(&self.memory, self.layout, self.load_bias, part, &mut description.facts);
        }
        learner.learn(code, description.complete(&self.memory));
        Some(code)
    }
}

#[cfg(test)]
mod tests;
