use profiler_tests::python;

#[test]
fn debians_stripped_python_has_its_frames_among_native_and_kernel_ones() {
    python::expect_every_part(&python::record(
        &python::workspace(),
        "-- /usr/bin/python3",
        python::EVERY_PART,
    ));
}
