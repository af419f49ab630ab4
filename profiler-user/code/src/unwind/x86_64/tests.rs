//! Our tables and step against gimli's own evaluation, at every row of real libraries.

use std::fs::File;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, EvaluationResult, LittleEndian, Location, RegisterRule,
    UnwindContext, UnwindExpression, UnwindSection, UnwindTableRow, Value, X86_64,
};
use profiler_common::address::{ElfAddress, FileOffset};
use profiler_common::hash::mix;
use profiler_common::unwind::x86_64::Registers;
use profiler_common::unwind::{
    Machine as _, PAGE_BYTES, PageSpan, Register, Rule, Site, Stop, Walker, find_rule, unwind_frame,
};

use crate::binary::{Binary, MappedFile};
use crate::unwind::Tables;
use crate::unwind::code::Reader;

/// Every register and every word of memory has a value of its own.
struct Machine {
    registers: Registers,
    rule: Rule,
}

fn memory(at: u64) -> u64 {
    mix(1, at)
}

impl Walker for Machine {
    type Machine = Registers;

    fn registers(&self) -> &Registers {
        &self.registers
    }

    fn word(&mut self, at: u64) -> Result<u64, Stop> {
        Ok(memory(at))
    }

    fn site(&mut self, address: u64) -> Result<Site, Stop> {
        Ok(Site(address))
    }

    fn rule(&mut self, _: Site) -> Result<Rule, Stop> {
        Ok(self.rule)
    }

    fn push(&mut self, _: Site) -> Result<(), Stop> {
        Ok(())
    }
}

struct Oracle<'a> {
    section: &'a EhFrame<Reader<'a>>,
    encoding: gimli::Encoding,
    registers: &'a Registers,
}

impl Oracle<'_> {
    fn value(&self, register: gimli::Register) -> u64 {
        match register {
            X86_64::RSP => self.registers.sp,
            X86_64::RA => self.registers.ip,
            other => self.registers.get(Register(other.0 as u8)),
        }
    }

    fn evaluate(&self, expression: &UnwindExpression<usize>, cfa: Option<u64>) -> u64 {
        let mut evaluation = expression.get(self.section).unwrap().evaluation(self.encoding);
        cfa.into_iter().for_each(|cfa| evaluation.set_initial_value(cfa));
        let mut state = evaluation.evaluate();
        loop {
            state = match state.unwrap() {
                EvaluationResult::RequiresMemory { address, .. } => {
                    evaluation.resume_with_memory(Value::Generic(memory(address)))
                }
                EvaluationResult::RequiresRegister { register, .. } => {
                    evaluation.resume_with_register(Value::Generic(self.value(register)))
                }
                _ => match evaluation.result()[0].location {
                    Location::Address { address } => return address,
                    other => panic!("{other:?}"),
                },
            };
        }
    }

    /// The caller's ip, sp, fp and bx; `None` where the row calls one undefined.
    fn caller(&self, row: &UnwindTableRow<usize>) -> [Option<u64>; 4] {
        let cfa = match row.cfa() {
            CfaRule::RegisterAndOffset { register, offset } => {
                self.value(*register).wrapping_add_signed(*offset)
            }
            CfaRule::Expression(expression) => self.evaluate(expression, None),
        };
        let restored = |register| match row.register(register) {
            None | Some(RegisterRule::SameValue) => Some(self.value(register)),
            Some(RegisterRule::Offset(offset)) => Some(memory(cfa.wrapping_add_signed(offset))),
            Some(RegisterRule::Register(holder)) => Some(self.value(holder)),
            Some(RegisterRule::Expression(expression)) => Some(memory(self.evaluate(&expression, Some(cfa)))),
            Some(_) => None,
        };
        [restored(X86_64::RA), Some(cfa), restored(X86_64::RBP), restored(X86_64::RBX)]
    }
}

/// Returns how many addresses were compared, and at how many our rule gives something up.
fn compare(path: &str) -> (u64, u64) {
    let bytes = std::fs::read(path).unwrap();
    let tables = Tables::new(
        Binary::new(path.into(), MappedFile::new(File::open(path).unwrap()).unwrap(), None).unwrap(),
    );
    let layout = &tables.binary.layout;
    let extent = layout.section(".eh_frame").unwrap().extent;
    let (section, bases) = (
        EhFrame::new(extent.bytes(&bytes), LittleEndian),
        BaseAddresses::default().set_eh_frame(extent.address.0),
    );
    let mut pages = std::collections::HashMap::new();
    let mut rule_at = |address| {
        let offset = layout.starting_at(ElfAddress(address)).unwrap().offset.0;
        let rows = pages
            .entry(offset / PAGE_BYTES)
            .or_insert_with(|| tables.page(FileOffset(offset - offset % PAGE_BYTES)).unwrap());
        find_rule(PageSpan { first: 0, rows: rows.len() as u32 }, offset, |at| rows.get(at as usize).copied())
            .unwrap()
    };
    let mut general = std::array::from_fn(|index| mix(2, index as u64));
    general[15] = u64::MAX;

    let (mut compared, mut given_up) = (0, 0);
    let (mut entries, mut context) = (section.entries(&bases), UnwindContext::new());
    while let Some(entry) = entries.next().unwrap() {
        let CieOrFde::Fde(partial) = entry else { continue };
        let fde = partial.parse(EhFrame::cie_from_offset).unwrap();
        let mut rows = fde.rows(&section, &bases, &mut context).unwrap();
        while let Some(row) = rows.next_row().unwrap() {
            let span = row.start_address()..row.end_address();
            // An expression can depend on the address, so there every one is tried.
            let step =
                if matches!(row.cfa(), CfaRule::Expression(_)) { 1 } else { span.clone().count().max(2) - 1 };
            for ip in span.step_by(step) {
                let registers = Registers { general, ip, cs: 0x33, flags: 0, sp: 0x7ffe_0000, ss: 0 };
                let expected =
                    Oracle { section: &section, encoding: fde.cie().encoding(), registers: &registers }
                        .caller(row);
                let mut cursor = registers.sampled_frame();
                let result = unwind_frame(&mut Machine { registers, rule: rule_at(ip) }, &mut cursor);
                compared += 1;
                match result {
                    Err(Stop::UnsupportedRule) => given_up += 1,
                    Err(stop) => assert_eq!((stop, expected[0]), (Stop::Entry, None), "{path} at {ip:#x}"),
                    Ok(()) => {
                        assert_eq!([Some(cursor.ip), Some(cursor.sp)], expected[..2], "{path} at {ip:#x}");
                        for (ours, theirs) in [cursor.fp, cursor.extra].into_iter().zip(&expected[2..]) {
                            given_up += u64::from(ours == 0);
                            assert!(ours == 0 || Some(ours) == *theirs, "{path} at {ip:#x}");
                        }
                    }
                }
            }
        }
    }
    (compared, given_up)
}

#[test]
fn libc_agrees_with_gimli_at_every_row() {
    let (compared, given_up) = compare("/usr/lib/x86_64-linux-gnu/libc.so.6");
    assert!(compared > 20_000 && given_up * 1000 < compared, "{given_up} of {compared}");
}

#[test]
fn llvm_agrees_with_gimli_at_every_row() {
    let (compared, given_up) = compare("/usr/lib/llvm-22/lib/libLLVM.so");
    assert!(compared > 1_000_000 && given_up * 1000 < compared, "{given_up} of {compared}");
}
