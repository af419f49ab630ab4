//! Running a task iterator, and reading the records that it writes.

use std::fs::File;
use std::io::{self, BufReader, Read};
use std::os::fd::{AsFd, AsRawFd, FromRawFd, OwnedFd};

use aya::programs::ProgramFd;
use bytemuck::{Pod, Zeroable};

use super::sys::bpf;

/// Goes over all threads, or only over one.
pub fn read<T: Pod>(program: &ProgramFd, tid: Option<u32>, mut take: impl FnMut(&T)) -> io::Result<()> {
    let (mut file, mut record) = (BufReader::new(File::from(open(program, tid)?)), T::zeroed());
    loop {
        match file.read_exact(bytemuck::bytes_of_mut(&mut record)) {
            Ok(()) => take(&record),
            Err(error) if error.kind() == io::ErrorKind::UnexpectedEof => return Ok(()),
            Err(error) => return Err(error),
        }
    }
}

/// aya cannot limit an iterator to one thread.
fn open(program: &ProgramFd, tid: Option<u32>) -> io::Result<OwnedFd> {
    const LINK_CREATE: u32 = 28;
    const ITER_CREATE: u32 = 33;
    const TRACE_ITER: u32 = 28;
    #[repr(C)]
    #[derive(Clone, Copy, Pod, Zeroable)]
    struct Link {
        program: i32,
        target: u32,
        attach_type: u32,
        flags: u32,
        filter: u64,
        filter_bytes: u64,
    }
    // The kernel's `bpf_iter_link_info`: a thread's id, a process's id, and a pidfd.
    let filter = [tid.unwrap_or(0), 0, 0];
    let mut link = Link {
        program: program.as_fd().as_raw_fd(),
        attach_type: TRACE_ITER,
        filter: (&raw const filter) as u64,
        filter_bytes: size_of_val(&filter) as u64,
        ..Link::zeroed()
    };
    // SAFETY: the filter outlives the call, which returns a new descriptor.
    let link = unsafe { OwnedFd::from_raw_fd(bpf(LINK_CREATE, &mut link)?) };
    // SAFETY: these attributes hold no address, and the call returns a new descriptor.
    Ok(unsafe { OwnedFd::from_raw_fd(bpf(ITER_CREATE, &mut [link.as_raw_fd(), 0])?) })
}
