//! The folder of unsent windows. docs/export.md describes its layout.

use std::fmt;
use std::fs::{DirBuilder, File, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, fchown};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use profiler_profiles::formats::MAX_PPROF_BYTES;
use profiler_support::sync::lock;
use rustix::fs::{AtFlags, Dir, FileType, Mode, OFlags, fchmod, mkdirat, openat, renameat, statat, unlinkat};
use rustix::io::Errno;

const BELOW_STORE: &str = "spool";
const VERSION: &str = "v1";
/// A window while it is being written.
const NEW: &str = "new";
const CAUTION: OFlags = OFlags::NOFOLLOW.union(OFlags::CLOEXEC).union(OFlags::NONBLOCK);
const FOLDER_MODE: Mode = Mode::RWXU;
const FILE_MODE: Mode = Mode::RUSR.union(Mode::WUSR);

#[derive(Clone, Debug, PartialEq)]
pub enum SpoolFolder {
    /// The one that `--spool` names.
    Given(PathBuf),
    /// One below a store that is open. Like the store's files, new ones go to `owner`, a user and a group.
    InStore { store: PathBuf, owner: Option<(u32, u32)> },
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
    folder: Mutex<Option<Arc<File>>>,
}

impl Spool {
    /// A full disk is no error yet.
    pub fn open(root: &SpoolFolder) -> io::Result<Self> {
        let spool = Self { root: root.clone(), folder: Mutex::default() };
        match spool.create() {
            Err(error) if !matches!(error.kind(), ErrorKind::StorageFull | ErrorKind::QuotaExceeded) => {
                return Err(error);
            }
            _ => spool.remove(NEW),
        }
        spool.make_files_private()?;
        Ok(spool)
    }

    /// A `chmod -R` that shares the store reaches them too.
    fn make_files_private(&self) -> io::Result<()> {
        for (name, _) in self.list()? {
            // A file with a second link may be somebody else's.
            if let Ok(file) = self.open_file(&name)
                && file.metadata()?.nlink() == 1
            {
                set_mode(&file, FILE_MODE);
            }
        }
        Ok(())
    }

    fn folder(&self) -> io::Result<Arc<File>> {
        lock(&self.folder).clone().ok_or(ErrorKind::NotFound.into())
    }

    fn make_folder(&self) -> io::Result<()> {
        let open =
            |path| rustix::fs::open(path, OFlags::DIRECTORY | OFlags::PATH | OFlags::CLOEXEC, Mode::empty());
        let root = match &self.root {
            SpoolFolder::Given(path) => {
                DirBuilder::new().recursive(true).mode(FOLDER_MODE.bits()).create(path)?;
                open(path)?.into()
            }
            // If the store was removed, it is for its writer to make it again.
            SpoolFolder::InStore { store, .. } => self.private_child(&open(store)?.into(), BELOW_STORE)?,
        };
        let folder = self.private_child(&root, VERSION)?;
        claim(&folder)?;
        *lock(&self.folder) = Some(folder.into());
        Ok(())
    }

    /// Makes it if it is missing. A link is refused, since another user may own `parent`.
    fn private_child(&self, parent: &File, name: &str) -> io::Result<File> {
        let is_new = match mkdirat(parent, name, FOLDER_MODE) {
            Err(Errno::EXIST) => false,
            made => made.map(|()| true)?,
        };
        let child = File::from(openat(parent, name, OFlags::DIRECTORY | CAUTION, Mode::empty())?);
        set_mode(&child, FOLDER_MODE);
        if is_new {
            self.give(&child);
        }
        Ok(child)
    }

    fn give(&self, file: &File) {
        if let SpoolFolder::InStore { owner: Some((user, group)), .. } = self.root {
            // Not every file system has owners.
            fchown(file, Some(user), Some(group)).ok();
        }
    }

    /// The name and size of each file.
    pub fn list(&self) -> io::Result<Vec<(String, u64)>> {
        let Ok(folder) = self.folder() else { return Ok(Vec::new()) };
        let files = Dir::read_from(&folder)?.map_while(Result::ok).filter_map(|entry| {
            let name = entry.file_name().to_str().ok()?;
            let facts = statat(&folder, name, AtFlags::SYMLINK_NOFOLLOW).ok()?;
            FileType::from_raw_mode(facts.st_mode).is_file().then(|| (name.into(), facts.st_size as u64))
        });
        Ok(files.collect())
    }

    /// Makes the folder too, if there was no room for it or somebody has removed it.
    fn create(&self) -> io::Result<File> {
        let create = || -> io::Result<File> {
            self.remove(NEW);
            let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | CAUTION;
            let file = File::from(openat(self.folder()?, NEW, flags, FILE_MODE)?);
            self.give(&file);
            Ok(file)
        };
        match create() {
            Err(error) if error.kind() == ErrorKind::NotFound => self.make_folder().and_then(|()| create()),
            outcome => outcome,
        }
    }

    /// For one thread at a time. Returns once the file would outlast a power cut.
    pub fn write(&self, name: &str, bytes: &[u8]) -> io::Result<()> {
        let mut file = self.create()?;
        let written = file.write_all(bytes).and_then(|()| file.sync_data());
        written.and_then(|()| self.rename(NEW, name)).inspect_err(|_| self.remove(NEW))?;
        // Not every file system can.
        self.folder()?.sync_all().ok();
        Ok(())
    }

    fn open_file(&self, name: &str) -> io::Result<File> {
        Ok(openat(self.folder()?, name, CAUTION, Mode::empty())?.into())
    }

    pub fn read(&self, name: &str) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        self.open_file(name)?.take(MAX_PPROF_BYTES as u64).read_to_end(&mut bytes).map(|_| bytes)
    }

    pub fn rename(&self, from: &str, to: &str) -> io::Result<()> {
        let folder = self.folder()?;
        Ok(renameat(&folder, from, &folder, to)?)
    }

    pub fn remove(&self, name: &str) {
        if let Ok(folder) = self.folder() {
            unlinkat(folder, name, AtFlags::empty()).ok();
        }
    }
}

/// Not every file system has modes, and the windows are still worth keeping there.
fn set_mode(file: &File, mode: Mode) {
    fchmod(file, mode).ok();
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
