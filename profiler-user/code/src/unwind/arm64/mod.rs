//! The sources of rules for arm64.

pub(super) mod cfi;
pub(crate) mod decode;
pub(super) mod go;
pub(super) mod infer;

use std::ops::Range;

use profiler_common::unwind::Rule;
use profiler_common::unwind::arm64::Frame;

use self::decode::{Instruction, SYSTEM_CALL, decode, system_call_number, words};
use super::code::{Code, Span};

pub(super) fn is_padding(code: &Code, gap: &Range<u64>) -> bool {
    let bytes = code.part(gap);
    bytes.len() < 64 && words(bytes).all(|word| decode(word) == Instruction::Filler)
}

/// Adds the rules for code that is returned to although no call is before it. Callers are looked up one
/// byte back, where no instruction starts.
pub(super) fn mark_uncalled(code: &Code, wanted: &Range<u64>, rules: &mut Vec<Span>) {
    const SIGNAL_RETURN: [u32; 2] = [system_call_number(139), SYSTEM_CALL];
    let before = |address: u64| address.saturating_sub(1)..address;
    let follows_no_call = |address: u64| {
        let word = words(code.part(&(address.saturating_sub(4)..address))).next();
        word.is_some_and(|word| !matches!(decode(word), Instruction::Call(_)))
    };
    // `makecontext` has a coroutine return to one that says that it has no caller.
    let entries = rules.iter().filter(|(span, rule)| *rule == Rule::ENTRY && span.start.is_multiple_of(4));
    let starts: Vec<_> =
        entries.map(|(span, _)| span.start).filter(|&start| follows_no_call(start)).collect();
    rules.extend(starts.into_iter().map(|start| (before(start), Rule::PADDING)));

    let start = wanted.start.saturating_sub(4).max(code.address);
    let bytes = code.part(&(start..wanted.end.saturating_add(8).min(code.addresses().end)));
    for at in memchr::memmem::find_iter(bytes, bytemuck::bytes_of(&SIGNAL_RETURN)) {
        let address = start + at as u64;
        rules.push((before(address).start..address + 8, Rule::SIGNAL));
    }
}

/// A frame cannot grow over an instruction that leaves the stack pointer alone. glibc's lazy binding trampoline
/// is entered with one, and says so only after its landing pad.
pub(super) fn mend_late_frames(code: &Code, rules: &mut [Span]) {
    for at in 1..rules.len() {
        let ((first, empty), (next, rule)) = (&rules[at - 1], &rules[at]);
        let is_idle = |word| matches!(decode(word), Instruction::Filler | Instruction::Other);
        if *empty == Frame::default().rule()
            && (first.end.wrapping_sub(first.start), first.end) == (4, next.start)
            && Frame::of(*rule).is_some_and(|frame| frame.size > 0 && frame.link.is_some())
            && words(code.part(first)).any(is_idle)
        {
            rules[at - 1].1 = *rule;
        }
    }
}

/// The slot that the PLT stub around `address` jumps through.
pub fn slot_of_stub(plt: &[u8], plt_address: u64, address: u64) -> Option<u64> {
    /// With a landing pad and a signature check.
    const LONGEST_STUB: usize = 6;
    let word = |index: usize| words(plt.get(4 * index..)?).next();
    let here = address.checked_sub(plt_address)? as usize / 4;
    let end =
        (here..here + LONGEST_STUB).find(|&at| word(at).map(decode) == Some(Instruction::JumpThrough(17)))?;
    (end.saturating_sub(LONGEST_STUB)..end).rev().find_map(|at| {
        // `adrp x16, page` and `ldr x17, [x16, offset]`.
        let (page, load) = (word(at)?, word(at + 1)?);
        let base = decode::page(page, plt_address.wrapping_add(4 * at as u64))?;
        (page & 31 == 16 && load & 0xffc0_03ff == 0xf940_0211)
            .then(|| base.wrapping_add(8 * u64::from(load >> 10 & 0xfff)))
    })
}

#[cfg(test)]
mod tests;
