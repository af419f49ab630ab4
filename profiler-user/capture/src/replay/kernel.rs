//! The recorded kernel's names, from a list of symbols that is provably that kernel's.

use std::io::read_to_string;
use std::ops::Range;

use profiler_code::binary::open_regular;
use profiler_code::symbols::{GeneratedCode, KernelFrame, KernelSymbols, kernel_build_id, symbol_address};
use profiler_profiles::formats::perf_data::{Facts, FileIdentity, Map};

use super::{is_from_here, is_same_build, perfs_copy};

const CORE: &[u8] = b"[kernel.kallsyms]";
const MAX_MODULES: usize = 1 << 12;

#[derive(Default)]
pub struct Kernel {
    symbols: KernelSymbols,
    /// One symbol and its address at the time, since every boot moves the kernel.
    anchor: Option<(String, u64)>,
    build_id: Option<Vec<u8>>,
    module_starts: Vec<u64>,
    /// `None` until the first stack.
    pub has_names: Option<bool>,
}

impl Kernel {
    pub fn map(&mut self, map: &Map) {
        if let Some(symbol) = map.path.strip_prefix(CORE) {
            self.anchor = Some((String::from_utf8_lossy(symbol).into(), map.offset));
            if let FileIdentity::BuildId(id) = &map.identity {
                self.build_id = Some(id.clone());
            }
        } else if self.module_starts.len() < MAX_MODULES {
            self.module_starts.push(map.addresses.start);
        }
    }

    pub fn generated(&mut self, addresses: Range<u64>, name: Option<&[u8]>) {
        match name.map(|name| String::from_utf8_lossy(name).into()) {
            Some(name) => self.symbols.add(GeneratedCode { addresses, name }),
            None => self.symbols.remove(&addresses),
        }
    }

    pub fn stack(&mut self, facts: &Facts, addresses: &[u64]) -> Vec<KernelFrame> {
        if self.has_names.is_none() {
            self.has_names = Some(self.load(facts).is_some());
        }
        self.symbols.stack(addresses)
    }

    fn load(&mut self, facts: &Facts) -> Option<()> {
        let (symbol, recorded) = self.anchor.as_ref().filter(|(_, address)| *address != 0)?;
        let build_id = self.build_id.as_ref().or(facts.build_ids.get(CORE));
        let list = |path: &std::path::Path| {
            let list = read_to_string(open_regular(path).ok()?).ok()?;
            Some((symbol_address(&list, symbol)?, list))
        };
        let running = list("/proc/kallsyms".as_ref()).filter(|(address, _)| match build_id {
            Some(id) => is_same_build(id, &kernel_build_id()),
            None => {
                let release = rustix::system::uname().release().to_string_lossy().into_owned();
                address == recorded
                    && is_from_here(facts)
                    && facts.kernel_release.iter().all(|it| *it == release)
            }
        });
        let is_running = running.is_some();
        let (address, list) = running.or_else(|| list(&perfs_copy(build_id?, "kallsyms")?))?;
        let modules = if is_running && address == *recorded { &self.module_starts[..] } else { &[] };
        self.symbols.use_list(&list, recorded.wrapping_sub(address), modules);
        Some(())
    }
}
