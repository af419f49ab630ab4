//! Names for the kernel, its modules, and the code that it generates for BPF programs.

mod list;
mod names;

use std::collections::BTreeMap;
use std::fs;
use std::io::{self, BufRead, BufReader};
use std::ops::Range;
use std::sync::Arc;

use profiler_profiles::demangle::demangle;
use profiler_support::cache::Cache;

use self::list::List;
use self::names::{Ask, Names};

const CORE: &str = "[kernel.kallsyms]";
const UNKNOWN: &str = "[kernel]";
const MAX_FOUND: usize = 1 << 13;
const MAX_GENERATED: usize = 1 << 16;

/// One kernel address. It holds no absolute address, which would give away the kernel's random placement.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct KernelFrame {
    /// In brackets.
    pub module: Arc<str>,
    pub name: Option<Arc<str>>,
    /// From the module's start.
    pub offset: u64,
}

/// A BPF program, one of its functions, or a trampoline.
#[derive(Clone, Debug, PartialEq)]
pub struct GeneratedCode {
    pub addresses: Range<u64>,
    pub name: String,
}

pub struct KernelSymbols {
    names: Names,
    /// The kernel itself comes first.
    modules: Vec<Module>,
    generated: BTreeMap<u64, GeneratedCode>,
    modules_checked: bool,
    /// Holds until a module comes or goes.
    found: Cache<u64, KernelFrame>,
}

impl Default for KernelSymbols {
    fn default() -> Self {
        Self::with_names(Names::Unavailable, 0..0, "")
    }
}

#[derive(PartialEq)]
struct Module {
    name: Arc<str>,
    addresses: Range<u64>,
}

impl KernelSymbols {
    /// Of the running kernel, which gives no names if it hides its addresses from us.
    pub fn running(ask: Option<Ask>) -> Self {
        // Modules first: one that arrives in between is then noticed as a change.
        let modules = read("/proc/modules");
        let Some(mut ask) = ask else { return Self::listed(running_list(), &modules) };
        match kallsyms().map_or(0, list::core_start) {
            0 => Self::default(),
            start => {
                let core = start..names::core_end(&mut ask, start);
                Self::with_names(Names::Asked(ask), core, &modules)
            }
        }
    }

    fn listed(list: io::Result<List>, modules: &str) -> Self {
        let core = list.as_ref().map_or(0..0, |list| list.core.clone());
        Self::with_names(Names::listed(list), core, modules)
    }

    fn with_names(names: Names, core: Range<u64>, modules: &str) -> Self {
        let core = Module { name: CORE.into(), addresses: core };
        let modules = [core].into_iter().chain(parse_modules(modules)).collect();
        let (generated, found) = (BTreeMap::new(), Cache::new(MAX_FOUND));
        Self { names, modules, generated, modules_checked: false, found }
    }

    /// Takes the list of a kernel that lay `shift` higher when it ran. Of the modules that are loaded now, only
    /// those at `module_starts` count.
    pub fn use_list(&mut self, kallsyms: &str, shift: u64, module_starts: &[u64]) {
        let list = List::read(kallsyms.as_bytes(), shift);
        let generated = std::mem::take(&mut self.generated);
        *self = Self { generated, modules_checked: true, ..Self::listed(list, &read("/proc/modules")) };
        self.modules
            .retain(|module| *module.name == *CORE || module_starts.contains(&module.addresses.start));
    }

    /// For code that was there before we began, which the kernel knows by a better name.
    pub fn add_listed(&mut self, mut code: GeneratedCode) {
        let start = code.addresses.start;
        if let Some(found) = self.names.find(start).filter(|found| found.start == start) {
            code.name = found.name;
        }
        self.add(code);
    }

    pub fn add(&mut self, code: GeneratedCode) {
        self.remove(&code.addresses);
        if self.generated.len() < MAX_GENERATED {
            self.generated.insert(code.addresses.start, code);
        }
    }

    pub fn remove(&mut self, addresses: &Range<u64>) {
        while let Some((&start, old)) = self.generated.range(..addresses.end).next_back()
            && old.addresses.end > addresses.start
        {
            self.generated.remove(&start);
        }
    }

    /// Makes the next address outside the kernel itself check whether modules have come or gone.
    pub fn time_has_passed(&mut self) {
        self.modules_checked = false;
    }

    /// Leaf first. Unnamed frames in a row become one.
    pub fn stack(&mut self, addresses: &[u64]) -> Vec<KernelFrame> {
        let mut frames: Vec<KernelFrame> = Vec::with_capacity(addresses.len());
        for &address in addresses {
            // A call may end its function. Code under an entry stub was interrupted instead.
            let after_call =
                frames.last().is_some_and(|callee| !callee.name.as_deref().is_some_and(is_entry_stub));
            frames.push(self.find(address.wrapping_sub(after_call.into())));
        }
        frames.dedup_by(|one, other| one == other && one.name.is_none());
        frames
    }

    fn find(&mut self, address: u64) -> KernelFrame {
        let generated = self.generated.range(..=address).next_back();
        if let Some((start, code)) = generated.filter(|(_, code)| code.addresses.contains(&address)) {
            let name = Some(code.name.as_str().into());
            return KernelFrame { module: "[bpf]".into(), name, offset: address - start };
        }
        let mut frame = self.find_named(address);
        let may_have_changed = frame.as_ref().is_none_or(|frame| *frame.module != *CORE);
        if may_have_changed && !std::mem::replace(&mut self.modules_checked, true) && self.follow_modules() {
            frame = self.find_named(address);
        }
        frame.unwrap_or(KernelFrame { module: UNKNOWN.into(), name: None, offset: 0 })
    }

    /// Returns whether any has come or gone.
    fn follow_modules(&mut self) -> bool {
        let modules: Vec<_> = parse_modules(&read("/proc/modules")).collect();
        if self.modules[0].addresses.is_empty() || modules == self.modules[1..] {
            return false;
        }
        self.modules.splice(1.., modules);
        self.found.clear();
        if let Names::Listed(_) = self.names {
            self.names = Names::listed(running_list());
        }
        true
    }

    fn find_named(&mut self, address: u64) -> Option<KernelFrame> {
        if let Some(frame) = self.found.get(&address) {
            return Some(frame.clone());
        }
        let found = self.names.find(address)?;
        let holds = |module: &&Module| match found.module.as_deref() {
            // Generated code has no module either.
            Some("") => *module.name == *CORE && module.addresses.contains(&address),
            Some(name) => *module.name == *name,
            None => module.addresses.contains(&address),
        };
        // A module's size includes data that lies elsewhere, so ranges can overlap: the nearest start wins.
        let module = self.modules.iter().filter(holds).max_by_key(|module| module.addresses.start)?;
        found.start.checked_sub(module.addresses.start)?;
        let (module, offset) = (module.name.clone(), address - module.addresses.start);
        let frame = KernelFrame { module, name: Some(demangle(&found.name).into()), offset };
        Some(self.found.insert(address, frame).clone())
    }
}

fn is_entry_stub(name: &str) -> bool {
    name.starts_with("asm_")
        || matches!(name.strip_prefix("el1h_64_"), Some("irq" | "fiq" | "sync" | "error"))
}

fn kallsyms() -> io::Result<impl BufRead> {
    fs::File::open("/proc/kallsyms").map(BufReader::new)
}

fn running_list() -> io::Result<List> {
    List::read(kallsyms()?, 0)
}

/// `None` if it is hidden.
pub fn symbol_address(kallsyms: &str, name: &str) -> Option<u64> {
    let before = &kallsyms[..kallsyms.find(&format!(" {name}\n"))?];
    let digits = before.rsplit('\n').next()?.split(' ').next()?;
    u64::from_str_radix(digits, 16).ok().filter(|&address| address != 0)
}

/// Of the running kernel; empty if it has none.
pub fn kernel_build_id() -> Vec<u8> {
    /// How a note of 20 bytes of that type starts.
    const START: &[u8] = b"\x04\0\0\0\x14\0\0\0\x03\0\0\0GNU\0";
    let notes = fs::read("/sys/kernel/notes").unwrap_or_default();
    let id = memchr::memmem::find(&notes, START).and_then(|at| notes[at + START.len()..].get(..20));
    id.unwrap_or_default().into()
}

fn read(path: &str) -> String {
    String::from_utf8_lossy(&fs::read(path).unwrap_or_default()).into()
}

fn parse_modules(text: &str) -> impl Iterator<Item = Module> {
    text.lines().filter_map(|line| {
        let fields: Vec<_> = line.split(' ').collect();
        let [name, size, _users, _needed_by, "Live" | "Unloading", start, ..] = fields[..] else {
            return None;
        };
        let start = u64::from_str_radix(start.strip_prefix("0x")?, 16).ok()?;
        let addresses = start..start.checked_add(size.parse().ok()?)?;
        Some(Module { name: format!("[{name}]").into(), addresses })
    })
}

#[cfg(test)]
mod tests;
