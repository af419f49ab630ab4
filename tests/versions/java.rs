use profiler_tests::java::{self, launcher};

#[test]
fn every_java_has_names_lines_and_order() {
    let workspace = java::workspace();
    for version in java::VERSIONS {
        eprintln!("Java {version}");
        java::check_native_calls(&workspace, &launcher(version));
        java::check_frames(&workspace, &launcher(version));
        java::check_unloading(&workspace, &launcher(version));
    }
}

#[test]
fn every_collector_keeps_virtual_threads_whole_and_names_true() {
    let workspace = java::workspace();
    for (version, flags) in [
        (21, "-XX:+UseG1GC"),
        (21, "-XX:+UseZGC"),
        (21, "-XX:+UseSerialGC -Xint"),
        (25, "-XX:+UseG1GC -XX:+UseCompactObjectHeaders"),
        (25, "-XX:+UseZGC"),
        (25, "-XX:+UseParallelGC -XX:TieredStopAtLevel=1"),
        (25, "-XX:+UseShenandoahGC -XX:-UseCompressedOops"),
    ] {
        eprintln!("Java {version} {flags}");
        let command = format!("{} {flags}", launcher(version));
        java::check_virtual_threads(&workspace, &command);
        java::check_unloading(&workspace, &command);
    }
}

#[test]
fn another_version_gets_one_warning_and_native_stacks() {
    let outcome = java::record(&java::workspace(), &launcher(java::UNSUPPORTED), "natives");
    let warning = format!("is Java {}, which is not supported", java::UNSUPPORTED);
    assert_eq!(outcome.stderr.matches(&warning).count(), 1, "{}", outcome.stderr);
    outcome.stacks.expect_some("Java_com_shop_Shop_readZeros .. ksys_read_[k]");
    assert_eq!(outcome.stat("interpreted"), 0);
}
