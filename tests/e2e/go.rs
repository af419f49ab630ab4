use profiler_tests::{IS_ARM64, Workspace, go};

#[test]
fn stacks_lead_back_through_growth_c_and_faults() {
    let build = "go build -ldflags='-s -w' -o app $SRC/switches.go";
    let workspace =
        Workspace::built(if IS_ARM64 { "cp $PROFILER_TEST_CACHE/go-switches-arm64 app" } else { build });
    go::check_switches(&workspace);
}
