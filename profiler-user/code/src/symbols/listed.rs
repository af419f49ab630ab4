//! The names that a tool finds which reads only symbol tables.

use profiler_common::address::ElfAddress;
use profiler_profiles::demangle;

use super::table::SymbolTable;
use crate::binary::{Binary, DebugFinder, Layout, MappedFile};

/// One for each of the binary's own addresses.
pub fn listed_names(binary: &Binary, finder: &DebugFinder, addresses: &[ElfAddress]) -> Vec<Option<String>> {
    let in_file = |file: &MappedFile, layout: &Layout| {
        file.read(|bytes| {
            let table = SymbolTable::parse(layout, bytes);
            let name =
                |&address| Some(demangle::function(&table.find(bytes, address)?.name, String::new()).name);
            addresses.iter().map(name).collect()
        })
    };
    let debug = binary.layout.section(".symtab").is_none().then(|| finder.find(binary).ok()?).flatten();
    let (file, layout) = debug.as_ref().map_or((&binary.file, &binary.layout), |it| (&it.file, &it.layout));
    in_file(file, layout).unwrap_or_else(|| vec![None; addresses.len()])
}
