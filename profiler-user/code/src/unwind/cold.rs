//! Finding the code that a compiler has moved out of a function because it seldom runs.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl};
use profiler_common::address::ElfAddress;
use profiler_support::arch::Arch;

use super::fde::{Findings, FrameSection};
use crate::binary::Layout;

/// Its symbol may have been stripped, but it has an FDE of its own, and the function branches to it. GCC splits
/// functions only on x86-64.
pub fn cold_part(layout: &Layout, file: &[u8], function: &Range<u64>) -> Option<Range<u64>> {
    if layout.arch != Some(Arch::X86_64) {
        return None;
    }
    let rest = layout.starting_at(ElfAddress(function.start))?.bytes(file);
    let code = rest.get(..(function.end - function.start) as usize)?;
    let target = Decoder::with_ip(64, code, function.start, DecoderOptions::NONE)
        .into_iter()
        .filter(|instruction| instruction.flow_control() == FlowControl::ConditionalBranch)
        .map(|branch| branch.near_branch_target())
        .find(|target| !function.contains(target))?;
    function_at(layout, file, target)
}

/// The function around an ELF address, as far as its FDE says.
pub fn function_at(layout: &Layout, file: &[u8], address: u64) -> Option<Range<u64>> {
    let mut findings = Findings::default();
    FrameSection::eh_frame(layout, file)?.look(
        file,
        &(address..address.saturating_add(1)),
        None,
        &mut findings,
    );
    findings.functions.into_iter().find(|function| function.contains(&address))
}

#[cfg(all(test, target_arch = "x86_64"))]
mod tests {
    use std::process::Command;

    use object::{Object, ObjectSymbol};

    use super::*;

    const SOURCE: &str = "__attribute__((cold)) void complain(int); void work(void);
        int split(int n) { if (n < 0) { complain(n); complain(-n); } work(); return n; }
        int whole(int n) { if (n < 0) work(); return n; }";

    #[test]
    fn a_cold_part_is_where_its_symbol_says() {
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("parts.c"), SOURCE).unwrap();
        let mut gcc = Command::new("gcc");
        gcc.args(["-O2", "-shared", "-fPIC", "parts.c", "-o", "parts.so"]).current_dir(&folder);
        assert!(gcc.status().unwrap().success());
        let file = std::fs::read(folder.path().join("parts.so")).unwrap();
        let (layout, elf) = (Layout::parse(&file).unwrap(), object::File::parse(&*file).unwrap());
        let addresses =
            |name| elf.symbol_by_name(name).map(|it| it.address()..it.address() + it.size()).unwrap();
        assert_eq!(cold_part(&layout, &file, &addresses("split")), Some(addresses("split.cold")));
        assert_eq!(cold_part(&layout, &file, &addresses("whole")), None);
    }
}
