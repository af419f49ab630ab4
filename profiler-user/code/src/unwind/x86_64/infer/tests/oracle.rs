//! Compares inferred rules with a binary's own call-frame information, instruction by instruction.

use std::ops::Range;

use gimli::{
    BaseAddresses, CfaRule, CieOrFde, EhFrame, LittleEndian, RegisterRule, UnwindContext, UnwindSection,
};
use iced_x86::{Decoder, DecoderOptions, Mnemonic};
use object::{Object, ObjectSection};
use profiler_common::unwind::{Cfa, PAGE_BYTES, Register, Rule, Saved};

use crate::unwind::code::Code;
use crate::unwind::x86_64::infer::rules;

pub struct Binary<'a> {
    pub code: Code<'a>,
    pub functions: Vec<Range<u64>>,
    rows: Vec<(Range<u64>, Rule)>,
}

#[derive(Default)]
pub struct Score {
    pub instructions: usize,
    pub covered: usize,
    /// The address, the inferred rule and the recorded one.
    pub wrong: Vec<(u64, Rule, Rule)>,
}

impl<'a> Binary<'a> {
    pub fn parse(bytes: &'a [u8]) -> Self {
        let file = object::File::parse(bytes).unwrap();
        let [text, section] = [".text", ".eh_frame"].map(|name| file.section_by_name(name).unwrap());
        let code = Code { bytes: text.data().unwrap(), address: text.address(), entry_point: file.entry() };
        let eh_frame = EhFrame::new(section.data().unwrap(), LittleEndian);
        let bases = BaseAddresses::default().set_eh_frame(section.address());
        let (mut functions, mut rows, mut context) = (Vec::new(), Vec::new(), UnwindContext::new());
        let mut entries = eh_frame.entries(&bases);
        while let Some(entry) = entries.next().unwrap() {
            let CieOrFde::Fde(partial) = entry else { continue };
            let fde = partial.parse(EhFrame::cie_from_offset).unwrap();
            functions.push(fde.initial_address()..fde.end_address());
            let mut table = fde.rows(&eh_frame, &bases, &mut context).unwrap();
            while let Ok(Some(row)) = table.next_row() {
                let saved = |number| match row.register(gimli::Register(number)) {
                    None | Some(RegisterRule::SameValue) => Saved::Unchanged,
                    Some(RegisterRule::Offset(offset)) => Saved::AtCfa(offset),
                    _ => Saved::Lost,
                };
                if let (
                    &CfaRule::RegisterAndOffset { register: register @ gimli::Register(6 | 7), offset },
                    Saved::AtCfa(-8),
                ) = (row.cfa(), saved(16))
                {
                    let rule =
                        Rule::frame(Cfa::Offset(Register(register.0 as u8), offset), saved(6), saved(3));
                    rows.push((row.start_address()..row.end_address(), rule));
                }
            }
        }
        functions.sort_by_key(|function| function.start);
        rows.sort_by_key(|(span, _)| span.start);
        Self { code, functions, rows }
    }

    pub fn text(&self) -> Range<u64> {
        self.code.address..self.code.address + self.code.bytes.len() as u64
    }

    /// Scores every `stride`th page as if the binary had no call-frame information.
    pub fn score(&self, stride: usize) -> Score {
        let mut score = Score::default();
        for page in self.text().step_by(PAGE_BYTES as usize * stride) {
            let wanted = page..self.text().end.min(page + PAGE_BYTES);
            let spans = rules(&self.code, self.text(), wanted.clone());
            let first = self.rows.partition_point(|(span, _)| span.end <= wanted.start);
            for (span, recorded) in self.rows[first..].iter().take_while(|(span, _)| span.start < wanted.end)
            {
                let offset = |address: u64| (address - self.code.address) as usize;
                let bytes = &self.code.bytes[offset(span.start)..offset(span.end)];
                for instruction in Decoder::with_ip(64, bytes, span.start, DecoderOptions::NONE) {
                    let address = instruction.ip();
                    if !wanted.contains(&address)
                        || matches!(instruction.mnemonic(), Mnemonic::Nop | Mnemonic::Int3)
                    {
                        continue;
                    }
                    score.instructions += 1;
                    let Some(inferred) = rule_at(&spans, address) else { continue };
                    score.covered += 1;
                    if !is_equivalent(inferred, *recorded, instruction.mnemonic() == Mnemonic::Call) {
                        score.wrong.push((address, inferred, *recorded));
                    }
                }
            }
        }
        score
    }
}

pub fn rule_at(spans: &[(Range<u64>, Rule)], address: u64) -> Option<Rule> {
    let (span, rule) = spans.get(spans.partition_point(|(span, _)| span.end <= address))?;
    span.contains(&address).then_some(*rule)
}

/// Compilers record a save late and a restore late or never, so in a prologue or an epilogue the
/// register and its slot both hold the value.
fn is_equivalent(inferred: Rule, recorded: Rule, is_call: bool) -> bool {
    let (Some(Cfa::Offset(our_base, ours)), Some(Cfa::Offset(their_base, theirs))) =
        (inferred.cfa(), recorded.cfa())
    else {
        return false;
    };
    let same_cfa = match (our_base, their_base) {
        _ if our_base == their_base => ours == theirs,
        // The stack's depth under a frame pointer is not recorded, but the slot of rbp depends on it.
        (Register::SP, Register::FP) => inferred.fp() == recorded.fp(),
        (Register::FP, Register::SP) => inferred.fp() == recorded.fp(),
        _ => false,
    };
    let same_slot = |ours, theirs| match (ours, theirs) {
        (Saved::AtCfa(ours), Saved::AtCfa(theirs)) => ours == theirs,
        _ => !is_call || ours == theirs || ours == Saved::Lost,
    };
    same_cfa && same_slot(inferred.fp(), recorded.fp()) && same_slot(inferred.bx(), recorded.bx())
}
