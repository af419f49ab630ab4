//! Whether a binary is CoreCLR, and which version. That is `libcoreclr.so`, or a single-file program.

use std::ops::RangeInclusive;

use bytemuck::{Pod, Zeroable};
use memchr::memmem;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol};
use profiler_common::runtime::RuntimeBinary;

use crate::binary::Binary;
use crate::runtimes::runtime::{Unsupported, runtime_binary};

const VERSIONS: RangeInclusive<u32> = 8..=10;
const DAC_TABLE: &[u8] = b"g_dacTable";
const DESCRIPTOR: &[u8] = b"DotNetRuntimeContractDescriptor";

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Build {
    /// ELF addresses. .NET 8 has no descriptor, so that one can be 0.
    pub dac_table: u64,
    pub descriptor: u64,
    pub version: u64,
}

pub fn recognize(binary: &Binary) -> Result<Option<RuntimeBinary>, Unsupported> {
    // Other binaries must cost next to nothing.
    let Some(exports) = binary.layout.section(".dynstr").filter(|_| binary.layout.arch.is_some()) else {
        return Ok(None);
    };
    let found = binary.file.read(|bytes| {
        memmem::find(exports.extent.bytes(bytes), DAC_TABLE)?;
        let file = ElfFile64::<LittleEndian>::parse(bytes).ok()?;
        let address = |name| {
            let mut symbols = file.dynamic_symbols();
            symbols.find(|it| it.is_definition() && it.name_bytes() == Ok(name)).map(|it| it.address())
        };
        let mut data = [".data", ".rodata"].into_iter().filter_map(|name| binary.layout.section(name));
        let version = data.find_map(|section| major_version(section.extent.bytes(bytes)));
        Some((address(DAC_TABLE)?, address(DESCRIPTOR).unwrap_or(0), version))
    });
    match found.flatten() {
        None => Ok(None),
        Some((dac_table, descriptor, Some(version))) if VERSIONS.contains(&version) => {
            Ok(runtime_binary(&binary.layout, &Build { dac_table, descriptor, version: version.into() }))
        }
        Some((.., Some(version))) => Err(Unsupported(format!(".NET {version}"))),
        Some((.., None)) => Err(Unsupported("a .NET that does not say its version".into())),
    }
}

/// From a text such as `@(#)Version 8.0.1525.16413`.
pub fn major_version(data: &[u8]) -> Option<u32> {
    const MARK: &[u8] = b"@(#)Version ";
    let rest = &data[memmem::find(data, MARK)? + MARK.len()..];
    str::from_utf8(rest.split(|&byte| byte == b'.').next()?).ok()?.parse().ok()
}
