//! Generated code without a frame pointer of its own.

use profiler_tests::Workspace;

#[test]
fn generated_code_hides_no_caller_and_invents_none() {
    let outcome = Workspace::built("$CC -fno-omit-frame-pointer $SRC/unframed.c -o app").record("./app");
    let stacks = &outcome.stacks;
    stacks.expect_some("_start .. main run_leaf [jit]");
    stacks.expect_some("_start .. main run_borrower [jit]");
    stacks.expect_some("_start .. main run_trampoline [jit] called_back");
    // The last function's code does not show where it returns to.
    stacks.expect_some("[truncated] [jit]");
    for false_caller in ["main [jit]", "descend [jit]"] {
        stacks.expect_none(false_caller);
    }
    assert_eq!(outcome.stat("truncated"), stacks.count("[truncated]"));
    assert!(outcome.stat("stack_copies") < outcome.stat("recorded") / 2, "{}", outcome.stats);
}
