//! The folder of fetched files. It has the layout and the control files of elfutils, so one folder can serve both.

use std::fs::{self, File, FileTimes};
use std::io;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

use profiler_profiles::read_text;
use profiler_support::files::open_regular;
use rustix::fs::{AtFlags, CWD, OFlags};

use crate::binary::debug_file::DebugFile;

/// For the whole cache, and so for one file.
pub const MAX_BYTES: u64 = 4 << 30;

pub struct FileCache {
    pub folder: PathBuf,
    /// These are only read. A file of root's in them would get in the way of the user's own programs.
    others: Vec<PathBuf>,
    /// How long it is remembered that no server has a file.
    pub miss_time: Duration,
    max_unused_age: Duration,
}

impl FileCache {
    pub fn new(folder: PathBuf, others: Vec<PathBuf>) -> Self {
        let seconds = |name, default: u32| {
            let set = read_text(&folder.join(name), 1).ok().and_then(|text| text.trim().parse().ok());
            Duration::from_secs(set.unwrap_or(default).into())
        };
        let (miss_time, max_unused_age) =
            (seconds("cache_miss_s", 600), seconds("max_unused_age_s", 7 * 86_400));
        Self { folder, others, miss_time, max_unused_age }
    }

    pub fn get(&self, id: &str) -> Option<DebugFile> {
        [&self.folder].into_iter().chain(&self.others).find_map(|folder| {
            let file = open_regular(path_in(folder, id)).ok()?;
            // The file system may keep no times of access by itself.
            file.set_times(FileTimes::new().set_accessed(SystemTime::now())).ok();
            DebugFile::load(file).filter(|found| found.has_id(id))
        })
    }

    /// It has no name until it is stored, so a download that is cut short leaves nothing behind.
    pub fn new_file(&self) -> io::Result<File> {
        fs::create_dir_all(&self.folder)?;
        Ok(rustix::fs::open(&self.folder, OFlags::TMPFILE | OFlags::RDWR | OFlags::CLOEXEC, 0o644.into())?
            .into())
    }

    pub fn store(&self, id: &str, fetched: &DebugFile) -> io::Result<()> {
        let path = self.make_room(id, fetched.file.stamp().size)?;
        // It may be marked as missing.
        fs::remove_file(&path).ok();
        Ok(rustix::fs::linkat(CWD, fetched.file.own_path(), CWD, &path, AtFlags::SYMLINK_FOLLOW)?)
    }

    /// An empty file says that no server had it.
    pub fn mark_missing(&self, id: &str) -> io::Result<()> {
        File::create_new(self.make_room(id, 0)?).map(drop)
    }

    pub fn is_marked_missing(&self, id: &str) -> bool {
        let metadata = fs::symlink_metadata(path_in(&self.folder, id));
        metadata.is_ok_and(|metadata| metadata.len() == 0 && age(metadata.modified()) < self.miss_time)
    }

    /// Removes what is too old, and then what was used longest ago. Returns the path for the new file.
    fn make_room(&self, id: &str, needed: u64) -> io::Result<PathBuf> {
        let mut files: Vec<_> = (fs::read_dir(&self.folder).into_iter().flatten().flatten())
            .filter_map(|entry| {
                let path = path_in(&self.folder, entry.file_name().to_str()?);
                let metadata = fs::symlink_metadata(&path).ok()?;
                let last_use = if metadata.len() == 0 { metadata.modified() } else { metadata.accessed() };
                Some((age(last_use), metadata.len(), path, entry.path()))
            })
            .collect();
        files.sort();
        let mut total = needed;
        for (age, size, path, folder) in files {
            total += size;
            // A file that has just come has yet to be used, whatever the control file says.
            let max_age =
                if size == 0 { self.miss_time } else { self.max_unused_age.max(Duration::from_secs(3600)) };
            if total > MAX_BYTES || age >= max_age {
                fs::remove_file(path).and_then(|()| fs::remove_dir(folder)).ok();
            }
        }
        fs::create_dir_all(self.folder.join(id))?;
        Ok(path_in(&self.folder, id))
    }
}

fn path_in(folder: &Path, id: &str) -> PathBuf {
    folder.join(id).join("debuginfo")
}

fn age(time: io::Result<SystemTime>) -> Duration {
    time.ok().and_then(|time| time.elapsed().ok()).unwrap_or_default()
}
