//! Reading another process's file, which may be on a file system that hangs.

use std::cell::RefCell;
use std::fs::File;
use std::io::{self, Read};
use std::os::unix::fs::FileExt;

use super::copies;
use super::file::{FileStatus, MappedFile, Stamp};
use super::handle::Handle;

/// A remote file is fetched in chunks of this size.
const CHUNK_BYTES: u64 = 1 << 20;

/// A regular file, open for reading.
pub struct ForeignFile {
    /// As they were when it was opened.
    pub facts: FileStatus,
    handle: Handle,
    /// `None` for a remote file, which only the broker opens.
    local: Option<File>,
    /// The last chunk of a remote file, and its offset.
    chunk: RefCell<Option<(u64, Vec<u8>)>>,
}

impl ForeignFile {
    pub fn open(handle: Handle) -> io::Result<Self> {
        let (facts, local) = handle.open()?;
        Ok(Self { facts, handle, local, chunk: RefCell::default() })
    }

    pub fn handle(&self) -> &Handle {
        &self.handle
    }

    pub fn local(&self) -> Option<&File> {
        self.local.as_ref()
    }

    /// Reads after this see at least what the file held now.
    pub(crate) fn stamp_now(&self) -> io::Result<Stamp> {
        if let Some(file) = &self.local {
            return Ok(FileStatus::cached(file)?.stamp);
        }
        self.chunk.take();
        Ok(self.handle.open()?.0.stamp)
    }

    /// Fills the buffer, unless the file ends first.
    pub(crate) fn read_at(&self, buffer: &mut [u8], offset: u64) -> io::Result<usize> {
        if let Some(file) = &self.local {
            return file.read_at(buffer, offset);
        }
        let wanted = offset..offset.saturating_add(buffer.len() as u64);
        let holds = |(start, bytes): &(u64, Vec<u8>)| {
            let is_last = (bytes.len() as u64) < CHUNK_BYTES;
            *start <= wanted.start && (is_last || wanted.end - start <= bytes.len() as u64)
        };
        let (start, bytes) = match self.chunk.take().filter(holds) {
            Some(chunk) => chunk,
            None => (offset, self.handle.read(offset, CHUNK_BYTES.max(buffer.len() as u64))?),
        };
        let filled = bytes.get((offset - start) as usize..).unwrap_or_default().read(buffer);
        self.chunk.replace(Some((start, bytes)));
        filled
    }

    pub fn reader(&self, offset: u64) -> impl Read {
        struct Reader<'a>(&'a ForeignFile, u64);
        impl Read for Reader<'_> {
            fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
                self.0.read_at(buffer, self.1).inspect(|&filled| self.1 += filled as u64)
            }
        }
        Reader(self, offset)
    }

    /// Frees the memory that reading took.
    pub(crate) fn forget_chunk(&self) {
        self.chunk.take();
    }

    /// `None` for a file that cannot be a binary. A page fault on a remote file could hang, so its copy is mapped.
    pub fn map(self) -> io::Result<Option<MappedFile>> {
        if let Some(file) = self.local {
            return Ok(MappedFile::new(file).ok());
        }
        let FileStatus { stamp, owner, .. } = self.facts;
        let copy = match copies::find(stamp) {
            Some(copy) => copy,
            None if self.handle.read(0, 4)? != object::elf::ELFMAG => return Ok(None),
            None => copies::make(&self.handle, stamp)?,
        };
        MappedFile::of_copy(copy, stamp, owner).map(Some)
    }
}

#[cfg(test)]
mod tests {
    use std::io::Write;
    use std::os::fd::AsRawFd;

    use super::*;

    impl ForeignFile {
        pub fn of(file: File) -> Self {
            Handle::at(format!("/proc/self/fd/{}", file.as_raw_fd())).and_then(Self::open).unwrap()
        }
    }

    fn remote(content: &[u8]) -> (File, ForeignFile) {
        let mut file = tempfile::tempfile().unwrap();
        file.write_all(content).unwrap();
        let foreign = ForeignFile::of(file.try_clone().unwrap());
        (file, ForeignFile { local: None, ..foreign })
    }

    #[test]
    fn a_remote_file_reads_like_a_local_one_across_chunks_and_as_it_grows() {
        let content: Vec<_> = (0..2 * CHUNK_BYTES + 100).map(|offset| (offset % 251) as u8).collect();
        let (mut file, remote) = remote(&content);
        let mut read = Vec::new();
        remote.reader(7).read_to_end(&mut read).unwrap();
        assert!(read == content[7..]);

        file.write_all(b"more").unwrap();
        assert_eq!(remote.stamp_now().unwrap().size, content.len() as u64 + 4);
        assert_eq!(io::read_to_string(remote.reader(content.len() as u64)).unwrap(), "more");
    }

    #[test]
    fn a_remote_binary_is_copied_and_other_files_are_not() {
        assert!(remote(b"a large table").1.map().unwrap().is_none());
        let (file, remote) = remote(b"\x7fELF and so on");
        let stamp = remote.facts.stamp;
        let mapped = remote.map().unwrap().unwrap();
        file.set_len(0).unwrap();
        assert_eq!(mapped.read(<[u8]>::to_vec).unwrap(), b"\x7fELF and so on");
        assert!(mapped.is_copy() && mapped.stamp() == stamp);
    }
}
