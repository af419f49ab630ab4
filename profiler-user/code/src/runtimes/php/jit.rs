//! Finding the code of opcache's JIT compiler, and the place in `execute_ex` that jumps to it.

use std::ops::Range;

use iced_x86::{Decoder, DecoderOptions, FlowControl};
use profiler_common::address::Address;
use profiler_common::runtime::Memory;
use profiler_common::runtime::php::Jit;
use profiler_support::arch::Arch;

use crate::unwind::arm64::decode::{self, FP, Instruction, SP};

/// The other VMs call their handlers, from a loop of a few instructions.
const MIN_HYBRID_BYTES: usize = 4096;

/// Whether executable memory is opcache's, and not that of PCRE or another compiler. The buffer ends with two pointers
/// into itself: the end of its code, and the end of its stubs.
pub fn is_buffer(memory: &dyn Memory, addresses: &Range<Address>) -> bool {
    let pointers = addresses.end.0.wrapping_sub(16);
    let (code_end, stubs_end) = (memory.word(pointers, 0), memory.word(pointers, 8));
    addresses.start.0 < stubs_end && stubs_end <= code_end && code_end <= pointers
}

/// `code` is all of `execute_ex`, which starts at `address`. `None` if the build does not have the hybrid VM.
pub fn find_jump(arch: Arch, code: &[u8], address: u64) -> Option<Jit> {
    if code.len() < MIN_HYBRID_BYTES {
        return None;
    }
    if arch == Arch::X86_64 {
        let mut instructions = Decoder::with_ip(64, code, address, DecoderOptions::NONE).into_iter();
        let jump = instructions.find(|it| it.flow_control() == FlowControl::IndirectBranch)?;
        return Some(Jit { after_jump: jump.next_ip(), ..Jit::default() });
    }
    let mut height = None;
    for (count, word) in (1..).zip(decode::words(code)) {
        match decode::decode(word) {
            Instruction::Add { to: FP, from: SP, amount } => height = u32::try_from(amount).ok(),
            // What the prologue takes after that lies below the frame record too.
            Instruction::Add { to: SP, from: SP, amount } if amount < 0 => {
                height = height.and_then(|height| height.checked_add(amount.unsigned_abs() as u32));
            }
            Instruction::JumpThrough(_) => {
                let after_jump = address.wrapping_add(4 * count);
                return Some(Jit { after_jump, is_arm64: 1, frame_pointer_height: height? });
            }
            _ => {}
        }
    }
    None
}
