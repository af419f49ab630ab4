//! Where the BPF programs that are already loaded lie. `/proc/kallsyms` gives their starts, but no ends.

use std::os::fd::{AsFd, AsRawFd};

use aya::programs::ProgramInfo;
use bytemuck::{Pod, Zeroable};
use profiler_code::symbols::GeneratedCode;

use super::sys::bpf;

const OBJECT_INFO: u32 = 15;
/// The kernel's own limit.
const MAX_FUNCTIONS: usize = 256;

/// The start of `struct bpf_prog_info`.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct Info {
    unused: [u64; 13],
    start_count: u32,
    length_count: u32,
    starts: u64,
    lengths: u64,
}

/// Empty without `CAP_SYS_ADMIN`.
pub fn loaded_programs() -> Vec<GeneratedCode> {
    aya::programs::loaded_programs()
        .map_while(Result::ok)
        .filter_map(|program| functions(&program))
        .flatten()
        .collect()
}

fn functions(program: &ProgramInfo) -> Option<Vec<GeneratedCode>> {
    let descriptor = program.fd().ok()?;
    let (mut starts, mut lengths) = ([0u64; MAX_FUNCTIONS], [0u32; MAX_FUNCTIONS]);
    let mut info = Info {
        start_count: MAX_FUNCTIONS as u32,
        length_count: MAX_FUNCTIONS as u32,
        starts: starts.as_mut_ptr() as u64,
        lengths: lengths.as_mut_ptr() as u64,
        ..Info::zeroed()
    };
    let mut request =
        [descriptor.as_fd().as_raw_fd() as u64 | (size_of::<Info>() as u64) << 32, (&raw mut info) as u64];
    // SAFETY: `info` has the stated size, and both of its arrays the stated length.
    unsafe { bpf(OBJECT_INFO, &mut request) }.ok()?;
    let name = format!("bpf_prog_{:016x}_{}", program.tag(), String::from_utf8_lossy(program.name()));
    let functions = starts.into_iter().zip(lengths).take_while(|&(start, _)| start != 0);
    let code = |(start, length): (u64, u32)| GeneratedCode {
        addresses: start..start + u64::from(length),
        name: name.clone(),
    };
    Some(functions.map(code).collect())
}
