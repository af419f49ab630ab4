//! What the end-to-end tests share: building workloads, running the profiler, and reading its output.

mod background;
mod container;
pub mod dotnet;
mod fetch;
pub mod go;
pub mod java;
mod memory;
pub mod node;
mod outcome;
pub mod perl;
pub mod php;
pub mod python;
pub mod ruby;
pub mod servers;
mod settings;
mod wait;
mod workspace;

pub use background::Background;
pub use container::{Cgroup, Container};
pub use fetch::fetch;
pub use go::GO_CHAIN;
pub use memory::MemoryCgroup;
pub use outcome::{ENOUGH, Outcome, Stacks};
pub use settings::{PARANOIA, Setting, perf_paranoia};
pub use wait::wait_until;
pub use workspace::{Workspace, packaged};

/// High enough that a workload of a fraction of a second gives a firm answer.
pub const HERTZ: u32 = 499;

/// The frames of `chain.c`, from its thread's entry.
pub const CHAIN: &str = "_start .. main outer middle leaf";

/// The kernel's frames while it copies or splits a page after a fork. That page is then unmapped, so a name in it cannot
/// be read.
const COPY_ON_WRITE: &str = "*wp_page*_[k]";

/// Runs the next words as a user without privileges, who leaves the choice of the sampler to the profiler. That user
/// cannot reach `$PROFILER`, and needs a copy.
pub const AS_NOBODY: &str = "env -u PROFILER_SAMPLER setpriv --reuid 65534 --regid 65534 --clear-groups";

pub const IS_ARM64: bool = cfg!(target_arch = "aarch64");

pub fn is_in_guest() -> bool {
    std::env::var_os("PROFILER_TEST_GUEST").is_some()
}

/// The CPU time for each part of a script. An emulated guest misses many ticks, so it needs more.
fn part_seconds() -> f64 {
    if is_in_guest() { 1.0 } else { 0.08 }
}

/// Where glibc's threads begin.
pub const THREAD: &str = if IS_ARM64 { "thread_start start_thread" } else { "*clone* start_thread" };
