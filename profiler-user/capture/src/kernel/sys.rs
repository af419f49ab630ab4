//! The `bpf` commands that aya does not offer.

use std::io;
use std::os::fd::{AsFd, AsRawFd};

use bytemuck::Pod;

/// Lets a type from `profiler-common` be a map's key or value.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Plain<T>(pub T);

// SAFETY: `Pod` promises no padding and that any bytes are valid.
unsafe impl<T: Pod> aya::Pod for Plain<T> {}

/// # Safety
/// Every address in `attributes` must be valid for what `command` does with it.
pub unsafe fn bpf(command: u32, attributes: &mut impl Pod) -> io::Result<()> {
    let attributes = bytemuck::bytes_of_mut(attributes);
    // SAFETY: the kernel stays within the given length, and the caller vouches for the rest.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, attributes.as_mut_ptr(), attributes.len()) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}

/// Runs a raw tracepoint program in the calling task.
pub fn run_once(program: impl AsFd, argument: u64) -> io::Result<()> {
    const TEST_RUN: u32 = 10;
    // Places in the command's attributes, in words.
    const ARGUMENT_BYTES: usize = 5;
    const ARGUMENTS: usize = 6;
    let mut attributes = [0; 10];
    attributes[0] = program.as_fd().as_raw_fd() as u64;
    (attributes[ARGUMENT_BYTES], attributes[ARGUMENTS]) = (8, (&raw const argument) as u64);
    // SAFETY: the one address is of as many bytes as stated, and there is room for all that the kernel writes back.
    unsafe { bpf(TEST_RUN, &mut attributes) }
}
