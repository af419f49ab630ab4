//! The real BPF programs on real workloads. Every test profiles only processes that it has started.

mod accounting;
#[cfg(target_arch = "x86_64")]
mod assembly;
mod command;
mod containers;
mod events;
mod generated;
mod go;
#[cfg(target_arch = "x86_64")]
mod guesses;
mod lifetimes;
mod memory;
mod names;
mod output;
mod perf_sampler;
mod python;
mod refusals;
mod sandbox;
mod scopes;
mod unprivileged;
mod unwinding;
mod verifier;
mod waits;
mod windows;
