//! How much the kernel lets our perf events see.

use std::io::{self, ErrorKind};

use perf_event_open_sys::bindings::PERF_COUNT_SW_CPU_CLOCK;

use crate::kernel::perf_fd::{PerfFd, Target, software_attributes};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Access {
    /// Whatever runs on a CPU.
    AllProcesses,
    /// The threads of our own user, each with events of its own.
    OwnProcesses,
    /// The same, but not while they are in the kernel.
    OwnUserCode,
}

impl Access {
    /// It tries each in turn, since distributions and security modules give `perf_event_paranoid` their own meanings.
    pub fn probe() -> io::Result<Self> {
        let mut outcome = Self::AllProcesses.try_opening();
        for less in [Self::OwnProcesses, Self::OwnUserCode] {
            if outcome.as_ref().is_err_and(|error| error.kind() == ErrorKind::PermissionDenied) {
                outcome = less.try_opening();
            }
        }
        outcome
    }

    pub fn sees_kernel(self) -> bool {
        self != Self::OwnUserCode
    }

    fn try_opening(self) -> io::Result<Self> {
        let mut attributes = software_attributes(PERF_COUNT_SW_CPU_CLOCK, 0);
        attributes.set_exclude_kernel((!self.sees_kernel()).into());
        let target = if self == Self::AllProcesses { Target::Everyone } else { Target::CallingThread };
        PerfFd::open(attributes, target, rustix::thread::sched_getcpu() as u32).map(|_| self)
    }
}
