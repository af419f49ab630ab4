//! Our tables and step against gimli's own evaluation, at every row of a binary's `.eh_frame`. Only tests and
//! `cargo xtask cfi` use this.

mod oracle;
mod thread;

use std::collections::BTreeMap;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, LittleEndian, Register, RegisterRule, UnwindContext,
    UnwindSection, Vendor,
};
use profiler_common::unwind::{Column, Cursor, Rule, Stop, Walker, arm64, unwind_frame, x86_64};
use profiler_support::arch::Arch;

use self::oracle::{Oracle, Row, form};
use self::thread::{MadeUp, Thread};
use super::Tables;
use super::x86_64::POP_AND_RETURN;

/// How a row fared, from the best to the worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Verdict {
    Agrees,
    /// The row is known to be false, and our rule says what the code does.
    Corrected,
    /// The caller is found, but a register that its own rule might need is not.
    LosesRegister,
    Unsupported,
    Wrong,
}

#[derive(Debug, Default)]
pub struct Comparison {
    pub rows: u64,
    /// For each verdict but agreement and each form of row: how many there are, and where the first is.
    pub findings: BTreeMap<(Verdict, String), (u64, String)>,
}

impl Comparison {
    pub fn count(&self, verdict: Verdict) -> u64 {
        self.findings.iter().filter(|((found, _), _)| *found == verdict).map(|(_, (rows, _))| rows).sum()
    }

    pub fn add(&mut self, tables: &Tables) {
        tables.binary.file.read(|file| match tables.binary.layout.arch? {
            Arch::X86_64 => self.add_rows::<x86_64::Registers>(tables, file),
            Arch::Arm64 => self.add_rows::<arm64::Registers>(tables, file),
        });
    }

    fn add_rows<M: MadeUp>(&mut self, tables: &Tables, file: &[u8]) -> Option<()> {
        let extent = tables.binary.layout.section(".eh_frame")?.extent;
        let mut section = EhFrame::new(extent.bytes(file), LittleEndian);
        section.set_vendor(Vendor::AArch64);
        let bases = BaseAddresses::default().set_eh_frame(extent.address.0);
        let (mut thread, mut context) = (Thread::<M>::new(tables), UnwindContext::new());
        let mut entries = section.entries(&bases);
        while let Some(entry) = entries.next().ok()? {
            let CieOrFde::Fde(partial) = entry else { continue };
            let Ok(fde) = partial.parse(EhFrame::cie_from_offset) else { continue };
            let Ok(mut rows) = fde.rows(&section, &bases, &mut context) else { continue };
            while let Ok(Some(row)) = rows.next_row() {
                self.add_row(&mut thread, &Row { section: &section, fde: &fde, row }, &tables.binary.path);
            }
        }
        Some(())
    }

    fn add_row<M: MadeUp>(&mut self, thread: &mut Thread<M>, row: &Row, path: &str) {
        let start = row.row.start_address().next_multiple_of(M::ALIGNMENT);
        let end = row.row.end_address().min(row.fde.end_address());
        // A linker may keep the rows of code that it has discarded.
        if end.saturating_sub(start) < M::ALIGNMENT || thread.site(start).is_err() {
            return;
        }
        // An expression can depend on the address, so there every one is tried.
        let is_expression = matches!(row.row.cfa(), CfaRule::Expression(_));
        let step = M::ALIGNMENT.max(if is_expression { 0 } else { end - start - M::ALIGNMENT });
        let judged = (start..end).step_by(step as usize).map(|ip| (judge(thread, row, ip), ip));
        let Some(((verdict, register), ip)) = judged.max_by_key(|((verdict, _), _)| *verdict) else { return };
        self.rows += 1;
        if verdict != Verdict::Agrees {
            let entry = self.findings.entry((verdict, form(row, register)));
            entry.or_insert_with(|| (0, format!("{path} at {ip:#x}"))).0 += 1;
        }
    }
}

/// The verdict at one address, and the register that it is about.
fn judge<M: MadeUp>(thread: &mut Thread<M>, row: &Row, ip: u64) -> (Verdict, Register) {
    thread.registers = M::stopped_at(ip);
    let (sampled, registers) = (thread.registers.sampled_frame(), thread.registers.by_dwarf_number());
    let oracle = Oracle { row, registers: &registers };
    let dwarf = |column: Column| Register(column.0.into());
    let link = row.fde.cie().return_address_register();
    let mut caller = sampled;
    match unwind_frame(thread, &mut caller) {
        Ok(()) => {}
        Err(Stop::Entry) if row.row.register(link) == Some(RegisterRule::Undefined) => {
            return (Verdict::Agrees, link);
        }
        Err(Stop::Entry) if thread.begins_greenlet(ip) => return (Verdict::Corrected, link),
        Err(Stop::Entry) => return (Verdict::Wrong, link),
        Err(_) => return (Verdict::Unsupported, link),
    }
    let sp = if row.is_unchanged(dwarf(M::SP)) { oracle.cfa() } else { oracle.restored(dwarf(M::SP)) };
    if (Some(caller.ip), Some(caller.sp)) != (oracle.restored(link), sp) {
        let is_known = if M::HAS_LINK_REGISTER {
            is_false_on_arm64(thread, row, &sampled)
        } else {
            thread.code(row.row.start_address()..ip + 1) == POP_AND_RETURN
        };
        return (if is_known { Verdict::Corrected } else { Verdict::Wrong }, link);
    }
    let of_register = |(column, ours, before): (Column, u64, u64)| {
        let verdict = match oracle.restored(dwarf(column)) {
            theirs if theirs.unwrap_or(0) == ours => Verdict::Agrees,
            _ if ours == 0 => Verdict::LosesRegister,
            _ if ours == before && is_past_leave(row, dwarf(column)) => Verdict::Corrected,
            _ => Verdict::Wrong,
        };
        (verdict, dwarf(column))
    };
    let fp = of_register((M::FP, caller.fp, sampled.fp));
    if M::HAS_LINK_REGISTER { fp } else { fp.max(of_register((M::EXTRA, caller.extra, sampled.extra))) }
}

/// At the end of a realigned frame, GCC still has its registers saved around an rbp that is the caller's again.
fn is_past_leave(row: &Row, register: Register) -> bool {
    matches!(row.row.cfa(), CfaRule::RegisterAndOffset { register: gimli::X86_64::RSP, .. })
        && row.register(register).is_some_and(|value| value.base == Column(gimli::X86_64::RBP.0 as u8))
}

/// The signal trampoline's rows, and those of glibc's lazy binding, which leave out what the PLT has pushed.
fn is_false_on_arm64<M: MadeUp>(thread: &mut Thread<M>, row: &Row, sampled: &Cursor) -> bool {
    let mut rule_at = |address| thread.site(address).and_then(|site| thread.rule(site));
    let is_above_cfa = matches!(row.row.register(gimli::AArch64::X30), Some(RegisterRule::Offset(0..)));
    let is_landing_pad =
        sampled.ip == row.fde.initial_address() && rule_at(sampled.ip) == rule_at(sampled.ip + 4);
    is_above_cfa || is_landing_pad || rule_at(sampled.ip) == Ok(Rule::SIGNAL)
}

#[cfg(test)]
mod tests;
