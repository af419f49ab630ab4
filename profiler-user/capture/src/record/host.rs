//! This machine, while it is being sampled.

use profiler_code::binary::{self, Binary, ForeignFile, Handle, broker};
use profiler_code::symbols::{JitOwner, KernelSymbols};
use profiler_common::address::FileOffset;
use profiler_common::unwind::Site;

use super::read_ahead::SavedMappings;
use crate::pipeline::{Host, KernelMaps, MappedBinary};
use crate::process::{Listing, Mapping, ProcessView, procfs};

#[derive(Default)]
pub struct LiveHost {
    pub kernel_symbols: KernelSymbols,
    pub maps: Option<Box<dyn KernelMaps + Send>>,
    pub saved_mappings: SavedMappings,
}

impl Host for LiveHost {
    fn is_live(&self) -> bool {
        true
    }

    fn open(&mut self, view: ProcessView, mapping: &Mapping) -> MappedBinary {
        let missing =
            || MappedBinary::Missing { build_id: String::new(), offsets: FileOffset(0)..Site::MAX_OFFSET };
        open_binary(view, mapping, self.saved_mappings.root_of(view.image)).unwrap_or_else(missing)
    }

    fn jit_owner(&mut self, view: ProcessView) -> Option<JitOwner> {
        Some(JitOwner {
            pid: *procfs::status_numbers(view.pid, "NStgid")?.last()?,
            user_ids: procfs::status_numbers(view.pid, "Uid")?,
            started_ns: procfs::started_ns(view.pid)?,
            tmp: match view.root()?.below("/tmp") {
                Err(error) if broker::is_timeout(&error) => return None,
                tmp => tmp.ok(),
            },
        })
    }

    fn kernel_symbols(&mut self) -> &mut KernelSymbols {
        &mut self.kernel_symbols
    }

    fn mappings(&mut self, view: ProcessView) -> Listing {
        let listing = view.mappings();
        if listing.is_empty() { self.saved_mappings.of(view.image) } else { listing }
    }

    fn open_jit_dump(&mut self, view: ProcessView, mapping: &Mapping) -> Option<ForeignFile> {
        view.open(mapping).map(|opened| opened.file)
    }

    fn has_ended(&self, pid: u32) -> bool {
        !procfs::exists(pid)
    }

    fn kernel_maps(&mut self) -> Option<&mut dyn KernelMaps> {
        self.maps.as_deref_mut().map(|maps| maps as _)
    }
}

fn open_binary(view: ProcessView, mapping: &Mapping, saved_root: Option<Handle>) -> Option<MappedBinary> {
    let Some(name) = mapping.file() else {
        // A 32-bit process has another vDSO than ours.
        let binary = binary::vdso().ok().filter(|_| mapping.addresses.start.0 >> 32 != 0)?;
        return Some(MappedBinary::Found { binary: Box::new(binary), is_layered: false });
    };
    let (opened, path) = (view.open_with_root(mapping, saved_root)?, name.path.to_string_lossy());
    let Some(file) = opened.file.map().inspect_err(|error| log::debug!("{path}: {error}")).ok()? else {
        return Some(MappedBinary::Other);
    };
    Some(match Binary::new(path.to_string(), file, opened.root) {
        Ok(binary) => MappedBinary::Found { binary: Box::new(binary), is_layered: opened.is_layered },
        Err(error) => {
            log::debug!("{path}: {error:#}");
            MappedBinary::Other
        }
    })
}
