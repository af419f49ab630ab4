use std::process::Command;
use std::sync::LazyLock;

use object::{Object, ObjectSection, ObjectSegment};
use proptest::prelude::*;

use super::*;
use crate::binary::Layout;

/// A stripped build of `oracle.go`, and what it printed.
pub(crate) struct Program {
    pub elf: Vec<u8>,
    pub table: GoTable,
    report: String,
}

pub(crate) static PROGRAM: LazyLock<Program> = LazyLock::new(|| Program::build("exe", "internal"));
/// It is not run, so it has no report.
pub(crate) static ARM64: LazyLock<Program> = LazyLock::new(Program::build_for_arm64);
static EXTERNAL_PIE: LazyLock<Program> = LazyLock::new(|| Program::build("pie", "external"));

fn find(elf: &[u8]) -> Option<GoTable> {
    GoTable::find(&Layout::parse(elf).ok()?, elf)
}

impl Program {
    fn build(build_mode: &str, link_mode: &str) -> Self {
        let directory = tempfile::tempdir().unwrap();
        std::fs::write(directory.path().join("oracle.go"), include_str!("tests/oracle.go")).unwrap();
        let built = Command::new("go")
            .args(["build", "-buildmode", build_mode, "-ldflags", &format!("-s -w -linkmode={link_mode}")])
            .arg("oracle.go")
            .current_dir(&directory)
            .output()
            .expect("these tests need go on PATH");
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
        let path = directory.path().join("oracle");
        let report = String::from_utf8(Command::new(&path).output().unwrap().stdout).unwrap();
        let elf = std::fs::read(path).unwrap();
        Self { table: find(&elf).unwrap(), elf, report }
    }

    fn build_for_arm64() -> Self {
        let file = tempfile::NamedTempFile::new().unwrap();
        let built = Command::new("go")
            .envs([("GOARCH", "arm64"), ("CGO_ENABLED", "1"), ("CC", "aarch64-linux-gnu-gcc")])
            .args(["build", "-ldflags=-s -w", "-o"])
            .args([
                file.path(),
                concat!(env!("CARGO_MANIFEST_DIR"), "/../../tests/workloads/switches.go").as_ref(),
            ])
            .output()
            .expect("these tests need go on PATH");
        assert!(built.status.success(), "{}", String::from_utf8_lossy(&built.stderr));
        let elf = std::fs::read(file.path()).unwrap();
        Self { table: find(&elf).unwrap(), elf, report: String::new() }
    }

    pub fn functions(&self) -> impl Iterator<Item = Function<'_>> {
        self.table.functions(&self.elf, 0..u64::MAX).filter(Function::is_go)
    }

    pub fn function(&self, name: &str) -> Function<'_> {
        let named = self.functions().filter(|function| function.name() == Some(name.as_bytes()));
        // A function shares its name with the wrapper that adapts its calling convention.
        named
            .max_by_key(|function| (function.is_assembly(), function.end - function.entry))
            .unwrap_or_else(|| panic!("no {name}"))
    }

    fn section(&self, name: &str) -> Option<(u64, Range<usize>)> {
        let file = object::File::parse(&*self.elf).unwrap();
        let section = file.section_by_name(name)?;
        let (start, size) = section.file_range()?;
        Some((section.address(), start as usize..(start + size) as usize))
    }

    fn assert_matches_its_report(&self, elf: &[u8]) {
        let table = find(elf).unwrap();
        let base = object::File::parse(elf).unwrap().segments().next().unwrap().address();
        let mut call_depths = Vec::new();
        for line in self.report.lines() {
            let fields: Vec<&str> = line.split('\t').collect();
            let mut frames = table.frames(elf, ElfAddress(base + fields[1].parse::<u64>().unwrap()));
            match fields[0] {
                "call" => call_depths.push(frames.len()),
                _ => frames.truncate(1),
            }
            let found: Vec<String> = frames
                .into_iter()
                .flat_map(|frame| [without_type_arguments(frame.name), frame.file, frame.line.to_string()])
                .collect();
            assert_eq!(found, fields[2..], "{line}");
        }
        assert_eq!(call_depths, [3, 2, 1]);
        assert!(self.report.lines().count() > 5000);
    }
}

/// As the runtime prints a name.
fn without_type_arguments(mut name: String) -> String {
    if let (Some(open), Some(close)) = (name.find('['), name.rfind(']')) {
        name.replace_range(open + 1..close, "...");
    }
    name
}

/// A seed and a length for [`damage`].
pub(crate) fn damages() -> impl Strategy<Value = (u64, Option<usize>)> {
    (any::<u64>(), proptest::option::weighted(0.2, 0..PROGRAM.elf.len()))
}

/// [`PROGRAM`] with noise in the parts that are read, perhaps cut short after its table was found.
pub(crate) fn damage((mut seed, cut): (u64, Option<usize>)) -> (GoTable, Vec<u8>) {
    let mut random = move |bound: usize| {
        seed = seed.wrapping_mul(0x5851_f42d_4c95_7f2d).wrapping_add(1);
        (seed >> 32) as usize % bound
    };
    let Program { elf, table, .. } = &*PROGRAM;
    let mut elf = elf.clone();
    let records = table.functions.start + (table.function_count + 1) * INDEX_ENTRY_SIZE..table.functions.end;
    let index = table.functions.start..records.start;
    for (place, one_in) in [
        (&index, 4000),
        (&records, 200),
        (&table.runs, 50),
        (&table.units, 50),
        (&table.function_data, 50),
        (&table.text, 200),
    ] {
        for _ in 0..place.len() / one_in {
            elf[place.start + random(place.len())] = [0, 0xff, random(256) as u8][random(3)];
        }
    }
    elf.truncate(cut.unwrap_or(usize::MAX));
    (table.clone(), elf)
}

/// The file offset of `runtime.moduledata`, whose third word is the length of the names.
fn module_offset() -> usize {
    let (_, home) = PROGRAM.section(".go.module").or_else(|| PROGRAM.section(".noptrdata")).unwrap();
    let lengths = (PROGRAM.table.names.len() as u64).to_le_bytes().repeat(2);
    home.start + memchr::memmem::find(&PROGRAM.elf[home], &lengths).unwrap() - 16
}

#[test]
fn frames_are_those_that_the_runtime_reports() {
    PROGRAM.assert_matches_its_report(&PROGRAM.elf);
    EXTERNAL_PIE.assert_matches_its_report(&EXTERNAL_PIE.elf);
}

#[test]
fn functions_and_inlined_calls_know_where_they_start() {
    let source = include_str!("tests/oracle.go");
    let line_of = |start| source.lines().position(|line| line.starts_with(start)).unwrap() as u32 + 1;
    let outer = PROGRAM.function("main.outer");
    let frames = (outer.entry..outer.end).map(|at| PROGRAM.table.frames(&PROGRAM.elf, ElfAddress(at)));
    let deepest = frames.max_by_key(Vec::len).unwrap();
    assert_eq!(
        deepest.iter().map(|frame| frame.start_line).collect::<Vec<_>>(),
        ["func inner", "func middle", "func outer"].map(line_of)
    );
}

#[test]
fn the_table_is_found_without_section_headers() {
    for program in [&PROGRAM, &EXTERNAL_PIE] {
        let mut elf = program.elf.clone();
        elf[0x28..0x30].fill(0);
        program.assert_matches_its_report(&elf);
    }
}

#[test]
fn pointers_that_exist_only_as_relocations_are_followed() {
    let mut elf = EXTERNAL_PIE.elf.clone();
    let (address, home) =
        EXTERNAL_PIE.section(".go.module").or_else(|| EXTERNAL_PIE.section(".noptrdata")).unwrap();
    let (_, relocations) = EXTERNAL_PIE.section(".rela.dyn").unwrap();
    for relocation in EXTERNAL_PIE.elf[relocations.clone()].as_chunks::<24>().0 {
        let within = u64::from(u32_at(relocation, 0).unwrap()).wrapping_sub(address) as usize;
        if within < home.len() {
            elf[home.start + within..][..8].fill(0);
        }
    }
    assert!(elf != EXTERNAL_PIE.elf);
    EXTERNAL_PIE.assert_matches_its_report(&elf);
    elf[relocations].as_chunks_mut::<24>().0.reverse();
    EXTERNAL_PIE.assert_matches_its_report(&elf);
}

#[test]
fn c_code_has_no_frames() {
    let Program { elf, table, .. } = &*EXTERNAL_PIE;
    let start = object::File::parse(&**elf).unwrap().entry();
    let end = table.functions(elf, 0..u64::MAX).last().unwrap().end;
    for address in [0, start, table.text_address - 1, end, u64::MAX] {
        assert_eq!(table.frames(elf, ElfAddress(address)), [], "{address:#x}");
    }
}

#[test]
fn a_fault_at_a_functions_entry_is_named_after_it() {
    let functions: Vec<_> = PROGRAM.functions().collect();
    let padded = functions.windows(2).find(|pair| !pair[0].covers(pair[1].entry - 1)).unwrap();
    let frames = |address| PROGRAM.table.frames(&PROGRAM.elf, ElfAddress(address));
    assert_eq!(frames(padded[1].entry - 1).last().unwrap().name.as_bytes(), padded[1].name().unwrap());
}

#[test]
fn other_programs_have_no_table() {
    assert!(find(&std::fs::read("/proc/self/exe").unwrap()).is_none());
    assert!(find(b"").is_none());
}

#[test]
fn unknown_versions_are_refused() {
    let mut elf = PROGRAM.elf.clone();
    elf[PROGRAM.section(".gopclntab").unwrap().1.start] = 0xf2;
    assert!(find(&elf).is_none());
}

#[test]
fn fields_that_are_added_to_the_module_give_the_same_table_or_none() {
    let word = PROGRAM.table.format.function_data_word;
    // Up to Go 1.25, only its place says which field is `gofunc`.
    let expected = PROGRAM.section(".go.module").map(|_| PROGRAM.table.function_data.clone());
    for added_words in 1..4 {
        let mut elf = PROGRAM.elf.clone();
        elf[module_offset() + 8 * (word - 1)..].copy_within(..128, 8 * added_words);
        assert_eq!(find(&elf).map(|table| table.function_data), expected, "{added_words}");
    }
}

#[test]
fn runs_stay_within_their_function() {
    let decode =
        |bytes| runs::decode(bytes, 100..400, 1).map(|run| (run.addresses, run.value)).collect::<Vec<_>>();
    assert_eq!(decode(&[2, 4, 16, 0x80, 1, 15, 1, 0, 2, 2]), [(100..104, 0), (104..232, 8), (232..233, 0)]);
    assert_eq!(decode(&[0, 4, 2, 0xff, 0x7f]), [(100..104, -1)]);
    assert_eq!(decode(&[2, 0, 2, 1]), []);
    assert_eq!(decode(&[0xff; 16]), []);
}

proptest! {
    #![proptest_config(profiler_testing::seeded(24))]

    #[test]
    fn damaged_tables_give_bounded_frames(case in damages()) {
        let (table, elf) = damage(case);
        for address in (table.text_address..PROGRAM.function("main.main").end).step_by(499) {
            prop_assert!(table.frames(&elf, ElfAddress(address)).len() <= function::MAX_INLINE_DEPTH);
        }
    }

    #[test]
    fn a_cut_file_has_no_table_or_the_same_one(length in 0..PROGRAM.elf.len()) {
        let (cut, address) = (&PROGRAM.elf[..length], PROGRAM.function("main.outer").entry);
        if let Some(table) = find(cut) {
            prop_assert_eq!(table.frames(cut, ElfAddress(address)), PROGRAM.table.frames(&PROGRAM.elf, ElfAddress(address)));
        }
    }
}

proptest! {
    #![proptest_config(profiler_testing::seeded(256))]

    #[test]
    fn a_damaged_module_never_points_outside_the_file(
        word in 0..45_usize,
        count in 1..3_usize,
        value in prop_oneof![Just(0), Just(u64::MAX), 0..8_u64 << 20, any::<u64>()],
    ) {
        let mut elf = PROGRAM.elf.clone();
        elf[module_offset() + 8 * word..].as_chunks_mut().0[..count].fill(value.to_le_bytes());
        if let Some(table) = find(&elf) {
            table.frames(&elf, ElfAddress(PROGRAM.function("main.outer").entry));
            let GoTable { text, names, units, files, runs, functions, function_data, .. } = table;
            for place in [text, names, units, files, runs, functions, function_data] {
                prop_assert!(elf.get(place).is_some());
            }
        }
    }
}
