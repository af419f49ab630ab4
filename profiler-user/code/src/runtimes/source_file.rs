//! Opening a file that a profiled program names as its source.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::binary::{ForeignFile, Handle};

/// The path is the process's to choose, so the file must be its owner's or everyone's to read.
pub fn open(pid: u32, path: &Path) -> Option<ForeignFile> {
    let base = Handle::in_proc(pid, pid, if path.is_absolute() { "root" } else { "cwd" }).ok()?;
    let file = base.below_for(pid, path).and_then(ForeignFile::open).ok()?;
    let is_owner = || std::fs::metadata(format!("/proc/{pid}")).is_ok_and(|it| it.uid() == file.facts.owner);
    (file.facts.mode & 0o004 != 0 || is_owner()).then_some(file)
}
