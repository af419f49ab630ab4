//! Opening a file that a profiled program names as its source.

use std::os::unix::fs::MetadataExt;
use std::path::Path;

use crate::binary::{ForeignFile, Handle};

/// The path is the process's to choose, so the file must be its owner's or everyone's to read.
pub fn open(pid: u32, path: &Path) -> Option<ForeignFile> {
    let base = Handle::in_proc(pid, pid, if path.is_absolute() { "root" } else { "cwd" }).ok()?;
    let file = base.below_for(pid, path).and_then(ForeignFile::open).ok()?;
    let user = std::fs::metadata(format!("/proc/{pid}")).ok()?.uid();
    // A file that everyone may read can still lie in a private folder.
    let may_enter = |folder: &Path| {
        let folder = base.below_for(pid, &folder.join(".")).and_then(|folder| folder.status());
        folder.is_ok_and(|status| status.mode & 0o001 != 0 || status.owner == user)
    };
    let is_public = || file.facts.mode & 0o004 != 0 && path.ancestors().skip(1).all(may_enter);
    (file.facts.owner == user || is_public()).then_some(file)
}
