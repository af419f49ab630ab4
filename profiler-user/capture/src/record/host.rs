//! This machine, while it is being sampled.

use std::sync::Arc;

use profiler_code::binary::{self, Binary, ExecutedFiles, ForeignFile};
use profiler_code::symbols::{JitOwner, KernelSymbols};
use profiler_common::address::FileOffset;
use profiler_common::unwind::Site;

use super::read_ahead::SavedMappings;
use crate::pipeline::{Host, KernelMaps, MappedBinary, Options, Sleepers};
use crate::process::{Listing, Mapping, Opened, ProcessView, is_shared_memory, jit_owner, procfs};

#[derive(Default)]
pub struct LiveHost {
    pub kernel_symbols: KernelSymbols,
    pub maps: Option<Box<dyn KernelMaps + Send>>,
    pub saved_mappings: SavedMappings,
    pub command_user: Option<u32>,
    pub executed: Option<ExecutedFiles>,
    pub sleepers: Option<Arc<dyn Sleepers>>,
}

impl Host for LiveHost {
    fn is_live(&self) -> bool {
        true
    }

    fn open(&mut self, view: ProcessView, mapping: &Mapping) -> MappedBinary {
        let missing =
            || MappedBinary::Missing { build_id: String::new(), offsets: FileOffset(0)..Site::MAX_OFFSET };
        self.open_binary(view, mapping).unwrap_or_else(missing)
    }

    fn jit_owner(&mut self, view: ProcessView) -> Option<JitOwner> {
        match jit_owner::of_live(view) {
            None if self.has_ended(view.pid) => {
                let saved = self.saved_mappings.jit_owner_of(view.image);
                saved.or_else(|| jit_owner::of_ended(view, self.command_user))
            }
            owner => owner,
        }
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

    fn sweep(&mut self, handled_to_ns: u64) {
        self.executed.iter_mut().for_each(|executed| executed.sweep(handled_to_ns));
    }

    fn sleepers(&self) -> Option<&dyn Sleepers> {
        self.sleepers.as_deref()
    }

    fn kernel_maps(&mut self) -> Option<&mut dyn KernelMaps> {
        self.maps.as_deref_mut().map(|maps| maps as _)
    }
}

impl LiveHost {
    pub fn new(kernel_symbols: KernelSymbols, options: &Options, command_user: Option<u32>) -> Self {
        let executed = if options.holds_executed_files { watch_executed_files() } else { None };
        Self { kernel_symbols, command_user, executed, ..Self::default() }
    }

    fn open_binary(&mut self, view: ProcessView, mapping: &Mapping) -> Option<MappedBinary> {
        let Some(name) = mapping.file() else {
            // A 32-bit process has another vDSO than ours.
            let binary = binary::vdso().ok().filter(|_| mapping.addresses.start.0 >> 32 != 0)?;
            return Some(MappedBinary::Found { binary: Box::new(binary), is_layered: false });
        };
        // It holds no binary. Opening it fails if its bounds have just changed, and it would then pass for a missing one.
        if is_shared_memory(name.path.as_os_str().as_encoded_bytes()) {
            return Some(MappedBinary::Other);
        }
        let opened = view.open_with_root(mapping, self.saved_mappings.root_of(view.image));
        let opened = opened.or_else(|| Opened::among(self.executed.as_mut()?, name))?;
        let path = name.path.to_string_lossy();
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
}

/// A build runs and deletes its probes in these places.
fn watch_executed_files() -> Option<ExecutedFiles> {
    let watched = ExecutedFiles::watch(&["/".as_ref(), ".".as_ref(), &std::env::temp_dir()]);
    watched.inspect_err(|error| log::debug!("cannot watch for programs that start: {error}")).ok()
}

#[cfg(test)]
mod tests {
    use profiler_common::address::Address;

    use super::*;
    use crate::process::Backing;

    #[test]
    fn shared_memory_that_cannot_be_opened_is_not_a_missing_binary() {
        let is_missing = |path: &str| {
            let backing = Backing::new(path.as_bytes(), 1, 1234, 0, 0);
            let mapping =
                Mapping { addresses: Address(0x1000)..Address(0x2000), offset: FileOffset(0), backing };
            matches!(LiveHost::default().open(ProcessView::of(0), &mapping), MappedBinary::Missing { .. })
        };
        let paths =
            ["/dev/zero (deleted)", "/anon_hugepage (deleted)", "/SYSV0000002a (deleted)", "/gone/app"];
        assert_eq!(paths.map(is_missing), [false, false, false, true]);
    }
}
