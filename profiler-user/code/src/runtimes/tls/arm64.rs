//! Following arm64 code to its first read of a thread-local variable.

use profiler_common::runtime::tls::{ThreadLocal, model};

use super::value::{MAX_INSTRUCTIONS, Scan, Value};
use crate::unwind::arm64::decode::{Instruction, decode, page, words};

/// The first register that a call must keep.
const FIRST_SAVED: usize = 19;

pub fn first_read(scan: &Scan, mut address: u64, enters_calls: bool) -> Option<ThreadLocal> {
    let mut registers = [None::<Value>; 32];
    for _ in 0..MAX_INSTRUCTIONS {
        let (here, word) = (address, words(scan.code_at(address)?).next()?);
        let target = |distance: i64| here.wrapping_add_signed(4 * distance);
        address = target(1);
        let [to, first, second] = [0, 5, 16].map(|shift| (word >> shift & 31) as usize);
        let sum = registers[first].zip(registers[second]).map(|(first, second)| first.plus(second));
        match decode(word) {
            // `mrs to, tpidr_el0`
            _ if word & !31 == 0xd53b_d040 => registers[to] = Some(Value::THREAD_POINTER),
            // `add to, first, second`
            _ if word & 0xffe0_fc00 == 0x8b00_0000 => registers[to] = sum,
            // `mov to, second`
            _ if word & 0xffe0_ffe0 == 0xaa00_03e0 => registers[to] = registers[second],
            // `ldr to, [first, second]`
            _ if word & 0xffe0_fc00 == 0xf860_6800 => match sum.and_then(Value::as_variable) {
                Some(found) => return Some(found),
                None => registers[to] = None,
            },
            Instruction::Memory(access) if access.is_load => {
                let from = registers[first].map(|base| base.plus(Value::constant(access.offset as u64)));
                if let Some(found) = from.and_then(Value::as_variable) {
                    return Some(found);
                }
                registers[to] = scan.through_slot(from, model::INITIAL_EXEC);
                if let [_, Some(other)] = access.registers {
                    registers[usize::from(other)] = None;
                }
            }
            Instruction::Add { amount, .. } => {
                registers[to] = registers[first].map(|value| value.plus(Value::constant(amount as u64)));
            }
            Instruction::Constant { bits, shift, keeps_rest, .. } => {
                let rest = if keeps_rest { registers[to].and_then(Value::as_constant) } else { Some(0) };
                registers[to] =
                    rest.map(|rest| Value::constant(rest & !(0xffff << shift) | u64::from(bits) << shift));
            }
            Instruction::Write(_) => registers[to] = page(word, here).map(Value::constant),
            Instruction::Call(distance) => {
                let by_descriptor = scan.through_slot(registers[0], model::DESCRIPTOR);
                registers[0] = by_descriptor.or(scan.through_slot(registers[0], model::DYNAMIC));
                // A descriptor's function keeps every other register.
                if by_descriptor.is_none() {
                    registers[1..FIRST_SAVED].fill(None);
                }
                if registers[0].is_none()
                    && enters_calls
                    && let Some(found) = distance.and_then(|it| first_read(scan, target(it), false))
                {
                    return Some(found);
                }
            }
            Instruction::Jump(distance) => address = target(distance),
            Instruction::Return | Instruction::JumpThrough(_) | Instruction::Trap => return None,
            _ => {}
        }
    }
    None
}
