//! Taking samples and making profiles of them. A module imports only those above it.

#![cfg_attr(
    not(feature = "bpf"),
    allow(dead_code, unused_imports, reason = "a recording is their only user")
)]

pub mod process;

mod pipeline;

pub mod perf_data;

#[cfg(feature = "bpf")]
pub mod kernel;

#[cfg(feature = "bpf")]
pub mod record;
