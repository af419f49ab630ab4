//! The `bpf` system call, for the commands that aya does not offer.

use std::io;
use std::os::fd::{AsRawFd, BorrowedFd};

use bytemuck::{Pod, Zeroable};

const LOOKUP_BATCH: u32 = 24;

/// # Safety
/// Every address in `attributes` must be valid for what `command` does with it.
pub unsafe fn bpf(command: u32, attributes: &mut impl Pod) -> io::Result<i32> {
    let attributes = bytemuck::bytes_of_mut(attributes);
    // SAFETY: the kernel stays within the given length, and the caller vouches for the rest.
    let result = unsafe { libc::syscall(libc::SYS_bpf, command, attributes.as_mut_ptr(), attributes.len()) };
    if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result as i32) }
}

/// Reads entries of a hash map from a position on, or from its start. Returns how many, and the next position unless
/// this was the end.
///
/// # Safety
/// `K` and `V` must have the sizes of the map's keys and values.
pub unsafe fn read_batch<K: Pod, V: Pod>(
    map: BorrowedFd,
    position: Option<u32>,
    keys: &mut [K],
    values: &mut [V],
) -> io::Result<(usize, Option<u32>)> {
    #[repr(C)]
    #[derive(Clone, Copy, Pod, Zeroable)]
    struct Batch {
        from: u64,
        next: u64,
        keys: u64,
        values: u64,
        count: u32,
        map: i32,
    }
    let mut next = 0u32;
    let mut batch = Batch {
        from: position.as_ref().map_or(0, |position| std::ptr::from_ref(position) as u64),
        next: (&raw mut next) as u64,
        keys: keys.as_mut_ptr() as u64,
        values: values.as_mut_ptr() as u64,
        count: keys.len().min(values.len()) as u32,
        map: map.as_raw_fd(),
    };
    // SAFETY: both buffers have room for `count` entries, and a hash map's position is a `u32`.
    match unsafe { bpf(LOOKUP_BATCH, &mut batch) } {
        Ok(_) => Ok((batch.count as usize, Some(next))),
        Err(error) if error.raw_os_error() == Some(libc::ENOENT) => Ok((batch.count as usize, None)),
        Err(error) => Err(error),
    }
}
