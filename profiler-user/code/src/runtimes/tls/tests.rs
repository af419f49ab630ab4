use std::io::{BufRead, BufReader};
use std::process::{Command, Stdio};
use std::sync::LazyLock;

use profiler_common::runtime::Memory;
use profiler_testing::{built, damage, expect_calm, seeded};
use proptest::prelude::*;

use super::*;
use crate::runtimes::ProcessMemory;

const SOURCES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/src/runtimes/tls/tests");
const FLAGS: &str = "-O2 -fstack-protector-all";

/// By its symbol, by a function that reads it, and by one that calls such a function.
fn every_way(bytes: &[u8]) -> [Option<ThreadLocal>; 3] {
    let Ok(layout) = Layout::parse(bytes) else { return [None; 3] };
    let by_code = |function| first_read_by(&layout, bytes, function);
    [by_symbol(&layout, bytes, "chosen"), by_code("get"), by_code("get_by_call")]
}

/// Builds `app`, runs it, and compares what is found in `binary` with what its second thread says.
fn check_running(script: &str, binary: &str, expected_model: u32) {
    let folder = built(&format!("cp {SOURCES}/*.c .; {script}"));
    let bytes = std::fs::read(folder.path().join(binary)).unwrap();
    let mut command = Command::new(folder.path().join("app"));
    let mut child =
        command.current_dir(&folder).stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let line = BufReader::new(child.stdout.take().unwrap()).lines().next().unwrap().unwrap();
    let numbers: Vec<u64> = line.split(' ').map(|number| number.parse().unwrap()).collect();
    let [pointer, address, function, key] = numbers[..] else { panic!("{line}") };
    let bias = function - symbol_value(&ElfFile64::parse(&*bytes).unwrap(), "get", SymbolKind::Text).unwrap();
    let memory = ProcessMemory::new(child.id(), child.id());
    for (way, variable) in every_way(&bytes).into_iter().enumerate() {
        let variable = variable.unwrap_or_else(|| panic!("way {way}: {script}"));
        let found = (variable.model, variable.address(&memory, bias, pointer));
        assert_eq!(found, (expected_model, Some(address)), "way {way}: {script}");
        assert_eq!(variable.abi.pthread_specific(&memory, pointer, key as u32), address, "{script}");
        assert_eq!(variable.read(&memory, bias, 0), 0);
    }
    drop(child.stdin.take());
    assert!(child.wait().unwrap().success());
}

#[test]
fn a_variable_of_an_executable_is_found_in_a_running_thread() {
    for compiler in ["gcc", "gcc -static", "gcc -fPIC", "musl-gcc -static"] {
        check_running(&format!("{compiler} {FLAGS} main.c variable.c -o app"), "app", model::LOCAL_EXEC);
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_variable_of_a_library_is_found_in_a_running_thread() {
    const LINKED: &str = "./lib.so";
    const HIDDEN: &str = r#"-DVISIBILITY='"hidden"'"#;
    for (compiler, flags, loading, model) in [
        ("gcc", "", LINKED, model::DYNAMIC),
        ("gcc", HIDDEN, "-DOPENED", model::DYNAMIC),
        ("gcc", "-ftls-model=initial-exec", LINKED, model::INITIAL_EXEC),
        ("gcc", "-mtls-dialect=gnu2", LINKED, model::DESCRIPTOR),
        ("gcc", &format!("-mtls-dialect=gnu2 {HIDDEN}"), "-DOPENED", model::DESCRIPTOR),
        ("musl-gcc", HIDDEN, LINKED, model::DYNAMIC),
        ("musl-gcc", "-mtls-dialect=gnu2", "-DOPENED", model::DESCRIPTOR),
    ] {
        let library = format!("{compiler} {FLAGS} {flags} -shared -fPIC variable.c -o lib.so");
        check_running(&format!("{library}; {compiler} main.c {loading} -o app"), "lib.so", model);
    }
}

fn arm64_binary(flags: &str) -> Vec<u8> {
    let folder = built(&format!("aarch64-linux-gnu-gcc {FLAGS} {SOURCES}/variable.c {flags} -o out"));
    std::fs::read(folder.path().join("out")).unwrap()
}

#[test]
fn arm64_code_leads_to_the_variable_that_its_symbol_does() {
    for (flags, model) in [
        ("-shared -fPIC", model::DESCRIPTOR),
        ("-shared -fPIC -mtls-dialect=trad", model::DYNAMIC),
        ("-shared -fPIC -ftls-model=initial-exec", model::INITIAL_EXEC),
        (&format!("{SOURCES}/main.c"), model::LOCAL_EXEC),
        (&format!("-fPIC {SOURCES}/main.c"), model::LOCAL_EXEC),
    ] {
        let [by_symbol, by_code, by_call] = every_way(&arm64_binary(flags));
        let found = by_symbol.map(|it| (it.model, it.abi));
        assert_eq!(found, Some((model, ThreadAbi { is_arm64: 1, is_musl: 0 })), "{flags}");
        assert_eq!([by_code, by_call], [by_symbol; 2], "{flags}");
    }
}

/// Words by their addresses.
struct Words<'a>(&'a [(u64, u64)]);

impl Memory for Words<'_> {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        self.0
            .iter()
            .find(|word| word.0 == at)
            .map(|word| into.copy_from_slice(&word.1.to_le_bytes()))
            .is_some()
    }
}

#[test]
fn a_block_that_a_thread_does_not_have_is_not_read() {
    let variable = ThreadLocal { slot: 0x100, offset: 4, model: model::DYNAMIC, abi: ThreadAbi::default() };
    let address = |module, block| {
        let words =
            [(0x100, module), (0x108, 16), (0x2008, 0x3000), (0x2ff0, 1), (0x3010, block), (0x3020, block)];
        variable.address(&Words(&words), 0, 0x2000)
    };
    assert_eq!(address(1, 0x5000), Some(0x5014));
    assert_eq!([address(1, u64::MAX), address(1, 0), address(2, 0x5000), address(0, 0x5000)], [None; 4]);
}

static LIBRARIES: LazyLock<[Vec<u8>; 2]> = LazyLock::new(|| {
    let folder = built(&format!("gcc {FLAGS} -shared -fPIC {SOURCES}/variable.c -o out"));
    [std::fs::read(folder.path().join("out")).unwrap(), arm64_binary("-shared -fPIC")]
});

proptest! {
    #![proptest_config(seeded(300))]

    #[test]
    fn a_damaged_library_does_no_harm(damage in damage(), which in 0..2usize, is_in_code: bool) {
        let whole = &LIBRARIES[which];
        let code = Layout::parse(whole).unwrap().section(".text").unwrap().extent.offsets();
        let part = if is_in_code { code.start.0 as usize..code.end.0 as usize } else { 0..0x800 };
        expect_calm(|| _ = every_way(&damage.apply(whole, part)));
    }
}
