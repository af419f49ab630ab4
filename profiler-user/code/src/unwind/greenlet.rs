//! Where the stack of one of Python's greenlets begins.
//!
//! Greenlets take turns on their thread's stack. What lies above one's first function is what some other greenlet has
//! left there, although the unwind information leads on into it.

use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol};
use profiler_common::unwind::Rule;

use super::code::Span;
use crate::binary::Binary;

/// How the first function's symbol starts. Before greenlet 2.0 it was the second of these.
const FIRST_FUNCTIONS: [&str; 2] = ["_ZN8greenlet12UserGreenlet15inner_bootstrap", "g_initialstub"];

pub fn rules(binary: &Binary, file: &[u8]) -> Vec<Span> {
    if !binary.name().starts_with("_greenlet.") {
        return Vec::new();
    }
    let Ok(elf) = ElfFile64::<LittleEndian>::parse(file) else { return Vec::new() };
    let is_first = |name: &str| FIRST_FUNCTIONS.iter().any(|first| name.starts_with(first));
    (elf.dynamic_symbols().chain(elf.symbols()))
        .filter(|symbol| symbol.is_definition() && symbol.name().is_ok_and(is_first))
        .map(|symbol| (symbol.address()..symbol.address().saturating_add(symbol.size()), Rule::ENTRY))
        .collect()
}
