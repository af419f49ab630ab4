//! How long a query may go on.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};

/// The default never passes, unless it is cancelled. Cancelling one also cancels its clones.
#[derive(Clone, Default)]
pub struct Deadline {
    time: Option<Instant>,
    is_cancelled: Arc<AtomicBool>,
}

impl Deadline {
    pub fn after(timeout: Duration) -> Self {
        Self { time: Some(Instant::now() + timeout), ..Self::default() }
    }

    pub fn cancel(&self) {
        self.is_cancelled.store(true, Ordering::Relaxed);
    }

    pub fn has_passed(&self) -> bool {
        self.is_cancelled.load(Ordering::Relaxed) || self.time.is_some_and(|time| Instant::now() > time)
    }

    pub(super) fn check(&self) -> Result<()> {
        ensure!(!self.has_passed(), "that takes too long; choose a shorter range, or try again");
        Ok(())
    }
}
