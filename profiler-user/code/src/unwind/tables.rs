//! A binary's unwind rules, built one page at a time: only the code that runs costs anything.

use std::ops::Range;
use std::sync::OnceLock;

use profiler_common::address::{ElfAddress, FileOffset};
use profiler_common::unwind::arm64::Frame;
use profiler_common::unwind::{Cfa, Column, PAGE_BYTES, Register, Row, Rule, Saved};
use profiler_support::arch::Arch;

use super::code::{Code, Span, overlap};
use super::fde::{Findings, FrameSection, Table};
use super::{arm64, fiber, go, greenlet, x86_64};
use crate::binary::{Binary, Segment};

/// This much code without any FDE in a runtime's binary is its own compiler's output, as V8's builtins are.
const EMBEDDED_CODE_BYTES: u64 = 1 << 20;

pub struct Tables {
    pub binary: Binary,
    instructions: Vec<Segment>,
    /// From the least trusted to the most.
    sections: OnceLock<Vec<FrameSection>>,
    /// Whether it holds a runtime that unwinds the frames of its own code.
    pub has_unwinder: bool,
}

impl Tables {
    pub fn new(binary: Binary) -> Self {
        Self {
            instructions: binary.layout.instructions(),
            binary,
            sections: OnceLock::new(),
            has_unwinder: false,
        }
    }

    /// The rows of the page that starts at a file offset. `None` if the file can no longer be read.
    pub fn page(&self, offset: FileOffset) -> Option<Vec<Row>> {
        self.binary.file.read(|file| self.build_page(file, offset, None))
    }

    /// Likewise in the table of one column.
    pub fn page_of_column(&self, offset: FileOffset, column: Column) -> Option<Vec<Row>> {
        self.binary.file.read(|file| self.build_page(file, offset, Some(column)))
    }

    fn build_page(&self, file: &[u8], offset: FileOffset, column: Option<Column>) -> Vec<Row> {
        // A rule for every byte is cheap, and makes overlapping sources simple: the last one wins.
        let (mut rules, mut choices) = (vec![Rule::NONE], vec![0u32; PAGE_BYTES as usize]);
        let mut edges = vec![0];
        for segment in self.binary.layout.code() {
            let part = overlap(&segment.offsets(), &(offset..FileOffset(offset.0 + PAGE_BYTES)));
            if part.is_empty() {
                continue;
            }
            let wanted = segment.address_of(part.start).0..segment.address_of(part.end).0;
            let in_page = |address: u64| (address - wanted.start + (part.start.0 - offset.0)) as usize;
            for (span, rule) in self.rules(file, &wanted, column) {
                let span = overlap(&span, &wanted);
                if !span.is_empty() {
                    choices[in_page(span.start)..in_page(span.end)].fill(rules.len() as u32);
                    edges.extend([in_page(span.start), in_page(span.end)]);
                    rules.push(rule);
                }
            }
        }
        edges.sort();
        let row = |at: usize| Some(Row::new(at as u64, rules[*choices.get(at)? as usize]));
        let mut rows: Vec<_> = edges.into_iter().filter_map(row).collect();
        rows.dedup_by_key(|row| row.rule());
        rows.shrink_to_fit();
        rows
    }

    fn rules(&self, file: &[u8], wanted: &Range<u64>, column: Option<Column>) -> Vec<Span> {
        let Some(arch) = self.binary.layout.arch else { return Vec::new() };
        // A function that starts where the page ends has a say in the byte before it.
        let reach = wanted.start..wanted.end.saturating_add(1);
        let Findings { mut functions, mut rules } = self.look(file, &reach, Some(Table { arch, column }));
        if let Some(table) = &self.binary.go {
            let go_rules = go::rules(table, file, wanted.clone());
            functions.extend(go_rules.iter().map(|(span, _)| span.clone()));
            // Go's frames keep no register for their callers.
            rules.extend(
                go_rules.into_iter().map(|(span, rule)| (span, column.map_or(rule, |_| Rule::UNSUPPORTED))),
            );
        }
        rules.extend(greenlet::rules(&self.binary, file));
        for (code, gap) in self.gaps(file, functions, wanted) {
            // A runtime is asked only where there is no rule, and needs to see each frame that its code builds.
            let is_embedded = self.has_unwinder && gap.end - gap.start >= EMBEDDED_CODE_BYTES;
            let inferred = inferred_rules(&code, gap, wanted, Table { arch, column }).into_iter();
            rules.extend(inferred.filter(|&(_, rule)| !is_embedded || is_without_frame_record(rule)));
        }
        if column.is_none() {
            rules.extend(fiber::rules(&self.binary.layout, arch, file, wanted));
        }
        for code in self.code(file, wanted) {
            match (arch, column) {
                (Arch::X86_64, None) => x86_64::mend_late_pops(&code, &mut rules),
                (Arch::Arm64, None) => arm64::mend_late_frames(&code, &mut rules),
                (_, Some(_)) => {}
            }
            if arch == Arch::Arm64 {
                arm64::mark_uncalled(&code, wanted, &mut rules);
            }
        }
        rules
    }

    /// The start of the function whose frame description entry covers an address.
    pub(crate) fn fde_start(&self, file: &[u8], ElfAddress(address): ElfAddress) -> Option<ElfAddress> {
        let functions = self.look(file, &(address..address.saturating_add(1)), None).functions;
        let function = functions.into_iter().rfind(|function| function.contains(&address))?;
        Some(ElfAddress(function.start))
    }

    /// The function around an address, if its frame description entry or Go's table gives both of its ends.
    pub fn function_range(&self, file: &[u8], ElfAddress(address): ElfAddress) -> Option<Range<u64>> {
        let wanted = address..address.saturating_add(1);
        let mut functions = self.look(file, &wanted, None).functions;
        if let Some(table) = &self.binary.go {
            functions.extend(table.functions(file, wanted).map(|function| function.entry..function.end));
        }
        functions.into_iter().find(|function| function.contains(&address))
    }

    /// Where the function around an address starts, as far as can be told without symbols.
    pub(crate) fn function_start(&self, file: &[u8], address: ElfAddress) -> Option<ElfAddress> {
        self.fde_start(file, address).or_else(|| {
            let wanted = address.0..address.0.saturating_add(1);
            let (code, gap) = self.gaps(file, self.look(file, &wanted, None).functions, &wanted).pop()?;
            let start = match self.binary.layout.arch? {
                Arch::X86_64 => x86_64::infer::function_start(&code, gap, address.0),
                Arch::Arm64 => arm64::infer::function_start(&code, gap, address.0),
            };
            start.map(ElfAddress)
        })
    }

    fn look(&self, file: &[u8], addresses: &Range<u64>, table: Option<Table>) -> Findings {
        let layout = &self.binary.layout;
        let sections = self.sections.get_or_init(|| {
            let finders = [FrameSection::debug_frame, FrameSection::eh_frame].into_iter();
            finders.filter(|_| layout.arch.is_some()).filter_map(|find| find(layout, file)).collect()
        });
        let mut findings = Findings::default();
        sections.iter().for_each(|section| section.look(file, addresses, table, &mut findings));
        findings
    }

    /// The stretches of instructions that touch `wanted` and lie in none of the functions.
    fn gaps<'a>(
        &self,
        file: &'a [u8],
        mut functions: Vec<Range<u64>>,
        wanted: &Range<u64>,
    ) -> Vec<(Code<'a>, Range<u64>)> {
        functions.sort_unstable_by_key(|function| function.start);
        functions.push(u64::MAX..u64::MAX);
        let mut gaps = Vec::new();
        for code in self.code(file, wanted) {
            let mut covered_to = 0;
            for function in &functions {
                let gap = overlap(&(covered_to..function.start), &code.addresses());
                if !overlap(&gap, wanted).is_empty() {
                    gaps.push((code, gap));
                }
                covered_to = covered_to.max(function.end);
            }
        }
        gaps
    }

    fn code<'a>(&self, file: &'a [u8], wanted: &Range<u64>) -> impl Iterator<Item = Code<'a>> {
        /// Real files have two or three in one page.
        const MAX_STRETCHES: usize = 16;
        let entry_point = self.binary.layout.entry_point.0;
        (self.instructions.iter())
            .map(move |stretch| Code { bytes: stretch.bytes(file), address: stretch.address.0, entry_point })
            .filter(|code| !overlap(&code.addresses(), wanted).is_empty())
            .take(MAX_STRETCHES)
    }
}

/// For a stretch of code that no function's record covers.
fn inferred_rules(
    code: &Code,
    gap: Range<u64>,
    wanted: &Range<u64>,
    Table { arch, column }: Table,
) -> Vec<Span> {
    let (mut rules, wanted) = (Vec::new(), overlap(&gap, wanted));
    let is_padding = match arch {
        Arch::X86_64 => x86_64::is_padding(code, &gap),
        Arch::Arm64 => arm64::is_padding(code, &gap),
    };
    if is_padding && column.is_none() {
        rules.push((gap.clone(), Rule::PADDING));
    }
    match arch {
        Arch::X86_64 => {
            let inferred = x86_64::infer::rules(code, gap, wanted).into_iter();
            rules.extend(inferred.map(|(span, rule)| (span, x86_64::columns::in_table(rule, column))));
        }
        Arch::Arm64 if column.is_none() => rules.extend(arm64::infer::rules(code, gap, wanted)),
        Arch::Arm64 => {}
    }
    rules
}

/// Whether a rule is for code that leaves its caller's frame pointer alone.
fn is_without_frame_record(rule: Rule) -> bool {
    match Frame::of(rule) {
        Some(frame) => !frame.is_from_fp && frame.fp.is_none(),
        None => matches!(rule.cfa(), Some(Cfa::Offset(Register::SP, _))) && rule.fp() == Saved::Unchanged,
    }
}
