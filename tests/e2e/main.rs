//! The real BPF programs on real workloads. Every test profiles only processes that it has started.

mod accounting;
mod command;
mod containers;
mod generated;
mod lifetimes;
mod names;
mod output;
mod python;
mod refusals;
mod sandbox;
mod scopes;
mod unwinding;
mod verifier;
mod windows;
