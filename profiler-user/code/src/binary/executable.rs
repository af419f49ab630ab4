//! An executable or library, and what makes two of them the same.

use anyhow::{Context, Result};
use sha2::{Digest, Sha256};

use super::elf::{Layout, hex};
use super::file::{MappedFile, Stamp};
use super::go::GoTable;
use super::handle::Handle;

/// One executable or library. It is shared by every process that maps the same content.
pub struct Binary {
    /// Where its first user had it. A label, and a hint for finding debug files.
    pub path: String,
    pub file: MappedFile,
    pub layout: Layout,
    pub go: Option<GoTable>,
    /// The root folder of its first user.
    pub root: Option<Handle>,
}

/// Equal for files whose code, names and label are the same.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Identity {
    name: String,
    stamp: Stamp,
    /// The build id and the owner, which then stand in for the stamp's device and inode.
    build: Option<(Vec<u8>, u32)>,
}

impl Binary {
    pub fn new(path: String, file: MappedFile, root: Option<Handle>) -> Result<Self> {
        let (go, layout) = file
            .read(|bytes| Layout::parse(bytes).map(|layout| (GoTable::find(&layout, bytes), layout)))
            .context("it changed while it was read")??;
        Ok(Self { path, file, layout, go, root })
    }

    pub fn name(&self) -> &str {
        file_name(&self.path)
    }

    /// What OpenTelemetry knows a binary by if it has no build id. `None` if it has one, or can no longer be read.
    pub fn htlhash(&self) -> Option<String> {
        if self.layout.build_id.is_empty() { self.file.read(htlhash) } else { None }
    }

    pub fn identity(&self) -> Identity {
        /// Shorter ids are set by hand, and need not change with the code.
        const SHORTEST_HASH: usize = 8;
        let (stamp, name) = (self.file.stamp(), self.name().to_owned());
        if self.layout.build_id.len() < SHORTEST_HASH {
            return Identity { name, stamp, build: None };
        }
        // A build id survives stripping and patching, and anyone can copy one, so it is not enough alone.
        let build = Some((self.layout.build_id.clone(), self.file.owner()));
        Identity { name, stamp: Stamp { device: 0, inode: 0, ..stamp }, build }
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}

/// The hash of a file's head, tail and length.
fn htlhash(file: &[u8]) -> String {
    let part = file.len().min(4096);
    let (head, tail, length) = (&file[..part], &file[file.len() - part..], file.len() as u64);
    hex(&Sha256::digest([head, tail, &length.to_be_bytes()].concat())[..16])
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The expected values are those of Python's `hashlib`.
    #[test]
    fn the_hash_follows_the_specification_for_short_and_long_files() {
        let file: Vec<u8> = (0..10_000).map(|index| (index % 251) as u8).collect();
        assert_eq!(htlhash(&file), "29e3194e821b97b5565d43a5156ad97a");
        assert_eq!(htlhash(&file[..100]), "6f7e61d01e75215762f708a2727b9650");
    }
}
