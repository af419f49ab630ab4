//! Takes a folder for one writer.

use std::fs::{File, TryLockError};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use anyhow::{Result, bail};
use profiler_support::files::{Folder, Owner, is_disk_full, temporary_name};

use super::layout::{self, MARKER, VERSION};
use super::privacy;

/// Makes the store if it is missing, locks it, and sets who may read it. The lock lasts as long as the file.
pub(super) fn claim(path: &Path, owner: Owner) -> Result<(Folder, File)> {
    let mut root = Folder::create(path, owner)?;
    root.shared_with = privacy::chosen_group(&root);
    layout::check_version(path)?;
    let marker = lock(&root)?;
    privacy::protect(&root, path);
    Ok((root, marker))
}

/// A full disk does not stop a restart: room may come.
fn lock(root: &Folder) -> Result<File> {
    let unless_full = |outcome: io::Result<()>| match outcome {
        Err(error) if is_disk_full(&error) => Ok(()),
        outcome => outcome,
    };
    let probe = temporary_name();
    unless_full(root.create_file(&probe).and_then(|_| root.remove(&probe)))?;
    let (mut marker, is_new) = match root.create_file(MARKER) {
        Err(error) if error.kind() == ErrorKind::AlreadyExists => (root.open_file(MARKER)?, false),
        created => (created?, true),
    };
    if let Err(TryLockError::WouldBlock) = marker.try_lock() {
        bail!("another profiler is writing to it");
    }
    if is_new {
        unless_full(marker.write_all(format!("{VERSION}\n").as_bytes()))?;
    }
    Ok(marker)
}
