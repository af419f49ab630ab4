//! Indexes each slot once the writer has left it, on a thread of low priority.

use std::path::Path;
use std::thread::{self, JoinHandle};

use super::budget::QueryBudget;
use super::deadline::Deadline;
use super::source::Source;

#[derive(Default)]
pub(super) struct Indexer {
    /// That of the newest window.
    slot: Option<i64>,
    job: Option<(i64, JoinHandle<()>)>,
    deadline: Deadline,
}

impl Indexer {
    /// A slot that ends while the previous one is still in work is left to the store's readers.
    pub fn enter(&mut self, store: &Path, slot: i64, budget: &QueryBudget) {
        let Some(left) = self.slot.replace(slot).filter(|&left| left != slot && self.job.is_none()) else {
            return;
        };
        let (source, deadline, budget) = (Source::store(store, None), self.deadline.clone(), budget.clone());
        let thread = thread::Builder::new().name("index".into()).spawn(move || {
            lower_priority();
            let indexed = budget.turn(&deadline).and_then(|_turn| {
                source.index(left, &deadline, &budget)?;
                source.sum_hour_after(left, &budget);
                Ok(())
            });
            _ = indexed.inspect_err(|error| log::debug!("no index: {error:#}"));
        });
        self.job = thread.ok().map(|thread| (left, thread));
    }

    /// The slot that has just been done.
    pub fn take_finished(&mut self) -> Option<i64> {
        self.job.take_if(|(_, thread)| thread.is_finished()).map(|(slot, _)| slot)
    }
}

impl Drop for Indexer {
    fn drop(&mut self) {
        self.deadline.cancel();
        _ = self.job.take().map(|(_, thread)| thread.join());
    }
}

/// Lowers the calling thread's priority for good.
pub fn lower_priority() {
    _ = rustix::process::setpriority_process(Some(rustix::thread::gettid()), 10);
}
