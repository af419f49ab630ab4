//! Unwinds the copy of the stack that `perf record --call-graph dwarf` takes.

use profiler_common::unwind::{
    Cfa, MAX_USER_FRAMES, Machine, Register, Rule, Saved, Site, Stop, Walker, arm64, unwind_frame, x86_64,
};
use profiler_profiles::formats::perf_data::{Facts, Sample, context};
use profiler_support::arch::Arch;

use super::files::Files;

/// `None` if the sample has no copy that we can follow.
pub fn unwind(
    facts: &Facts,
    sample: &Sample,
    space: &dyn Fn(u64) -> Option<Site>,
    files: &mut Files,
) -> Option<(Vec<Site>, Stop)> {
    let mask = facts.events[sample.event].user_registers;
    let register = |number: u32| {
        let value = sample.registers.get((mask & ((1 << number) - 1)).count_ones() as usize);
        value.filter(|_| mask >> number & 1 != 0).map(|value| u64::from_le_bytes(*value))
    };
    match facts.architecture.as_deref().unwrap_or(Arch::OURS.name()) {
        "x86_64" => walk(x86_64_registers(register, sample)?, facts, sample, space, files),
        "aarch64" => walk(arm64_registers(register, sample)?, facts, sample, space, files),
        _ => None,
    }
}

fn walk(
    registers: impl Machine,
    facts: &Facts,
    sample: &Sample,
    space: &dyn Fn(u64) -> Option<Site>,
    files: &mut Files,
) -> Option<(Vec<Site>, Stop)> {
    let mut walker = CopyWalker {
        facts,
        space,
        files,
        registers,
        sp: registers.sampled_frame().sp,
        stack: sample.stack,
        first_rule: None,
        sites: Vec::new(),
    };
    let mut cursor = registers.sampled_frame();
    let stop = std::iter::repeat_with(|| unwind_frame(&mut walker, &mut cursor)).find_map(Result::err)?;
    // Inside `exec` and `exit` there is no stack to copy, and the registers may be the old program's.
    let has_no_memory = sample.stack.is_empty() && sample.context == context::KERNEL;
    Some(if has_no_memory && walker.sites.is_empty() {
        (Vec::new(), Stop::NoUserMemory)
    } else {
        (walker.sites, stop)
    })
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

struct CopyWalker<'a, 'b, M> {
    facts: &'a Facts,
    space: &'a dyn Fn(u64) -> Option<Site>,
    files: &'a mut Files<'b>,
    registers: M,
    /// Where the copy starts.
    sp: u64,
    stack: &'a [u8],
    first_rule: Option<Rule>,
    sites: Vec<Site>,
}

impl<M: Machine> CopyWalker<'_, '_, M> {
    /// The copy starts at the stack pointer, but in an epilogue a rule still points to where a register was
    /// before it was popped.
    fn popped(&self, at: u64) -> Option<u64> {
        let rule = self.first_rule.filter(|_| self.sites.len() == 1)?;
        let Cfa::Offset(Register::SP, offset) = rule.cfa()? else { return None };
        let sampled = self.registers.sampled_frame();
        let from_cfa = at.wrapping_sub(sampled.sp.wrapping_add_signed(offset)) as i64;
        let saved = [(rule.fp(), sampled.fp), (rule.bx(), sampled.extra)];
        saved.into_iter().find(|(saved, _)| *saved == Saved::AtCfa(from_cfa)).map(|(_, value)| value)
    }
}

impl<M: Machine> Walker for CopyWalker<'_, '_, M> {
    type Machine = M;

    fn registers(&self) -> &M {
        &self.registers
    }

    fn word(&mut self, at: u64) -> Result<u64, Stop> {
        let Some(offset) = at.checked_sub(self.sp) else {
            return self.popped(at).ok_or(Stop::UnreadableStack);
        };
        let word = self.stack.get(offset as usize..).and_then(<[u8]>::first_chunk);
        word.map(|word| u64::from_le_bytes(*word)).ok_or(Stop::CopyEnded)
    }

    fn site(&mut self, address: u64) -> Result<Site, Stop> {
        (self.space)(address).ok_or(Stop::NotCode)
    }

    fn rule(&mut self, site: Site) -> Result<Rule, Stop> {
        let rule = self.files.rule(self.facts, site).unwrap_or(Rule::UNSUPPORTED);
        self.first_rule.get_or_insert(rule);
        Ok(rule)
    }

    fn push(&mut self, site: Site) -> Result<(), Stop> {
        self.sites.push(site);
        if self.sites.len() < MAX_USER_FRAMES { Ok(()) } else { Err(Stop::TooDeep) }
    }
}
