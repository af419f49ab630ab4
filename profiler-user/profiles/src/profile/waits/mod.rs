//! Time off the CPU: how a profile shows it, which function is to blame for it, and which of it is only idleness.

mod blame;
mod idle;
mod markers;
mod words;

#[cfg(test)]
mod tests;

pub(super) use blame::Blame;
pub use blame::WaitTime;
pub use idle::IdleThreads;
pub use markers::{
    INTERRUPT, NO_STACK, OUTSIDER, RUNNABLE, SLEEPING, TIMER, UNINTERRUPTIBLE, WAKER_LABEL, is_kind,
    thread_name, waker_in, woken_by,
};
