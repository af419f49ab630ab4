//! An executable or library, and what makes two of them the same.

use anyhow::{Context, Result};

use super::elf::Layout;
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
pub enum Identity {
    /// A build id survives stripping and patching, and anyone can copy one, so it is not enough alone.
    Built {
        build_id: Vec<u8>,
        size: u64,
        modified_ns: i64,
        owner: u32,
        name: String,
    },
    Inode {
        stamp: Stamp,
        name: String,
    },
}

impl Binary {
    pub fn new(path: String, file: MappedFile, root: Option<Handle>) -> Result<Self> {
        let (layout, go) = file
            .read(|bytes| Layout::parse(bytes).map(|layout| (layout, GoTable::find(bytes))))
            .context("it changed while it was read")??;
        Ok(Self { path, file, layout, go, root })
    }

    pub fn name(&self) -> &str {
        file_name(&self.path)
    }

    pub fn identity(&self) -> Identity {
        /// Shorter ids are set by hand, and need not change with the code.
        const SHORTEST_HASH: usize = 8;
        let (stamp, name) = (self.file.stamp(), self.name().to_owned());
        match &self.layout.build_id {
            id if id.len() >= SHORTEST_HASH => Identity::Built {
                build_id: id.clone(),
                size: stamp.size,
                modified_ns: stamp.modified_ns,
                owner: self.file.owner(),
                name,
            },
            _ => Identity::Inode { stamp, name },
        }
    }
}

pub fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or_default()
}
