//! Assembly that keeps its frame where no compiler would.

use profiler_tests::Workspace;

#[test]
fn the_kernel_unwinds_any_frame_of_handwritten_code() {
    for flag in ["-fomit-frame-pointer", "-fno-omit-frame-pointer"] {
        let workspace = Workspace::built(&format!("$CC {flag} $SRC/handwritten.c $SRC/handwritten.S -o app"));
        let outcome = workspace.record("./app");
        for chain in [
            "cfa_in_rax keeps_rax",
            "cfa_in_r12 saves_r12",
            "cfa_by_index",
            "cfa_by_two_loads",
            "sp_in_rbx",
            "sp_on_stack",
            "sp_in_rcx keeps_rcx",
            "frameless shared_part",
        ] {
            outcome.stacks.expect_whole(&format!("app _start .. main repeat {chain}"));
        }
        assert!(outcome.stat("stack_copies") < outcome.stat("recorded") / 2, "{}", outcome.stats);
    }
}
