use std::fs::File;

use super::*;
use crate::binary::{Binary, MappedFile};

/// Returns how many rows were compared, and in how many our rule gives something up.
fn compare(path: &str) -> (u64, u64) {
    let file = MappedFile::new(File::open(path).unwrap()).unwrap();
    let mut comparison = Comparison::default();
    comparison.add(&Tables::new(Binary::new(path.into(), file, None).unwrap()));
    assert_eq!(comparison.count(Verdict::Wrong), 0, "{comparison:#?}");
    (comparison.rows, comparison.count(Verdict::Unsupported) + comparison.count(Verdict::LosesRegister))
}

#[test]
fn libc_agrees_with_gimli_at_every_row() {
    for path in ["/usr/lib/x86_64-linux-gnu/libc.so.6", "/usr/aarch64-linux-gnu/lib/libc.so.6"] {
        let (compared, given_up) = compare(path);
        assert!(compared > 20_000 && given_up * 1000 < compared, "{path}: {given_up} of {compared}");
    }
}

#[test]
fn llvm_agrees_with_gimli_at_every_row() {
    let (compared, given_up) = compare("/usr/lib/llvm-22/lib/libLLVM.so");
    assert!(compared > 1_000_000 && given_up * 1000 < compared, "{given_up} of {compared}");
}

#[test]
fn every_row_of_openssls_assembly_can_be_run() {
    let (compared, given_up) = compare("/usr/lib/x86_64-linux-gnu/libcrypto.so.3");
    assert!(compared > 20_000 && given_up == 0, "{given_up} of {compared}");
}
