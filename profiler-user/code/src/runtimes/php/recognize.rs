//! Whether a binary holds PHP, and where that build keeps things.

use memchr::memmem;
use object::read::elf::ElfFile64;
use object::{LittleEndian as LE, Object, ObjectSymbol, elf};
use profiler_common::address::ElfAddress;
use profiler_common::runtime::RuntimeBinary;
use profiler_common::runtime::php::{Engine, Layout};
use profiler_common::runtime::tls::ThreadLocal;

use super::jit;
use super::layouts::LAYOUTS;
use crate::binary;
use crate::runtimes::runtime::runtime_binary;
use crate::runtimes::{counted, tls};

/// The engine alone has more code than this, so smaller binaries cost nothing.
const MIN_CODE_BYTES: u64 = 1 << 20;
/// Every build has the header that it sends, whatever `expose_php` says.
const BEFORE_VERSION: &str = "X-Powered-By: PHP/";

pub fn examine(elf: &binary::Layout, bytes: &[u8]) -> Result<Option<RuntimeBinary>, String> {
    if elf.code().map(|segment| segment.size).sum::<u64>() < MIN_CODE_BYTES {
        return Ok(None);
    }
    let Ok(file) = ElfFile64::<LE>::parse(bytes) else { return Ok(None) };
    let export = |name| file.dynamic_symbols().find(|it| it.name() == Ok(name) && it.is_definition());
    let Some(evaluator) = export("execute_ex") else { return Ok(None) };
    let (globals, is_threaded) = match (export("executor_globals"), export("executor_globals_offset")) {
        (Some(globals), _) => (globals, false),
        (_, Some(offset)) => (offset, true),
        _ if export("zend_execute").is_some() => return Err("a threaded PHP older than 7.4".into()),
        _ => return Ok(None),
    };
    let version = version(elf, bytes).ok_or("a PHP of an unknown version")?;
    let layout = layout_of(version)?;
    let addresses = evaluator.address()..evaluator.address().saturating_add(evaluator.size());
    let engine = || {
        let code =
            elf.starting_at(ElfAddress(addresses.start))?.bytes(bytes).get(..evaluator.size() as usize)?;
        let thread_storage = match is_threaded {
            true => tls::first_read_by(elf, bytes, "zend_is_executing")?,
            false => ThreadLocal::default(),
        };
        let engine = Engine {
            globals: globals.address(),
            globals_slot: slot_of(elf, bytes, globals.index().0).unwrap_or(0),
            thread_storage,
            evaluator: counted::evaluator_parts(elf, bytes, addresses.clone()),
            jit: jit::find_jump(elf.arch?, code, addresses.start).unwrap_or_default(),
            layout,
        };
        runtime_binary(elf, &engine)
    };
    engine().map(Some).ok_or_else(|| format!("an unusual build of PHP {}.{}", layout.major, layout.minor))
}

/// Such as `8.1.2-1ubuntu2`.
fn version<'a>(elf: &binary::Layout, bytes: &'a [u8]) -> Option<&'a str> {
    let data = elf.section(".rodata").map_or(bytes, |section| section.extent.bytes(bytes));
    let rest = &data[memmem::find(data, BEFORE_VERSION.as_bytes())? + BEFORE_VERSION.len()..];
    let length = rest.iter().take(32).take_while(|byte| byte.is_ascii_graphic()).count();
    str::from_utf8(&rest[..length]).ok()
}

fn layout_of(version: &str) -> Result<Layout, String> {
    let patch = |layout: &Layout| version.strip_prefix(&format!("{}.{}.", layout.major, layout.minor));
    match LAYOUTS.iter().find_map(|layout| Some((layout, patch(layout)?))) {
        // Structures change until the first release candidate.
        Some((layout, patch)) if !["0-dev", "0alpha", "0beta"].iter().any(|it| patch.starts_with(it)) => {
            Ok(*layout)
        }
        _ => Err(format!("PHP {version}")),
    }
}

/// The entry in the global offset table for the dynamic symbol with this index.
fn slot_of(elf: &binary::Layout, bytes: &[u8], symbol: usize) -> Option<u64> {
    let relocations = elf.section(".rela.dyn")?.records::<elf::Rela64<LE>>(bytes);
    let is_slot = |it: &&elf::Rela64<LE>| {
        it.r_sym(LE, false) as usize == symbol
            && matches!(it.r_type(LE, false), elf::R_X86_64_GLOB_DAT | elf::R_AARCH64_GLOB_DAT)
    };
    Some(relocations.iter().find(is_slot)?.r_offset.get(LE))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_releases_of_known_versions_have_a_layout() {
        let minor = |version| layout_of(version).map(|layout| layout.minor);
        assert_eq!(["7.4.0", "8.1.2-1ubuntu2", "8.5.0RC1", "8.4.9-dev"].map(minor), [4, 1, 5, 4].map(Ok));
        for version in ["7.3.33", "8.10.1", "9.0.0", "8.5.0beta2", "8.5.0-dev", ""] {
            assert_eq!(minor(version), Err(format!("PHP {version}")));
        }
    }
}
