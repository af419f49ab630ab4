//! What every layer needs, and none of them is about.

#[cfg(not(all(
    target_os = "linux",
    target_endian = "little",
    any(target_arch = "x86_64", target_arch = "aarch64")
)))]
compile_error!("profiler runs only on Linux, on x86-64 and arm64");

pub mod arch;
pub mod cache;
pub mod clock;
pub mod files;
pub mod memory;
pub mod prehashed;
pub mod sync;
pub mod worker;
