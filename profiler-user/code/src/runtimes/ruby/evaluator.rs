//! Finding `rb_vm_exec` in a stripped binary. From 3.3 on it is not exported.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions};
use profiler_common::address::ElfAddress;
use profiler_support::arch::Arch;

use crate::binary::Layout;
use crate::unwind::arm64::decode::{Instruction, decode, words};
use crate::unwind::function_at;

const MAX_CALLER_BYTES: u64 = 4096;

/// `callers` are `rb_iseq_eval` and `rb_iseq_eval_main`. Each sets up a frame in its own way and then runs it, so the
/// evaluator is the largest function that both call.
pub fn called_by_both(layout: &Layout, file: &[u8], callers: [Range<u64>; 2]) -> Option<Range<u64>> {
    let [first, second] = callers.map(|caller| branch_targets(layout, file, &caller).unwrap_or_default());
    // All of the PLT counts as one function.
    let text = layout.section(".text").map(|section| section.extent.addresses());
    let is_in_text = |target: u64| text.as_ref().is_none_or(|text| text.contains(&ElfAddress(target)));
    let shared = first.into_iter().filter(|&target| second.contains(&target) && is_in_text(target));
    let functions =
        shared.filter_map(|target| function_at(layout, file, target).filter(|it| it.start == target));
    functions.max_by_key(|function| function.end - function.start)
}

fn branch_targets(layout: &Layout, file: &[u8], function: &Range<u64>) -> Option<Vec<u64>> {
    let bytes = (function.end - function.start).min(MAX_CALLER_BYTES);
    let code = layout.starting_at(ElfAddress(function.start))?.bytes(file).get(..bytes as usize)?;
    Some(match layout.arch? {
        Arch::X86_64 => {
            let instructions = Decoder::with_ip(64, code, function.start, DecoderOptions::NONE).into_iter();
            instructions.map(|it| it.near_branch_target()).filter(|&target| target != 0).collect()
        }
        Arch::Arm64 => {
            let target = |(word, index): (u32, i64)| match decode(word) {
                Instruction::Call(Some(distance)) | Instruction::Jump(distance) => {
                    Some(function.start.wrapping_add_signed(4 * (index + distance)))
                }
                _ => None,
            };
            words(code).zip(0..).filter_map(target).collect()
        }
    })
}
