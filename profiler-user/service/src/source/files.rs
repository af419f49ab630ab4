//! Finds and reads source files. Their paths come from a profile, which anybody may have written.

use std::fs::{self, File, Metadata};
use std::io::{self, ErrorKind, Read};
use std::os::fd::AsRawFd;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use percent_encoding::percent_decode_str;
use profiler_profiles::decode_text;
use profiler_support::files::open_regular;
use rustix::fs::{Mode, OFlags};

const MAX_FILE_MIB: u64 = 16;
/// Of a longer path, only so many parts at its end are looked for in a folder.
const MAX_PARTS: usize = 32;

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum SourceAccess {
    /// The process has the rights of whoever asks and no more, so it may open any path.
    AnyFile,
    /// It may have more. It reads only inside the folders, and there only what is not hidden and every user may read.
    #[default]
    PublicInFolders,
}

#[derive(Clone, Default)]
pub struct SourceFiles {
    /// Without links.
    folders: Vec<PathBuf>,
    access: SourceAccess,
}

pub(super) struct SourceFile {
    pub path: PathBuf,
    pub text: String,
    pub modified_ns: i64,
}

impl SourceFiles {
    pub fn new(folders: &[PathBuf], access: SourceAccess) -> Result<Self> {
        let folders = folders.iter().map(|folder| {
            let real = folder.canonicalize().and_then(|real| fs::read_dir(&real).map(|_| real));
            real.with_context(|| format!("cannot use --source-dir {}", folder.display()))
        });
        Ok(Self { folders: folders.collect::<Result<_>>()?, access })
    }

    /// Tries the longest end of the path that a folder has, and then the path itself. The error is for the user.
    pub(super) fn read(&self, file: &str) -> Result<SourceFile> {
        let path = match file.strip_prefix("file://") {
            Some(url) => percent_decode_str(url).decode_utf8_lossy(),
            None => file.into(),
        };
        let parts: Vec<_> =
            path.rsplit('/').filter(|part| !matches!(*part, "" | ".")).take(MAX_PARTS).collect();
        let usable = parts.iter().position(|part| *part == "..").unwrap_or(parts.len());
        let tails = (1..=usable).rev().map(|count| parts[..count].iter().rev().collect::<PathBuf>());
        let in_folders = tails.flat_map(|tail| self.folders.iter().map(move |folder| folder.join(&tail)));
        let as_named = (self.access == SourceAccess::AnyFile).then(|| PathBuf::from(&*path));
        for path in in_folders.chain(as_named) {
            // With `PATH`, looking at a device or a pipe does not open it.
            match rustix::fs::open(&path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())
                .map_err(io::Error::from)
            {
                Err(error) if matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory) => {}
                found => {
                    let read =
                        found.map_err(Into::into).and_then(|found| self.read_found(&found.into(), &path));
                    return read.with_context(|| format!("cannot read {}", path.display()));
                }
            }
        }
        ensure!(
            self.access == SourceAccess::AnyFile || !self.folders.is_empty(),
            "this server reads source only from a --source-dir, and has none"
        );
        ensure!(
            !self.folders.is_empty(),
            "{path} was not found; name the folder that has it with --source-dir"
        );
        Err(anyhow::anyhow!("{path} was not found in any --source-dir"))
    }

    /// All checks are of the file that was found, so it does not matter if the path changes meanwhile.
    fn read_found(&self, found: &File, path: &Path) -> Result<SourceFile> {
        let (status, handle) = (found.metadata()?, format!("/proc/self/fd/{}", found.as_raw_fd()));
        if self.access == SourceAccess::PublicInFolders {
            let real = fs::read_link(&handle)?;
            let is_visible =
                |inside: &Path| inside.iter().all(|part| !part.as_encoded_bytes().starts_with(b"."));
            let holders =
                self.folders.iter().filter(|folder| real.strip_prefix(folder).is_ok_and(is_visible));
            let folder = holders.max().context("it is hidden, or outside every --source-dir")?;
            // Most private files have mode 644, and only their folder keeps others out.
            let mut between = real.ancestors().skip(1).take_while(|parent| parent != folder);
            let is_public = allows(&status, Mode::ROTH)
                && between.all(|parent| fs::metadata(parent).is_ok_and(|status| allows(&status, Mode::XOTH)));
            ensure!(is_public, "this server shows only files that every user may read");
        }
        ensure!(status.is_file(), "it is not a regular file");
        ensure!(status.len() <= MAX_FILE_MIB << 20, "it is over the limit of {MAX_FILE_MIB} MiB");
        let mut bytes = Vec::new();
        // The files of /proc claim to be empty, so they are not read.
        open_regular(&handle)?.take(status.len()).read_to_end(&mut bytes)?;
        let text = decode_text(&bytes)?;
        ensure!(!text.contains('\0'), "it is not text in UTF-8, or in UTF-16 with a byte order mark");
        Ok(SourceFile { path: path.into(), text, modified_ns: modified_ns(&status) })
    }

    /// When a binary was written, if that may be looked up.
    pub(super) fn binary_time(&self, path: &str) -> Option<i64> {
        let may_look = self.access == SourceAccess::AnyFile && path.starts_with('/');
        may_look.then(|| fs::metadata(path).ok()).flatten().map(|status| modified_ns(&status))
    }
}

fn allows(status: &Metadata, right: Mode) -> bool {
    Mode::from_raw_mode(status.mode()).contains(right)
}

fn modified_ns(status: &Metadata) -> i64 {
    status.mtime().saturating_mul(1_000_000_000).saturating_add(status.mtime_nsec())
}
