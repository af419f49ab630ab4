use profiler_tests::fetch;
use profiler_tests::ruby::Ruby;

/// Debian 13 has a stripped 3.3.
const VERSIONS: [&str; 6] = ["3.1", "3.2", "3.3", "trixie", "3.4", "4.0"];

fn ruby(version: &str, flags: &str) -> Ruby {
    Ruby::new(&format!("{}/bin/ruby {flags}", fetch("ruby", version)))
}

#[test]
fn every_ruby_has_names_files_lines_and_order() {
    for version in VERSIONS {
        let ruby = ruby(version, "");
        ruby.check();
        ruby.check_churn();
        ruby.check_sleepers();
    }
}

#[test]
fn every_yjit_has_them_too() {
    // The other two were built without it.
    for version in ["3.1", "3.3", "3.4", "4.0"] {
        let ruby = ruby(version, "--yjit --yjit-exec-mem-size=8");
        ruby.check();
        ruby.check_churn();
    }
}
