//! The code that was running: its files, how to unwind it, and its names. A module imports only those above it.

#![cfg_attr(
    not(feature = "debuginfod"),
    allow(dead_code, unused_imports, reason = "fetching is their only user")
)]

pub mod binary;

pub mod unwind;

pub mod symbols;

#[cfg(feature = "disassembly")]
pub mod disassembly;

pub mod runtimes;
