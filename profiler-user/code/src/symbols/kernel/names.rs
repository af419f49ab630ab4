//! Where the name of a kernel address comes from.

use std::io::BufRead;
use std::ops::Range;

/// What the running kernel prints for an address with `%pS`.
pub type Ask = Box<dyn FnMut(u64) -> Option<String> + Send>;

/// Marks the padding before a function.
const PADDING: &str = "__pfx_";

pub enum Names {
    /// Printing the whole list takes the kernel longer than all the rest of our start.
    Asked(Ask),
    Listed(List),
}

pub struct Found {
    pub name: String,
    pub start: u64,
    /// In brackets; empty for the kernel itself. `None` if only the address can tell.
    pub module: Option<String>,
}

impl Names {
    pub fn find(&mut self, address: u64) -> Option<Found> {
        match self {
            Self::Listed(list) => list.find(address),
            Self::Asked(ask) => {
                let answer = ask(address)?;
                let (place, module) = answer.split_once(' ').unwrap_or((&answer, ""));
                let (name, offset) = place.split_once('/')?.0.rsplit_once("+0x")?;
                Some(Found {
                    name: name.strip_prefix(PADDING).unwrap_or(name).into(),
                    start: address.checked_sub(u64::from_str_radix(offset, 16).ok()?)?,
                    module: Some(module.into()),
                })
            }
        }
    }
}

/// An address past the kernel's own code, and before any that it generates.
pub fn core_end(ask: &mut Ask, start: u64) -> u64 {
    const STEP: usize = 1 << 20;
    const LARGEST_KERNEL: u64 = 1 << 30;
    let limit = start.saturating_add(LARGEST_KERNEL);
    let is_outside =
        |&address: &u64| ask(address).is_none_or(|answer| !answer.contains('+') || answer.contains('['));
    (start..limit).step_by(STEP).find(is_outside).unwrap_or(limit)
}

/// The code symbols of `/proc/kallsyms`.
#[derive(Default)]
pub struct List {
    names: String,
    symbols: Vec<Symbol>,
    pub core: Range<u64>,
}

struct Symbol {
    start: u64,
    name: Range<u32>,
}

impl List {
    pub fn read(mut kallsyms: impl BufRead) -> Self {
        let (mut list, mut bytes) = (Self::default(), Vec::new());
        while kallsyms.read_until(b'\n', &mut bytes).is_ok_and(|length| length > 0) {
            match code_symbol(str::from_utf8(&bytes).unwrap_or_default()) {
                Some((start, "_stext")) => list.core.start = start,
                Some((start, "_etext")) => list.core.end = start,
                Some((start @ 1.., name)) if !name.starts_with(PADDING) && !name.starts_with('$') => {
                    let from = list.names.len() as u32;
                    list.names.push_str(name);
                    list.symbols.push(Symbol { start, name: from..list.names.len() as u32 });
                }
                _ => {}
            }
            bytes.clear();
        }
        // The kernel lists the best of several aliases first.
        list.symbols.sort_by_key(|symbol| symbol.start);
        list.symbols.dedup_by_key(|symbol| symbol.start);
        list
    }

    /// For a kernel that lay this much higher. Its modules lay elsewhere.
    pub fn shift(&mut self, shift: u64) {
        self.symbols.retain(|symbol| shift == 0 || self.core.contains(&symbol.start));
        self.symbols.iter_mut().for_each(|symbol| symbol.start = symbol.start.wrapping_add(shift));
        self.core = self.core.start.wrapping_add(shift)..self.core.end.wrapping_add(shift);
    }

    fn find(&self, address: u64) -> Option<Found> {
        let symbol = self.symbols[..self.symbols.partition_point(|symbol| symbol.start <= address)].last()?;
        let name = &self.names[symbol.name.start as usize..symbol.name.end as usize];
        // Where generated code ends is not listed, and unlisted code lies between it.
        let is_generated = name.starts_with("bpf_prog_") && !self.core.contains(&symbol.start);
        Some(Found { name: name.into(), start: symbol.start, module: is_generated.then(|| "[bpf]".into()) })
    }
}

/// Where the kernel's own code starts, which is near the top of the list; 0 if that is hidden.
pub fn core_start(kallsyms: impl BufRead) -> u64 {
    let start =
        |line: String| code_symbol(&line).filter(|&(_, name)| name == "_stext").map(|(start, _)| start);
    kallsyms.lines().map_while(Result::ok).find_map(start).unwrap_or(0)
}

fn code_symbol(line: &str) -> Option<(u64, &str)> {
    let mut fields = line.split_ascii_whitespace();
    let (start, kind, name) = (fields.next()?, fields.next()?, fields.next()?);
    // On arm64 the end of the code counts as data.
    let is_code = matches!(kind, "t" | "T" | "w" | "W") || name == "_etext";
    is_code.then_some((u64::from_str_radix(start, 16).ok()?, name))
}
