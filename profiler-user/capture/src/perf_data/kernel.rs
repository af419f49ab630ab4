//! The recorded kernel's names, from a list of symbols that is provably that kernel's.

use std::io::read_to_string;
use std::ops::Range;

use anyhow::{Result, ensure};
use foldhash::HashMap;
use profiler_code::symbols::{GeneratedCode, KernelSymbols, kernel_build_id, symbol_address};
use profiler_profiles::formats::perf_data::{EmbeddedSymbol, Facts, FileIdentity, Map};
use profiler_support::files::open_regular;

use super::provenance::{is_from_here, is_same_build, perfs_copy};
use crate::pipeline::Frame;

const CORE: &[u8] = b"[kernel.kallsyms]";
const MAX_EMBEDDED: usize = 1 << 23;
const MAX_MODULES: usize = 1 << 12;

#[derive(Default)]
pub struct Kernel {
    pub symbols: KernelSymbols,
    /// By address.
    embedded: HashMap<u64, Frame>,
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

    /// Our own files name some frames themselves, as if they were the kernel's.
    pub fn add_embedded(&mut self, symbol: &EmbeddedSymbol) -> Result<()> {
        let [name, mapping] = [symbol.name, symbol.binary].map(|text| String::from_utf8_lossy(text).into());
        self.embedded.insert(symbol.address, Frame::named(Some(name), mapping, symbol.kind, 0));
        ensure!(
            self.embedded.len() <= MAX_EMBEDDED,
            "it is over the limit of {MAX_EMBEDDED} different addresses"
        );
        Ok(())
    }

    pub fn frames(&mut self, facts: &Facts, addresses: &[u64]) -> Vec<Frame> {
        let mut frames = Vec::new();
        // In our own files no address is a return address, so each is looked up as a leaf.
        for run in addresses.chunks(if facts.is_ours { 1 } else { usize::MAX }) {
            if let Some(frame) = self.embedded.get(&run[0]) {
                frames.push(frame.clone());
                continue;
            }
            if self.has_names.is_none() {
                self.has_names = Some(self.load(facts).is_some());
            }
            frames.extend(self.symbols.stack(run).into_iter().map(Frame::from));
        }
        frames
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
