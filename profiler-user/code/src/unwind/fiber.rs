//! Where the stack of one of PHP's fibers begins.
//!
//! PHP switches stacks with Boost.Context. Its `make_fcontext` has no unwind information and may have no symbol, and
//! makes a fiber's first function seem to return into it.

use std::ops::Range;

use memchr::memmem;
use profiler_common::address::ElfAddress;
use profiler_common::unwind::Rule;
use profiler_support::arch::Arch;

use super::code::Span;
use crate::binary::Layout;

/// The code before that return address, and the code at it, which calls `_exit(0)`.
fn landings(arch: Arch) -> &'static [(&'static [u8], &'static [u8])] {
    match arch {
        // push rbp; jmp rbx | xor rdi, rdi; call. The second begins with endbr64.
        Arch::X86_64 => {
            &[(b"\x55\xff\xe3", b"\x48\x31\xff\xe8"), (b"\x55\xff\xe3", b"\xf3\x0f\x1e\xfa\x48\x31\xff\xe8")]
        }
        // str x1, [x0, #0x98]; ret | mov x0, #0
        Arch::Arm64 => &[(b"\x01\x4c\x00\xf9\xc0\x03\x5f\xd6", b"\x00\x00\x80\xd2")],
    }
}

/// The rule for the byte before the return address, if that is among the wanted addresses.
pub fn rules(layout: &Layout, arch: Arch, file: &[u8], wanted: &Range<u64>) -> Vec<Span> {
    const MARGIN: u64 = 16;
    let start = wanted.start.saturating_sub(MARGIN);
    let code = layout.starting_at(ElfAddress(start)).map_or(&[][..], |rest| rest.bytes(file));
    let code = &code[..code.len().min((wanted.end - start).saturating_add(MARGIN) as usize)];
    let find = |&(before, after): &(&[u8], &[u8])| {
        let address = start + (memmem::find(code, &[before, after].concat())? + before.len()) as u64;
        Some((address - 1..address, Rule::ENTRY))
    };
    landings(arch).iter().filter_map(find).collect()
}
