//! The kernel's own small library, which is the same in every 64-bit process.

use std::fs::File;
use std::io::Write;

use anyhow::{Context, Result};
use rustix::fs::{MemfdFlags, memfd_create};

use super::executable::Binary;
use super::file::MappedFile;

pub const VDSO_PATH: &str = "[vdso]";

pub fn vdso() -> Result<Binary> {
    let maps = std::fs::read("/proc/self/maps")?;
    let maps = String::from_utf8_lossy(&maps);
    // SAFETY: has no preconditions.
    let start = unsafe { libc::getauxval(libc::AT_SYSINFO_EHDR) };
    let line = maps.lines().find_map(|line| line.strip_prefix(&format!("{start:x}-")));
    let end =
        line.and_then(|rest| u64::from_str_radix(rest.split(' ').next()?, 16).ok()).context("no vDSO")?;
    // SAFETY: the kernel keeps this range mapped, readable and unchanged for as long as we run.
    let bytes = unsafe { std::slice::from_raw_parts(start as *const u8, (end - start) as usize) };
    let mut file = File::from(memfd_create("vdso", MemfdFlags::CLOEXEC)?);
    file.write_all(bytes)?;
    Binary::new(VDSO_PATH.into(), MappedFile::new(file)?, None)
}
