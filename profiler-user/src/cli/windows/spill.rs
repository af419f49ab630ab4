//! Profiles that wait on disk until there is memory for them.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use profiler_code::binary::copies::file_on_disk;
use profiler_profiles::Profile;
use profiler_profiles::formats::{Format, read_pprof};

/// All of it is read back while the user waits for the outputs.
const MAX_BYTES: u64 = 128 << 20;

pub struct Spill {
    folders: Vec<PathBuf>,
    /// It has no name, and is made for the first profile.
    file: Option<File>,
    /// Where each profile ends.
    ends: Vec<u64>,
    has_room: bool,
}

impl Spill {
    /// Uses the first folder that is on a disk. One in memory would count toward the memory limit.
    pub fn new(folders: Vec<PathBuf>) -> Self {
        Self { folders, file: None, ends: Vec::new(), has_room: true }
    }

    /// False once it is full, or a write has failed.
    pub fn has_room(&self) -> bool {
        self.has_room
    }

    pub fn add(&mut self, profile: &Profile) -> io::Result<()> {
        self.has_room = false;
        let start = self.ends.last().copied().unwrap_or(0);
        if self.file.is_none() {
            self.file = self.folders.iter().find_map(|folder| file_on_disk(folder, 0));
        }
        let mut bytes = Vec::new();
        Format::Pprof.write(profile, &mut bytes)?;
        self.file()?.write_all_at(&bytes, start)?;
        let end = start + bytes.len() as u64;
        self.ends.push(end);
        self.has_room = end < MAX_BYTES;
        Ok(())
    }

    pub fn profiles(&self) -> impl Iterator<Item = io::Result<Profile>> {
        [0].iter().chain(&self.ends).zip(&self.ends).map(|(&start, &end)| {
            let mut bytes = vec![0; (end - start) as usize];
            self.file()?.read_exact_at(&mut bytes, start)?;
            read_pprof(&bytes).map_err(io::Error::other)
        })
    }

    fn file(&self) -> io::Result<&File> {
        self.file.as_ref().ok_or(io::ErrorKind::NotFound.into())
    }
}
