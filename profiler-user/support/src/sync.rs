//! Locking that outlives a thread's panic.

use std::sync::{Mutex, MutexGuard, PoisonError};

/// A thread that died must not take the samples with it.
pub fn lock<T>(shared: &Mutex<T>) -> MutexGuard<'_, T> {
    shared.lock().unwrap_or_else(PoisonError::into_inner)
}
