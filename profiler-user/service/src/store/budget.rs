//! The memory that queries and indexing share. Work reserves what it is about to use, and fails if it cannot.

use std::io::{self, ErrorKind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use profiler_support::memory::{keep_freed_memory, release_freed_memory, return_freed_memory_early};
use profiler_support::sync::lock;

use super::deadline::Deadline;

/// With less than this, only one piece of work runs at a time, and has all of it.
const ENOUGH_FOR_TWO: usize = 256 << 20;
const MAX_KEPT_WINDOW_BYTES: usize = 16 << 20;
/// Between two looks at whether a waiting query is still wanted.
const WAIT: Duration = Duration::from_millis(100);

/// The default has no limit.
#[derive(Clone, Default)]
pub struct QueryBudget(Arc<Pool>);

#[derive(Default)]
struct Pool {
    limit: Option<usize>,
    reserved: AtomicUsize,
    turns_taken: Mutex<usize>,
    turn_ended: Condvar,
}

/// It goes back to the budget when it is dropped.
pub struct Reservation {
    budget: QueryBudget,
    bytes: usize,
}

/// The right to run a query or to build an index.
pub struct Turn(QueryBudget);

impl QueryBudget {
    pub fn new(limit: Option<u64>) -> Self {
        Self(Arc::new(Pool { limit: limit.map(|bytes| bytes as usize), ..Pool::default() }))
    }

    /// A quarter of the limit, since a recording needs the rest itself. It also tunes the allocator.
    pub fn in_recording(memory_limit: Option<u64>) -> Self {
        let budget = Self::new(memory_limit.map(|limit| limit / 4));
        if budget.is_tight() {
            return_freed_memory_early();
        }
        budget
    }

    /// For a process that only answers queries. It also tunes the allocator.
    pub fn in_reader(memory_limit: Option<u64>) -> Self {
        /// For the program, its threads and its connections.
        const OWN_BYTES: u64 = 16 << 20;
        // Reservations are estimates, and the allocator has waste of its own.
        let share = |limit: u64| limit.saturating_sub(OWN_BYTES).max(limit / 2) / 3 * 2;
        let budget = Self::new(memory_limit.map(share));
        if budget.is_tight() {
            return_freed_memory_early();
        } else {
            // A query frees its buffers after each index. Handing them to the kernel would cost a quarter of its time.
            keep_freed_memory();
        }
        budget
    }

    pub fn is_limited(&self) -> bool {
        self.0.limit.is_some()
    }

    /// Whether memory counts for more than speed.
    pub fn is_tight(&self) -> bool {
        self.0.limit.is_some_and(|limit| limit < ENOUGH_FOR_TWO)
    }

    fn turns(&self) -> usize {
        if self.is_tight() { 1 } else { 2 }
    }

    /// What one piece of work may use, divided by `divisor`, but no more than `most`.
    pub(super) fn part(&self, divisor: usize, most: usize) -> usize {
        self.0.limit.map_or(most, |limit| (limit / self.turns() / divisor).clamp(1, most))
    }

    /// The bytes of encoded windows that a recording may keep in memory, beside this budget.
    pub(super) fn for_kept_windows(&self) -> usize {
        self.part(6, MAX_KEPT_WINDOW_BYTES)
    }

    pub fn reserve_nothing(&self) -> Reservation {
        Reservation { budget: self.clone(), bytes: 0 }
    }

    pub fn reserve(&self, bytes: usize) -> io::Result<Reservation> {
        let mut reservation = self.reserve_nothing();
        reservation.resize(bytes).map(|()| reservation)
    }

    /// Waits, so that work does not fail for want of the memory that other work has.
    pub fn turn(&self, deadline: &Deadline) -> Result<Turn> {
        let mut taken = lock(&self.0.turns_taken);
        while self.is_limited() && *taken >= self.turns() {
            deadline.check()?;
            taken = self.0.turn_ended.wait_timeout(taken, WAIT).unwrap_or_else(PoisonError::into_inner).0;
        }
        *taken += 1;
        Ok(Turn(self.clone()))
    }

    /// For work that mostly waits, and so needs a turn only when a query has the memory that it wants.
    pub fn turn_if_short_of(&self, bytes: usize, deadline: &Deadline) -> Result<Option<Turn>> {
        self.reserve(bytes).is_err().then(|| self.turn(deadline)).transpose()
    }

    pub(super) fn exceeded(&self) -> io::Error {
        let mebibytes = self.part(1, usize::MAX).div_ceil(1 << 20);
        let message = format!(
            "that does not fit in the {mebibytes} MiB that the memory limit leaves for queries; \
             ask for less time, try again when other requests are done, or raise the limit"
        );
        io::Error::new(ErrorKind::OutOfMemory, message)
    }
}

impl Reservation {
    pub fn resize(&mut self, bytes: usize) -> io::Result<()> {
        let Pool { limit: Some(limit), reserved, .. } = &*self.budget.0 else { return Ok(()) };
        let change = |all: usize| (all - self.bytes).checked_add(bytes).filter(|all| all <= limit);
        let is_granted = bytes <= self.budget.part(1, usize::MAX)
            && reserved.fetch_update(Ordering::Relaxed, Ordering::Relaxed, change).is_ok();
        if !is_granted {
            return Err(self.budget.exceeded());
        }
        self.bytes = bytes;
        Ok(())
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.budget.0.reserved.fetch_sub(self.bytes, Ordering::Relaxed);
    }
}

impl Drop for Turn {
    fn drop(&mut self) {
        // The next turn may run on another thread, whose arena cannot use what this one has freed.
        if self.0.is_limited() {
            release_freed_memory();
        }
        *lock(&self.0.0.turns_taken) -= 1;
        self.0.0.turn_ended.notify_one();
    }
}

/// Whether it comes from a reservation that was refused.
pub fn is_over_budget(error: &anyhow::Error) -> bool {
    error.downcast_ref().map(io::Error::kind) == Some(ErrorKind::OutOfMemory)
}
