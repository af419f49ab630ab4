//! From one of perf's samples to one of the pipeline's.

use profiler_code::unwind::{StackCopy, UserStack};
use profiler_common::address::Address;
use profiler_common::record::ImageKey;
use profiler_common::unwind::{Stop, arm64, x86_64};
use profiler_profiles::formats::perf_data::{Facts, Sample, context};
use profiler_profiles::timeline::Tick;
use profiler_support::arch::Arch;

use super::tasks::TaskNames;
use crate::pipeline::{self, CallChainEntry};

pub fn convert(facts: &Facts, sample: &Sample, weight: u64, names: TaskNames) -> pipeline::Sample {
    let copy = stack_copy(facts, sample);
    let (call_chain, stop) = call_chain(facts, sample, copy.is_some());
    let Sample { time_ns, pid, tid, cpu, .. } = *sample;
    pipeline::Sample {
        event: 0,
        tick: Tick { time_ns, weight, pid, tid, cpu, stack: 0 },
        // A record tells of each new image, so the PID is enough.
        image: ImageKey(pid.into()),
        cgroup: 0,
        comm: names.comm,
        thread: names.thread,
        exe: names.exe,
        call_chain,
        user: UserStack::native(Vec::new(), stop),
        copy: copy.filter(|_| !stop.truncates()),
        vma: None,
        key: None,
        awaits_verdict: false,
        wait: None,
    }
}

/// A copy of the stack takes the place of the chain's user frames.
fn call_chain(facts: &Facts, sample: &Sample, has_copy: bool) -> (Vec<CallChainEntry>, Stop) {
    let mut entries: Vec<_> = sample.chain.iter().map(|entry| u64::from_le_bytes(*entry)).collect();
    if entries.iter().all(|&entry| entry >= context::LOWEST) {
        entries = vec![sample.ip];
    }
    let (mut chain, mut context, mut is_leaf) = (Vec::new(), sample.context, true);
    for entry in entries {
        match context {
            _ if entry >= context::LOWEST => context = entry,
            context::KERNEL => chain.push(CallChainEntry::Kernel(entry)),
            context::USER => {
                // A return address follows its call, except in our own files.
                let address = Address(entry.wrapping_sub((!is_leaf && !facts.is_ours).into()));
                chain.push(if has_copy {
                    CallChainEntry::BesideCopy(address)
                } else {
                    CallChainEntry::User(address)
                });
            }
            // It is in a guest or a hypervisor.
            _ => return (chain, Stop::NotCode),
        }
        is_leaf = entry >= context::LOWEST;
    }
    (chain, Stop::Entry)
}

/// What `perf record --call-graph dwarf` takes. `None` if the sample has no copy that we can follow.
fn stack_copy(facts: &Facts, sample: &Sample) -> Option<StackCopy> {
    let mask = facts.events[sample.event].user_registers;
    let register = |number: u32| {
        let value = sample.registers.get((mask & ((1 << number) - 1)).count_ones() as usize);
        value.filter(|_| mask >> number & 1 != 0).map(|value| u64::from_le_bytes(*value))
    };
    match facts.architecture.as_deref().unwrap_or(Arch::OURS.name()) {
        "x86_64" => {
            Some(StackCopy::at_sampled_frame(x86_64_registers(register, sample)?, sample.stack.into()))
        }
        "aarch64" => {
            Some(StackCopy::at_sampled_frame(arm64_registers(register, sample)?, sample.stack.into()))
        }
        _ => None,
    }
}

fn x86_64_registers(get: impl Fn(u32) -> Option<u64>, sample: &Sample) -> Option<x86_64::Registers> {
    /// perf's numbers, in the order of `pt_regs`.
    const GENERAL: [u32; 15] = [23, 22, 21, 20, 6, 1, 19, 18, 17, 16, 0, 2, 3, 4, 5];
    const CX: u32 = 2;
    const SP: u32 = 7;
    const IP: u32 = 8;
    let (ip, sp) = (get(IP)?, get(SP)?);
    // The system call's number is not recorded, but `syscall` leaves its return address in rcx.
    let mut general =
        [if sample.context == context::KERNEL && get(CX) == Some(ip) { 0 } else { u64::MAX }; 16];
    general.iter_mut().zip(GENERAL).for_each(|(value, number)| *value = get(number).unwrap_or(0));
    Some(x86_64::Registers {
        general,
        ip,
        sp,
        cs: if sample.is_32_bit { 0x23 } else { 0x33 },
        flags: 0,
        ss: 0,
    })
}

fn arm64_registers(get: impl Fn(u32) -> Option<u64>, sample: &Sample) -> Option<arm64::Registers> {
    Some(arm64::Registers {
        general: std::array::from_fn(|number| get(number as u32).unwrap_or(0)),
        sp: get(31)?,
        ip: get(32)?,
        state: if sample.is_32_bit { arm64::Registers::COMPAT_STATE } else { 0 },
        system_call: -1,
        // The file does not say where signatures begin. This is where they do on servers.
        address_mask: (1 << 48) - 1,
        ..bytemuck::Zeroable::zeroed()
    })
}
