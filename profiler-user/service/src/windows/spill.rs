//! Profiles that wait on disk until there is memory for them.

use std::fs::File;
use std::io;
use std::os::unix::fs::FileExt;

use profiler_profiles::Profile;
use profiler_profiles::formats::{PprofWriter, read_pprof};

/// All of it is read back while the user waits for the outputs.
const MAX_BYTES: u64 = 128 << 20;

pub struct Spill {
    file: File,
    /// Where each profile ends.
    ends: Vec<u64>,
    /// False once it is full, or a write has failed.
    pub has_room: bool,
}

impl Spill {
    pub fn new(file: File) -> Self {
        Self { file, ends: Vec::new(), has_room: true }
    }

    pub fn add(&mut self, profile: &Profile) -> io::Result<()> {
        self.has_room = false;
        let start = self.ends.last().copied().unwrap_or(0);
        let mut bytes = Vec::new();
        let mut writer = PprofWriter::fast(&mut bytes);
        writer.append(profile)?;
        writer.finish()?;
        self.file.write_all_at(&bytes, start)?;
        let end = start + bytes.len() as u64;
        self.ends.push(end);
        self.has_room = end < MAX_BYTES;
        Ok(())
    }

    pub fn profiles(&self) -> impl Iterator<Item = io::Result<Profile>> {
        [0].iter().chain(&self.ends).zip(&self.ends).map(|(&start, &end)| {
            let mut bytes = vec![0; (end - start) as usize];
            self.file.read_exact_at(&mut bytes, start)?;
            read_pprof(&bytes).map_err(io::Error::other)
        })
    }
}
