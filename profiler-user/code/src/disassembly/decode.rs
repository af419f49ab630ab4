//! From machine code to text, in the syntax that objdump uses.

use std::ops::Range;

use iced_x86::{DecoderOptions, Formatter, GasFormatter};
use profiler_support::arch::Arch;
use yaxpeax_arch::{Decoder, U8Reader};
use yaxpeax_arm::armv8::a64::{InstDecoder, Opcode, Operand};

pub struct Decoded {
    pub addresses: Range<u64>,
    pub text: String,
    /// Where a direct call goes.
    pub callee: Option<u64>,
}

/// `start` is the address of the first byte.
pub fn all(arch: Arch, code: &[u8], start: u64) -> Box<dyn Iterator<Item = Decoded> + '_> {
    match arch {
        Arch::X86_64 => Box::new(x86_64(code, start)),
        Arch::Arm64 => Box::new(code.as_chunks().0.iter().zip((start..).step_by(4)).map(arm64)),
    }
}

fn x86_64(code: &[u8], start: u64) -> impl Iterator<Item = Decoded> {
    let mut formatter = GasFormatter::new();
    let options = formatter.options_mut();
    options.set_first_operand_char_index(7);
    options.set_uppercase_hex(false);
    options.set_rip_relative_addresses(true);
    options.set_branch_leading_zeros(false);
    iced_x86::Decoder::with_ip(64, code, start, DecoderOptions::NONE).into_iter().map(move |instruction| {
        let mut text = String::new();
        formatter.format(&instruction, &mut text);
        let callee = instruction.is_call_near().then(|| instruction.near_branch_target());
        Decoded { addresses: instruction.ip()..instruction.next_ip(), text, callee }
    })
}

fn arm64((word, address): (&[u8; 4], u64)) -> Decoded {
    let addresses = address..address.saturating_add(4);
    let Ok(instruction) = InstDecoder::default().decode(&mut U8Reader::new(word)) else {
        return Decoded {
            addresses,
            text: format!(".inst {:#010x}", u32::from_le_bytes(*word)),
            callee: None,
        };
    };
    let (mut text, mut callee) = (instruction.to_string(), None);
    for operand in instruction.operands {
        // The library prints the distance, but a reader looks for the address.
        if let Operand::PCOffset(offset) = operand {
            let base = if instruction.opcode == Opcode::ADRP { address & !0xfff } else { address };
            let target = base.wrapping_add_signed(offset);
            text = text.replace(&operand.to_string(), &format!("{target:#x}"));
            callee = (instruction.opcode == Opcode::BL).then_some(target);
        }
    }
    Decoded { addresses, text, callee }
}

#[cfg(test)]
mod tests {
    use profiler_testing::seeded;
    use proptest::prelude::*;

    use super::*;

    fn listed(arch: Arch, code: &[u8]) -> Vec<(String, Option<u64>)> {
        all(arch, code, 0x1004).map(|it| (it.text, it.callee)).collect()
    }

    #[test]
    fn branches_show_their_targets_on_both_processors() {
        let x86 = listed(Arch::X86_64, b"\x48\x89\xe5\xe8\x04\0\0\0");
        assert_eq!(x86, [("mov    %rsp,%rbp".into(), None), ("call   0x1010".into(), Some(0x1010))]);
        let arm =
            listed(Arch::Arm64, &[0x97ff_ffff_u32, 0xb000_0000, 0xd65f_03c0].map(u32::to_le_bytes).concat());
        assert_eq!(
            arm,
            [("bl 0x1000".into(), Some(0x1000)), ("adrp x0, 0x2000".into(), None), ("ret".into(), None)]
        );
    }

    proptest! {
        #![proptest_config(seeded(300))]

        #[test]
        fn any_bytes_are_listed_without_a_gap(code in prop::collection::vec(any::<u8>(), 256)) {
            for arch in [Arch::X86_64, Arch::Arm64] {
                let end = all(arch, &code, 0).try_fold(0, |at, it| (it.addresses.start == at).then_some(it.addresses.end));
                prop_assert_eq!(end, Some(256));
            }
        }
    }
}
