//! Against the call frame information of Debian's arm64 libraries, and of programs that are built here.

use std::collections::HashMap;
use std::fs::File;
use std::path::Path;
use std::process::Command;

use profiler_common::address::{ElfAddress, FileOffset};
use profiler_common::unwind::go::Switch;
use profiler_common::unwind::{PAGE_BYTES, PageSpan, Row, find_rule};
use profiler_testing::{expect_calm, seeded};
use proptest::prelude::*;

use super::*;
use crate::binary::{Binary, MappedFile};
use crate::unwind::Tables;

const LIBRARIES: &str = "/usr/aarch64-linux-gnu/lib";

struct Program {
    bytes: Vec<u8>,
    tables: Tables,
    pages: HashMap<u64, Vec<Row>>,
}

impl Program {
    fn open(path: &Path) -> Self {
        let file = MappedFile::new(File::open(path).expect("scripts/setup installs it")).unwrap();
        let tables = Tables::new(Binary::new(String::new(), file, None).unwrap());
        Self { bytes: std::fs::read(path).unwrap(), tables, pages: HashMap::new() }
    }

    /// The script makes `app` from the workloads in `$SRC`.
    fn built(script: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-ec", script]).current_dir(&folder);
        assert!(
            shell
                .env("SRC", concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/workloads"))
                .status()
                .unwrap()
                .success()
        );
        Self::open(&folder.path().join("app"))
    }

    fn section(&self, name: &str) -> Code<'_> {
        let extent = self.tables.binary.layout.section(name).unwrap().extent;
        Code { bytes: extent.bytes(&self.bytes), address: extent.address.0, entry_point: 0 }
    }

    fn instructions(&self, addresses: Range<u64>) -> Vec<(u64, Instruction)> {
        addresses.clone().step_by(4).zip(words(self.section(".text").part(&addresses)).map(decode)).collect()
    }

    fn rule(&mut self, address: u64) -> Rule {
        let offset = self.tables.binary.layout.starting_at(ElfAddress(address)).unwrap().offset.0;
        let first = offset - offset % PAGE_BYTES;
        let rows = self.pages.entry(first).or_insert_with(|| self.tables.page(FileOffset(first)).unwrap());
        find_rule(PageSpan { first: 0, rows: rows.len() as u32 }, offset, |at| rows.get(at as usize).copied())
            .unwrap()
    }

    /// The shares of the described instructions that get an inferred rule, and a wrong one.
    fn score(&mut self) -> (f64, f64) {
        let text = self.section(".text").addresses();
        let (mut all, mut covered, mut wrong) = (0, 0, Vec::new());
        for page in text.clone().step_by(PAGE_BYTES as usize) {
            let wanted = page..text.end.min(page + PAGE_BYTES);
            let spans = infer::rules(&self.section(".text"), text.clone(), wanted.clone());
            for (address, instruction) in self.instructions(wanted) {
                let recorded = Frame::of(self.rule(address)).filter(|_| instruction != Instruction::Filler);
                let Some(recorded) = recorded else { continue };
                all += 1;
                let span = spans.get(spans.partition_point(|(span, _)| span.end <= address));
                let Some((_, rule)) = span.filter(|(span, _)| span.start <= address) else { continue };
                covered += 1;
                let is_call = matches!(instruction, Instruction::Call(_));
                if !Frame::of(*rule).is_some_and(|inferred| is_equivalent(inferred, recorded, is_call)) {
                    wrong.push((address, Frame::of(*rule), recorded));
                }
            }
        }
        wrong.iter().take(40).for_each(|wrong| println!("{wrong:x?}"));
        (f64::from(covered) / f64::from(all), wrong.len() as f64 / f64::from(all))
    }
}

/// Compilers record a save and a restore late, while the register and its slot both hold the value.
fn is_equivalent(one: Frame, other: Frame, is_call: bool) -> bool {
    let [ours, theirs] = [one, other].map(|frame| frame.link.map(|link| frame.size - link));
    let same_link = ours == theirs || !is_call && (ours.is_none() || theirs.is_none());
    same_link && (one.is_from_fp != other.is_from_fp || one.size == other.size)
}

#[test]
fn inferred_rules_agree_with_the_compilers() {
    for name in ["libc.so.6", "libstdc++.so.6", "libm.so.6", "ld-linux-aarch64.so.1"] {
        let (covered, wrong) = Program::open(&Path::new(LIBRARIES).join(name)).score();
        assert!(covered > 0.9 && wrong < 0.0001, "{name}: {covered} covered, {wrong} wrong");
    }
}

#[test]
fn signed_return_addresses_and_huge_frames_have_rules() {
    for flags in ["-mbranch-protection=standard", "-mbranch-protection=pac-ret+b-key", "-fomit-frame-pointer"]
    {
        let mut program =
            Program::built(&format!("aarch64-linux-gnu-gcc -O2 {flags} $SRC/frames.c -o app -pthread"));
        let mut largest = 0;
        for (address, instruction) in program.instructions(program.section(".text").addresses()) {
            let rule = program.rule(address);
            if matches!(instruction, Instruction::Call(_)) && rule != Rule::ENTRY {
                let frame = Frame::of(rule).filter(|frame| frame.link.is_some());
                largest =
                    frame.unwrap_or_else(|| panic!("{flags}: {rule:?} at {address:#x}")).size.max(largest);
            }
        }
        assert!(largest > 3 << 20, "{flags}");
    }
}

#[test]
fn every_instruction_of_a_stub_leads_to_its_slot() {
    for flags in ["", "-no-pie -mbranch-protection=standard -Wl,-z,pac-plt"] {
        let mut program = Program::built(&format!("aarch64-linux-gnu-gcc -O2 {flags} $SRC/chain.c -o app"));
        let relocations = program.section(".rela.plt").bytes.as_chunks::<24>().0;
        let slots: Vec<_> =
            relocations.iter().map(|it| u64::from_le_bytes(*it.first_chunk().unwrap())).collect();
        let plt = program.section(".plt");
        let stubs = (plt.address + 32..plt.addresses().end).step_by(4);
        let mut found: Vec<_> =
            stubs.clone().filter_map(|at| slot_of_stub(plt.bytes, plt.address, at)).collect();
        found.dedup();
        assert_eq!(found, slots);
        let jumps = stubs.filter(|&at| words(plt.part(&(at..at + 4))).next() == Some(0xd61f_0220));
        for address in jumps.collect::<Vec<_>>() {
            assert_eq!(Frame::of(program.rule(address)), Some(Frame::default()));
        }
    }
}

#[test]
fn the_lazy_binding_trampoline_has_the_plts_two_words_from_its_first_instruction() {
    /// `stp x8, x9, [sp, -208]!`
    const SAVES_ARGUMENTS: u32 = 0xa9b3_27e8;
    let mut linker = Program::open(&Path::new(LIBRARIES).join("ld-linux-aarch64.so.1"));
    let text = linker.section(".text");
    let second =
        text.address + 4 * words(text.bytes).position(|word| word == SAVES_ARGUMENTS).unwrap() as u64;
    let frames = [second - 4, second, second + 4].map(|address| Frame::of(linker.rule(address)).unwrap());
    assert_eq!(
        frames.map(|frame| (frame.size, frame.link)),
        [(16, Some(8)), (16, Some(8)), (224, Some(216))]
    );
}

#[test]
fn go_frames_agree_with_their_code() {
    let mut program = Program::built("GOARCH=arm64 go build -ldflags='-s -w' -o app $SRC/chain.go");
    let (bytes, table) = (program.bytes.clone(), program.tables.binary.go.clone().unwrap());
    let (mut calls, mut last_indirect) = (0, HashMap::new());
    for function in table.functions(&bytes, 0..u64::MAX).filter(|function| function.is_go()) {
        let mut pushed = None;
        for (address, instruction) in program.instructions(function.entry..function.end) {
            match (instruction, program.rule(address)) {
                (Instruction::Memory(access), _) if access.base == decode::SP && access.step < 0 => {
                    pushed.get_or_insert(-access.step);
                }
                (Instruction::Call(None), rule) if function.writes_sp() => {
                    last_indirect.insert(function.name().unwrap(), rule);
                }
                (Instruction::Call(_), rule) if !function.is_assembly() => {
                    if let Some((frame, size)) = Frame::of(rule).filter(|frame| frame.size > 0).zip(pushed) {
                        assert_eq!(frame, Frame { is_from_fp: false, size, fp: Some(-8), link: Some(0) });
                        calls += 1;
                    }
                }
                _ => {}
            }
        }
    }
    assert!(calls > 5000, "{calls}");
    assert_eq!(last_indirect[&b"runtime.mcall"[..]], Rule::ENTRY);
    // Before Go 1.25 it overwrites the frame pointer.
    let by_fp = Frame { is_from_fp: true, size: 24, fp: Some(0), link: Some(8) }.rule();
    let by_goroutine = Switch::SystemStack { curg: 192, depth: 16 }.rule();
    assert!([by_fp, by_goroutine].contains(&last_indirect[&b"runtime.systemstack"[..]]));
    assert_eq!(last_indirect[&b"runtime.asmcgocall"[..]], Switch::CallOfC { slot: 0, depth: 16 }.rule());
}

#[test]
fn a_signal_trampoline_is_known_from_the_byte_before_it() {
    let bytes = bytemuck::bytes_of(&[0xd503_201f, system_call_number(139), SYSTEM_CALL]).to_vec();
    let mut rules = Vec::new();
    mark_uncalled(&Code { bytes: &bytes, address: 0x100, entry_point: 0 }, &(0..0x104), &mut rules);
    assert_eq!(rules, [(0x103..0x10c, Rule::SIGNAL)]);
}

proptest! {
    #![proptest_config(seeded(200))]

    #[test]
    fn any_words_give_spans_within_what_was_asked_for(
        // The high bytes of branches, additions and stores, with the registers that matter.
        words in prop::collection::vec(prop_oneof![
            any::<u32>(),
            (prop::sample::select(vec![0x14, 0x94, 0x54, 0xd1, 0x91, 0xa9, 0xf8]), 0..1u32 << 24, any::<bool>())
                .prop_map(|(high, rest, is_near)| high << 24 | if is_near { rest & 0x3f } else { rest | 0x3fc }),
        ], 0..300),
        address in prop::sample::select(vec![0, 2, 0x1000, u64::MAX - 2000]),
    ) {
        let code = Code { bytes: bytemuck::cast_slice(&words), address, entry_point: address + 8 };
        expect_calm(|| {
            let wanted = address + 40..address + 900;
            let mut spans = infer::rules(&code, 0..u64::MAX, wanted.clone());
            assert!(spans.iter().all(|(span, _)| wanted.start <= span.start && span.end <= wanted.end));
            mark_uncalled(&code, &wanted, &mut spans);
            infer::function_start(&code, 0..u64::MAX, address + 80);
            slot_of_stub(code.bytes, address, address + 80);
        });
    }
}
