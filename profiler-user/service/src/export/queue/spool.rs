//! The folder of unsent windows. docs/export.md describes its layout.

use std::fmt;
use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use profiler_profiles::formats::MAX_PPROF_BYTES;
use profiler_support::files::{Folder, Owner, TemporaryFile, is_disk_full};
use profiler_support::sync::lock;
use rustix::fs::{Mode, OFlags};

const BELOW_STORE: &str = "spool";
const VERSION: &str = "v1";
/// A window while it is being written.
const NEW: &str = "new";

pub struct SpoolSettings {
    pub folder: SpoolFolder,
    pub max_bytes: u64,
}

#[derive(Clone, Debug, PartialEq)]
pub enum SpoolFolder {
    /// The one that `--spool` names.
    Given(PathBuf),
    /// One below a store that is open. Like the store's files, new ones go to `owner`, a user and a group.
    InStore { store: PathBuf, owner: Owner },
}

impl fmt::Display for SpoolFolder {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::Given(path) => write!(out, "--spool {}", path.display()),
            Self::InStore { store, .. } => {
                write!(out, "the spool {} (see --spool and --no-spool)", store.join(BELOW_STORE).display())
            }
        }
    }
}

pub struct Spool {
    root: SpoolFolder,
    /// Locked. Every name is looked up in it, so that nobody can redirect our writes. `None` while the disk
    /// has no room even for a folder.
    folder: Mutex<Option<Arc<Folder>>>,
}

impl Spool {
    /// A full disk is no error yet.
    pub fn open(root: &SpoolFolder) -> io::Result<Self> {
        let spool = Self { root: root.clone(), folder: Mutex::default() };
        let prepared = spool.make_folder().and_then(|folder| {
            // A `chmod -R` that shares the store reaches these files too.
            folder.files().for_each(|(name, status)| _ = folder.protect_file(&name, &status));
            _ = folder.remove(NEW);
            TemporaryFile::create(&folder, NEW.into(), |_| Ok(())).map(drop)
        });
        match prepared {
            Err(error) if !is_disk_full(&error) => Err(error),
            _ => Ok(spool),
        }
    }

    fn folder(&self) -> io::Result<Arc<Folder>> {
        lock(&self.folder).clone().ok_or(ErrorKind::NotFound.into())
    }

    fn make_folder(&self) -> io::Result<Arc<Folder>> {
        let open =
            |path| rustix::fs::open(path, OFlags::DIRECTORY | OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        let root = match &self.root {
            SpoolFolder::Given(path) => {
                DirBuilder::new().recursive(true).mode(0o700).create(path)?;
                Folder::new(open(path)?, None)
            }
            // If the store was removed, it is for its writer to make it again.
            SpoolFolder::InStore { store, owner } => {
                private_child(&Folder::new(open(store)?, *owner), BELOW_STORE)?
            }
        };
        let folder = Arc::new(private_child(&root, VERSION)?);
        claim(&folder.descriptor)?;
        *lock(&self.folder) = Some(folder.clone());
        Ok(folder)
    }

    /// The name and size of each file.
    pub fn list(&self) -> Vec<(String, u64)> {
        let Ok(folder) = self.folder() else { return Vec::new() };
        folder.files().map(|(name, status)| (name, status.st_size as u64)).collect()
    }

    /// For one thread at a time. Returns once the file would outlast a power cut.
    pub fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let write = |folder: Arc<Folder>| {
            _ = folder.remove(NEW);
            let fill = |file: &mut File| file.write_all(bytes).and_then(|()| file.sync_data());
            TemporaryFile::create(&folder, NEW.into(), fill)?.rename_to(name)?;
            // Not every file system can sync a folder.
            _ = folder.descriptor.sync_all();
            Ok(())
        };
        match self.folder().and_then(write) {
            // There was no room for the folder, or somebody has removed it.
            Err(error) if error.kind() == ErrorKind::NotFound => self.make_folder().and_then(write),
            outcome => outcome,
        }
    }

    pub fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.folder()?.open_to_read(name)?.take(MAX_PPROF_BYTES as u64).read_to_end(&mut bytes).map(|_| bytes)
    }

    pub fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        self.folder()?.rename(from, to)
    }

    pub fn remove(&self, name: &str) {
        _ = self.folder().and_then(|folder| folder.remove(name));
    }
}

/// Makes the folder if it is missing, and makes it private even in a shared store.
fn private_child(parent: &Folder, name: &str) -> io::Result<Folder> {
    let child = parent.create_child(name)?;
    // Not every file system has modes, and the windows are still worth keeping there.
    _ = child.protect();
    Ok(child)
}

/// Waits a moment, since a profiler that was just killed holds the lock until it is gone.
fn claim(folder: &File) -> io::Result<()> {
    for _ in 0..20 {
        match folder.try_lock() {
            Err(TryLockError::WouldBlock) => std::thread::sleep(Duration::from_millis(50)),
            outcome => return Ok(outcome?),
        }
    }
    Err(io::Error::other("another profiler is using it"))
}
