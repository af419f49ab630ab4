use profiler_tests::perl::Perl;

#[test]
fn debians_stripped_perl_has_its_frames_among_native_and_kernel_ones() {
    Perl::of_this_machine().check();
}

/// The guests run this one. Under emulation, a tick in a very deep stack takes longer than its period.
#[test]
fn calls_to_c_and_back_are_in_order() {
    let stacks = Perl::of_this_machine().record("", "callbacks").stacks;
    let callbacks = "_start .. main (main) main::callbacks";
    stacks
        .expect_some(&format!("{callbacks} camel_call main::catching camel_call main::innermost main::burn"));
    stacks.expect_some(&format!("{callbacks} camel_read *read .. ksys_read_[k]"));
    stacks.expect_none("[perl]");
}

#[test]
fn a_stack_past_the_limit_keeps_its_leaf_end_and_says_so() {
    let stacks = Perl::of_this_machine().record("", "too_deep").stacks;
    stacks.expect_some(&format!("[truncated]{} main::burn", " main::descend".repeat(2047)));
}

#[test]
fn a_perl_that_was_asleep_already_has_its_frames() {
    let workspace = Perl::of_this_machine().workspace;
    let workload = workspace.start_workload("exec /usr/bin/perl $SRC/camel.pl 0 asleep");
    let record = format!("$PROFILER --wall --duration 0.5 --pid {} -o out.folded", workload.pid());
    let stacks = workspace.succeed(&record).stacks;
    stacks.expect_some("_start .. (main) main::asleep camel_call main::gate .. *read");
}

#[test]
fn an_unknown_version_gets_native_stacks_and_one_warning() {
    let workspace = Perl::of_this_machine().workspace;
    // In Debian's build, a constant's address is its place in the file.
    workspace.succeed(
        r"cp /usr/bin/perl .; place=$(nm -D perl | awk '$3 == a { print $1 }' a=PL_version)
        printf '\142' | dd of=perl bs=1 seek=$((0x$place)) conv=notrunc",
    );
    let outcome = workspace.record("./perl $SRC/camel.pl 0.1 methods forks");
    assert_eq!(outcome.stderr.matches("is Perl 5.98, which is not").count(), 1, "{}", outcome.stderr);
    outcome.stacks.expect_some("_start .. Perl_runops_standard");
    outcome.stacks.expect_none("main::burn");
}
