//! aya's loader, without the kernel's types.

use std::thread;

use aya::EbpfLoader;
use libc::{BPF_ABS, BPF_JEQ, BPF_JMP, BPF_K, BPF_LD, BPF_RET, BPF_W, sock_filter, sock_fprog};

/// `EbpfLoader::new` parses all of them unasked, for relocations that our object does not have. That takes a
/// fifth of the start's time and sets the peak of memory, so it runs on a thread that can open no file.
pub fn loader<'a>() -> EbpfLoader<'a> {
    let make = || {
        forbid_opening();
        EbpfLoader::new()
    };
    let made = thread::scope(|scope| thread::Builder::new().spawn_scoped(scope, make).ok()?.join().ok());
    let mut loader = made.unwrap_or_default();
    loader.btf(None);
    loader
}

/// For the calling thread alone. If it fails, only time is lost.
fn forbid_opening() {
    let step =
        |code: u32, k, skipped_if_false| sock_filter { code: code as u16, jt: 0, jf: skipped_if_false, k };
    let mut steps = [
        step(BPF_LD | BPF_W | BPF_ABS, 0, 0),
        step(BPF_JMP | BPF_JEQ | BPF_K, libc::SYS_openat as u32, 1),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ERRNO | libc::ENOENT as u32, 0),
        step(BPF_RET | BPF_K, libc::SECCOMP_RET_ALLOW, 0),
    ];
    let filter = sock_fprog { len: steps.len() as u16, filter: steps.as_mut_ptr() };
    rustix::thread::set_no_new_privs(true).ok();
    // SAFETY: the filter has as many steps as it says, and the kernel copies them.
    unsafe { libc::prctl(libc::PR_SET_SECCOMP, libc::SECCOMP_MODE_FILTER, &raw const filter) };
}
