//! A file that is checked before a run, and replaced only once its new content is whole.

use std::fs::{self, File};
use std::io;
use std::path::{Path, PathBuf};

use profiler_profiles::timeline::Timeline;
use tempfile::NamedTempFile;

use crate::api::{Error, Format, model};

pub struct Outfile {
    /// Absolute, since the program may change its folder.
    path: PathBuf,
    format: Format,
    /// A pipe or a device is written in place.
    is_stream: bool,
}

impl Outfile {
    pub fn prepare(path: &Path, format: Format) -> io::Result<Self> {
        let kind = fs::metadata(path).map(|metadata| metadata.file_type()).ok();
        let (Some(folder), Some(name), false) =
            (path.parent(), path.file_name(), kind.is_some_and(|it| it.is_dir()))
        else {
            return Err(io::ErrorKind::IsADirectory.into());
        };
        let folder = Path::new(".").join(folder).canonicalize()?;
        // `/dev/stdout` may lead to a regular file, but that link is not ours to replace.
        let is_descriptor = folder == Path::new("/dev") || folder.starts_with("/proc");
        let is_stream = kind.is_some_and(|kind| !kind.is_file() || is_descriptor);
        let outfile = Self { path: folder.join(name), format, is_stream };
        if !outfile.is_stream {
            outfile.draft()?;
        }
        Ok(outfile)
    }

    pub fn collides_with(&self, other: &Self) -> bool {
        self.path == other.path && !self.is_stream
    }

    pub fn write(self, timeline: &Timeline) -> Result<(), Error> {
        let write = || {
            if self.is_stream {
                let mut stream = File::options().append(true).open(&self.path)?;
                return model::write(timeline, &self.format, &mut stream);
            }
            let mut draft = self.draft()?;
            model::write(timeline, &self.format, draft.as_file_mut())?;
            draft.persist(&self.path)?;
            Ok(())
        };
        write().map_err(Error::at(&self.path))
    }

    fn draft(&self) -> io::Result<NamedTempFile> {
        // It is for its owner alone, since stacks tell what other users' programs are doing.
        NamedTempFile::new_in(self.path.parent().unwrap_or(&self.path))
    }
}
