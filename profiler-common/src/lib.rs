//! What the BPF programs and user space share: the types that cross between them, and all the logic
//! that runs in the kernel but can be tested without one.

#![no_std]
#![forbid(unsafe_code)]

#[cfg(test)]
extern crate std;

pub mod address;
pub mod countdown;
pub mod counter;
pub mod counts;
pub mod cpu;
pub mod event;
pub mod hash;
pub mod maple;
pub mod memory;
pub mod record;
pub mod runtime;
pub mod scope;
pub mod settings;
pub mod unwind;
pub mod wait;
