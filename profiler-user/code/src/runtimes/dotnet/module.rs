//! A loaded assembly's metadata and its PDB.

use std::path::PathBuf;
use std::sync::Arc;

use foldhash::HashSet;
use profiler_common::record::ImageKey;
use profiler_common::runtime::dotnet::Image;
use profiler_common::runtime::{Memory, try_member};
use profiler_support::cache::Cache;

use super::metadata::Metadata;
use super::pdb::Pdb;
use super::reader::read_at_most;
use super::settings::Settings;
use crate::runtimes::runtime::Instance;

const MAX_CACHED_BYTES: usize = 48 << 20;
const MAX_PATH_BYTES: u32 = 2048;

pub struct Module {
    pub metadata: Metadata,
    pub pdb: Option<Pdb>,
}

/// By the address of the metadata, and the version id that was there.
pub struct Modules(Cache<(ImageKey, u64, u64), Arc<Module>>);

impl Default for Modules {
    fn default() -> Self {
        Self(Cache::weighted(MAX_CACHED_BYTES, |_, module| {
            size_of::<Module>() + module.pdb.as_ref().map_or(0, Pdb::bytes)
        }))
    }
}

impl Modules {
    pub fn forget(&mut self, ended: &HashSet<ImageKey>) {
        self.0.remove_if(|key| ended.contains(&key.0));
    }

    /// `address` is that of the runtime's `Module`.
    pub fn get(&mut self, instance: &Instance, address: u64, image: Image) -> Option<Arc<Module>> {
        let (memory, settings): (_, &Settings) = (instance.memory, instance.settings());
        let root = image.metadata(memory)?;
        let version_id = Image::version_id(memory, root)?;
        let key = (instance.image, root, version_id);
        if let Some(module) = self.0.get(&key) {
            return Some(module.clone());
        }
        let metadata = Metadata::open(memory, root)?;
        let pdb =
            Pdb::find(memory, image, instance.pid, &path(memory, settings, address).unwrap_or_default());
        // It may have been unloaded meanwhile.
        (Image::version_id(memory, root)? == version_id)
            .then(|| self.0.insert(key, Arc::new(Module { metadata, pdb })).clone())
    }
}

/// It only says where to look for a PDB, whose id must match.
fn path(memory: &dyn Memory, Settings { layout, offsets }: &Settings, module: u64) -> Option<PathBuf> {
    /// A `PEImage` begins with its path, an `SString` that has its buffer here.
    const BUFFER: u32 = 16;
    let at = match offsets.module_path {
        0 => {
            let assembly = try_member(memory, module, layout.module_assembly)?;
            try_member(memory, try_member(memory, assembly, layout.assembly_image)?, BUFFER)?
        }
        offset => try_member(memory, module, offset)?,
    };
    let bytes = read_at_most(memory, at, MAX_PATH_BYTES)?;
    let units: Vec<_> = bytes.as_chunks().0.iter().map(|&unit| u16::from_le_bytes(unit)).collect();
    Some(String::from_utf16_lossy(units.split(|&unit| unit == 0).next()?).into())
}
