//! From the words of `perf script` to a profile's rows.

use profiler_support::cache::Cache;

use super::syntax::{FrameLine, is_ids, last_word};
use crate::profile::{Builder, CodeKind, Function, Label, Location, demangle};

/// The size of each cache of text.
const CACHE_BYTES: usize = 96 << 20;

#[derive(Clone, Copy)]
pub struct KnownFrame {
    pub location: u32,
    pub is_inlined: bool,
}

/// Most lines have been seen before, and cost one look-up. That is a `peek`, since reordering would slow it down.
pub struct Rows {
    pub builder: Builder,
    frames: Cache<Box<[u8]>, KnownFrame>,
    functions: Cache<Box<[u8]>, u32>,
    tasks: Cache<Box<[u8]>, u32>,
}

impl Default for Rows {
    fn default() -> Self {
        Self { builder: Builder::default(), frames: cache(), functions: cache(), tasks: cache() }
    }
}

fn cache<T>() -> Cache<Box<[u8]>, T> {
    Cache::weighted(CACHE_BYTES, |text, _| text.len() + 80)
}

impl Rows {
    #[inline]
    pub fn known_frame(&self, line: &[u8]) -> Option<KnownFrame> {
        self.frames.peek(line).copied()
    }

    pub fn add_frame(&mut self, line: &[u8], frame: &FrameLine) -> KnownFrame {
        let binary = String::from_utf8_lossy(frame.binary.unwrap_or_default());
        let path = path_of(&binary);
        let (function, address) = if matches!(frame.symbol, b"" | b"[unknown]") {
            let name = path.as_deref().and_then(|path| path.rsplit('/').next()).unwrap_or("unknown");
            let name = format!("[{}]", name.trim_matches(['[', ']']));
            (self.builder.function(Function::named(name)), frame.address)
        } else {
            // Kernel addresses would give away where the kernel lies.
            let is_kernel = path.as_deref().map(CodeKind::of_path) == Some(CodeKind::Kernel);
            (self.function(frame.symbol), if is_kernel { 0 } else { frame.address })
        };
        let mapping = path.map(|path| self.builder.binary(&path));
        let known = KnownFrame {
            location: self.builder.frame(function, mapping, address),
            is_inlined: binary == "inlined",
        };
        *self.frames.insert(line.into(), known)
    }

    fn function(&mut self, symbol: &[u8]) -> u32 {
        self.functions.peek(symbol).copied().unwrap_or_else(|| {
            let function = self.builder.function(demangle::printed(&String::from_utf8_lossy(symbol)));
            *self.functions.insert(symbol.into(), function)
        })
    }

    /// perf prints `(inlined)` in place of the binary, which is that of the next frame at the same address.
    pub fn place_inlined(&mut self, stack: &mut [u32], inlined: &[usize]) {
        for &at in inlined.iter().rev() {
            let Some(&caller) = stack.get(at + 1) else { continue };
            let (own, caller) = (self.builder.location_at(stack[at]), self.builder.location_at(caller));
            if own.address == caller.address {
                stack[at] = self.builder.location(Location { mapping: caller.mapping, ..own.clone() });
            }
        }
    }

    /// From `comm`, `comm tid` or `comm pid/tid`.
    pub fn label_set(&mut self, task: &[u8]) -> u32 {
        if let Some(&known) = self.tasks.peek(task) {
            return known;
        }
        let (comm, ids) = Some(last_word(task)).filter(|(_, ids)| is_ids(ids)).unwrap_or((task, b""));
        let (comm, ids) = (String::from_utf8_lossy(comm), String::from_utf8_lossy(ids));
        let (pid, tid) = ids.split_once('/').unwrap_or(("", &ids));
        let labels =
            [("comm", &*comm), ("pid", pid), ("tid", tid)].into_iter().filter(|(_, text)| !text.is_empty());
        let set = self.builder.label_set(labels.map(|(key, text)| Label::text(key, text)).collect());
        *self.tasks.insert(task.into(), set)
    }
}

/// The name that a recording gives the same binary.
fn path_of(binary: &str) -> Option<String> {
    let path = binary.strip_suffix(" (deleted)").unwrap_or(binary);
    let file = path.rsplit('/').next().unwrap_or_default();
    let module = [".ko", ".ko.xz", ".ko.gz", ".ko.zst"].iter().find_map(|ending| file.strip_suffix(ending));
    Some(match (file, module) {
        ("" | "[unknown]" | "unknown" | "inlined", _) => return None,
        (_, Some(module)) => format!("[{module}]"),
        _ if file == "vmlinux" || file.starts_with("vmlinux-") => "[kernel.kallsyms]".into(),
        _ if file.starts_with("perf-") && file.ends_with(".map") || file.starts_with("[JIT]") => {
            "[jit]".into()
        }
        _ if file.starts_with("jitted-") && file.ends_with(".so") => "[jit]".into(),
        _ => path.into(),
    })
}
