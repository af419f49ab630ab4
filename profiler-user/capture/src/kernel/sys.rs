//! The `bpf` system call, for the commands that aya does not offer.

use std::io;

use bytemuck::Pod;

/// # Safety
/// Every address in `attributes` must be valid for what `command` does with it.
pub unsafe fn bpf(command: u32, attributes: &mut impl Pod) -> io::Result<()> {
    let attributes = bytemuck::bytes_of_mut(attributes);
    // SAFETY: the kernel stays within the given length, and the caller vouches for the rest.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, attributes.as_mut_ptr(), attributes.len()) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(()) }
}
