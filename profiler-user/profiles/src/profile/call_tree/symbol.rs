//! A function or a process as one line of text, the key under which trees and indexes hold it.

use std::fmt::Write;

use foldhash::HashMap;

use crate::profile::identity::suffixes;
use crate::profile::{CodeKind, FrameTable, Glob, Origin, printable};

// The kinds of symbols. Indexes on disk hold these letters, and the page knows them.
pub(super) const ROOT: &str = "r";
pub(super) const PROCESS: &str = "p";
pub(crate) const NATIVE: &str = "n";
pub(crate) const KERNEL: &str = "k";
pub(crate) const JIT: &str = "j";
pub(crate) const INTERPRETED: &str = "i";
const UNNAMED: &str = "u";

const SCRIPT_ENDINGS: [&str; 6] = [".py", ".rb", ".php", ".lua", ".pl", ".pm"];

/// Its parts are printable in a key, so tabs can join them.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol<'a> {
    pub kind: &'a str,
    pub binary: &'a str,
    /// With the suffix that a clash in its own profile gave it.
    pub name: &'a str,
    /// A key keeps these two, since a sum of profiles may have other clashes.
    plain_name: &'a str,
    origin: Origin<'a>,
}

impl<'a> Symbol<'a> {
    pub fn of_key(key: &'a str) -> Self {
        let mut parts = key.split('\t');
        let [kind, binary, name, suffix_bytes, symbol, file, start_line, build] =
            [(); 8].map(|()| parts.next().unwrap_or_default());
        let plain_name = name.get(..name.len().saturating_sub(suffix_bytes.parse().unwrap_or(0)));
        let origin = Origin { symbol, file, start_line: start_line.parse().unwrap_or(0), build };
        Self { kind, binary, name, plain_name: plain_name.unwrap_or(name), origin }
    }

    fn key(self) -> String {
        let mut key = format!("{}\t{}\t{}", self.kind, printable(self.binary), printable(self.name));
        let Origin { symbol, file, start_line, build } = self.origin;
        let suffix = printable(&self.name[self.plain_name.len()..]);
        if !(symbol.is_empty() && file.is_empty() && suffix.is_empty()) {
            // Without a file the build tells little, and each release would add all of its functions to a sum again.
            let [symbol, build, file] =
                [symbol, if file.is_empty() { "" } else { build }, file].map(printable);
            write!(key, "\t{}\t{symbol}\t{file}\t{start_line}\t{build}", suffix.len()).ok();
        }
        key
    }

    pub fn is_function(self) -> bool {
        ![ROOT, PROCESS].contains(&self.kind)
    }

    /// Whether some sum of profiles may show it under this name.
    pub fn is_called(self, name: &str) -> bool {
        name == self.name
            || name.starts_with(self.plain_name)
                && self.origin.spellings(self.plain_name).iter().any(|spelling| spelling == name)
    }

    pub fn is_named_by(self, glob: &Glob) -> bool {
        glob.names(self.name) || glob.names_with_suffix(self.plain_name, self.origin)
    }
}

impl FrameTable<'_> {
    /// The key of a frame's [`Symbol`].
    pub fn key(&self, index: u32) -> String {
        let (frame, definition) = (&self.frames[index as usize], self.definition(index));
        let (name, plain_name) = (&*frame.name, self.plain_name(index));
        let kind = kind_of(plain_name, definition.file, frame.kind);
        Symbol { kind, binary: frame.binary, name, plain_name, origin: definition.origin }.key()
    }
}

/// For keys from any number of profiles, the keys that their sum needs. The keys of one function become equal.
pub fn distinct_keys(keys: &[&str]) -> Vec<String> {
    let symbols: Vec<_> = keys.iter().map(|key| Symbol::of_key(key)).collect();
    let mut namesakes = HashMap::<_, Vec<usize>>::default();
    for (index, symbol) in symbols.iter().enumerate() {
        namesakes.entry((symbol.kind, symbol.binary, symbol.plain_name)).or_default().push(index);
    }
    let mut distinct: Vec<String> = keys.iter().map(|&key| key.into()).collect();
    for indices in namesakes.values() {
        if let [only] = indices[..]
            && symbols[only].name == symbols[only].plain_name
        {
            continue;
        }
        let origins: Vec<_> = indices.iter().map(|&index| symbols[index].origin).collect();
        let mut functions = HashMap::<_, Vec<usize>>::default();
        for (&index, suffix) in indices.iter().zip(suffixes(&origins)) {
            functions.entry(suffix).or_default().push(index);
        }
        for (suffix, indices) in functions {
            let rows = indices.iter().map(|&index| symbols[index]);
            let Some(best) = rows.max_by_key(|symbol| symbol.origin.detail()) else { continue };
            let key = Symbol { name: &format!("{}{suffix}", best.plain_name), ..best }.key();
            indices.into_iter().for_each(|index| distinct[index].clone_from(&key));
        }
    }
    distinct
}

/// What the page and the SVG colour a frame by. Kernel code counts as such even without a name.
pub(crate) fn kind_of(name: &str, file: &str, code: Option<CodeKind>) -> &'static str {
    let is_marker = name.starts_with('[') && name.ends_with(']');
    let is_address = name
        .rsplit('+')
        .next()
        .and_then(|tail| tail.strip_prefix("0x"))
        .is_some_and(|digits| digits.bytes().all(|byte| byte.is_ascii_hexdigit()));
    // Python's perf trampolines are named `py::function:file`.
    let is_script = name.starts_with("py::") && code == Some(CodeKind::Jit)
        || SCRIPT_ENDINGS.iter().any(|ending| file.ends_with(ending));
    match code {
        Some(CodeKind::Kernel) => KERNEL,
        _ if is_marker || is_address => UNNAMED,
        _ if is_script => INTERPRETED,
        Some(CodeKind::Runtime) => INTERPRETED,
        Some(CodeKind::Jit) => JIT,
        Some(CodeKind::Native) | None => NATIVE,
    }
}
