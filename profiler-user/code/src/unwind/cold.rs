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
    let mut findings = Findings::default();
    FrameSection::eh_frame(layout, file)?.look(
        file,
        &(target..target.saturating_add(1)),
        None,
        &mut findings,
    );
    findings.functions.into_iter().find(|part| part.contains(&target))
}
