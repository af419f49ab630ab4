//! Whether a binary holds Perl, and where that build keeps things.

use std::ffi::CStr;
use std::ops::Range;

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol};
use profiler_common::address::ElfAddress;
use profiler_common::runtime::perl::{Interpreter, Layout};
use profiler_common::runtime::{RuntimeBinary, member};

use super::layouts::LAYOUTS;
use super::run_loops::{ENTRIES, Entries};
use crate::binary::{self, Binary};
use crate::runtimes::file_memory::FileMemory;
use crate::runtimes::runtime::runtime_binary;
use crate::runtimes::tls;

/// Every Perl that can load an XS module exports this, and no such module defines it.
const MARK: &str = "Perl_runops_standard";

/// The settings of one binary that holds Perl. The BPF program sees only the first.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Build {
    pub interpreter: Interpreter,
    pub entries: Entries,
}

/// The ELF addresses of what a binary exports.
type Exports<'a> = HashMap<&'a str, Range<u64>>;

pub fn recognize(binary: &Binary) -> Result<Option<RuntimeBinary>, String> {
    let Some(names) = binary.layout.section(".dynstr") else { return Ok(None) };
    let examine = |bytes: &[u8]| {
        // Other binaries must cost next to nothing.
        memchr::memmem::find(names.extent.bytes(bytes), MARK.as_bytes())?;
        let exports = exports(bytes).filter(|exports| exports.contains_key(MARK))?;
        Some(examine(&binary.layout, bytes, &exports))
    };
    binary.file.read(examine).flatten().transpose()
}

fn exports(bytes: &[u8]) -> Option<Exports<'_>> {
    let file = ElfFile64::<LittleEndian>::parse(bytes).ok()?;
    let defined = file.dynamic_symbols().filter(|symbol| symbol.is_definition());
    let place = |start: u64, size| start..start.saturating_add(size);
    Some(defined.filter_map(|it| Some((it.name().ok()?, place(it.address(), it.size())))).collect())
}

fn examine(elf: &binary::Layout, bytes: &[u8], exports: &Exports) -> Result<RuntimeBinary, String> {
    let memory = FileMemory(elf, bytes);
    let address = |name| exports.get(name).and_then(|it| u32::try_from(it.start).ok());
    let [major, minor] =
        ["PL_revision", "PL_version"].map(|name| address(name).map(|at| member::<u8>(&memory, 0, at)));
    let (major, minor) = major.zip(minor).ok_or("a Perl that does not say its version")?;
    let refuse = |kind: &str| format!("{kind}Perl {major}.{minor}");
    let mut layout = layout_of(major, minor.into()).ok_or_else(|| refuse(""))?;
    // Wider numbers move the members of a glob.
    let options = exports.get("PL_bincompat_options").and_then(|it| c_string(elf, bytes, it.start));
    if options.is_some_and(|it| it.contains("USE_LONG_DOUBLE") || it.contains("USE_QUADMATH")) {
        return Err(refuse("a build with long doubles of "));
    }
    let mut build = || {
        let key = match address("PL_curcop") {
            Some(cop) => {
                (layout.current_cop, layout.current_stack) = (cop, address("PL_curstackinfo")?);
                0
            }
            None => address("PL_thr_key")?.into(),
        };
        let op = |name| op_number(elf, bytes, exports.get("PL_op_name")?.clone(), name);
        (layout.nextstate_op, layout.dofile_op) = (op("nextstate")?, op("dofile")?);
        let current = tls::by_symbol(elf, bytes, "PL_current_context").unwrap_or_default();
        let interpreter = Interpreter { current, key, abi: tls::abi(elf, bytes)?, layout };
        let mut entries = Entries::zeroed();
        for (offsets, (name, _)) in entries.0.iter_mut().zip(ENTRIES) {
            *offsets = file_offsets(elf, exports.get(name)?)?;
        }
        runtime_binary(elf, &Build { interpreter, entries })
    };
    build().ok_or_else(|| refuse("an unusual build of "))
}

/// A release between two rows of the table has the later one's layout, but for where it keeps a stash's name.
fn layout_of(major: u8, minor: u32) -> Option<Layout> {
    // An odd number is a version in development.
    if major != 5 || minor < LAYOUTS[0].minor || minor % 2 == 1 {
        return None;
    }
    let next = LAYOUTS.iter().find(|layout| layout.minor >= minor)?;
    let previous = LAYOUTS.iter().rfind(|layout| layout.minor <= minor)?;
    Some(Layout { minor, hv_aux: previous.hv_aux, ..*next })
}

/// Each release adds ops, and so changes the numbers of others. `names` is an array of pointers to strings.
fn op_number(elf: &binary::Layout, bytes: &[u8], names: Range<u64>, wanted: &str) -> Option<u32> {
    /// An op's number has nine bits.
    const MAX_OPS: usize = 512;
    let pointers = names.step_by(8).take(MAX_OPS).map_while(|at| elf.pointer_at(bytes, ElfAddress(at)));
    let mut names = pointers.map(|pointer| c_string(elf, bytes, pointer));
    names.position(|name| name == Some(wanted)).map(|number| number as u32)
}

fn c_string<'a>(elf: &binary::Layout, bytes: &'a [u8], address: u64) -> Option<&'a str> {
    CStr::from_bytes_until_nul(elf.starting_at(ElfAddress(address))?.bytes(bytes)).ok()?.to_str().ok()
}

fn file_offsets(elf: &binary::Layout, addresses: &Range<u64>) -> Option<[u32; 2]> {
    let start = elf.starting_at(ElfAddress(addresses.start))?.offset.0;
    let end = start.checked_add(addresses.end - addresses.start)?;
    Some([start.try_into().ok()?, end.try_into().ok()?])
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_releases_within_the_table_have_a_layout() {
        let known: Vec<_> = (0..100).filter(|&minor| layout_of(5, minor).is_some()).collect();
        assert_eq!((known, layout_of(7, 36)), (vec![32, 34, 36, 38, 40, 42, 44], None));
        assert_eq!([34, 38].map(|minor| layout_of(5, minor).unwrap().hv_aux != 0), [false, true]);
    }

    /// This is why the releases between them can be read without their headers.
    #[test]
    fn the_rows_from_5_36_on_agree() {
        for row in &LAYOUTS[2..] {
            assert_eq!(Layout { minor: 36, ..*row }, LAYOUTS[1]);
        }
    }
}
