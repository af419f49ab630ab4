use profiler_tests::ruby::Ruby;

const DEBIANS: &str = "/usr/bin/ruby";

#[test]
fn debians_stripped_ruby_has_its_frames_among_native_and_kernel_ones() {
    Ruby::new(DEBIANS).check();
}

/// The guests run this one. Under emulation, a tick in a very deep stack takes longer than its period.
#[test]
fn calls_to_c_and_back_are_in_order() {
    let stacks = Ruby::new(DEBIANS).record("", "callbacks").stacks;
    let (callbacks, block) = ("_start .. <main> .. Object#callbacks", "block·in·Object#callbacks");
    stacks.expect_some(&format!("{callbacks} Native.call native_call {block} Native.call native_call"));
    stacks.expect_some(&format!("{callbacks} .. {block} Native.read native_read *read .. ksys_read_[k]"));
    stacks.expect_none("[ruby]");
}

#[test]
fn yjit_hides_no_frame() {
    Ruby::new(&format!("{DEBIANS} --yjit --yjit-exec-mem-size=8")).check();
}

#[test]
fn code_that_is_freed_or_moved_gets_no_wrong_name() {
    Ruby::new(DEBIANS).check_churn();
}

#[test]
fn threads_that_were_asleep_already_have_their_frames() {
    Ruby::new(DEBIANS).check_sleepers();
}

#[test]
fn a_stack_past_the_limit_keeps_its_leaf_end_and_says_so() {
    let stacks = Ruby::new(DEBIANS).record("", "too_deep").stacks;
    // Each keeps 2,048 frames, whichever of these two is its leaf.
    let kept = |calls, leaf| {
        stacks.count(&format!("[truncated]{} Object#burn {leaf}", " Object#descend".repeat(calls)))
    };
    let exact = kept(2046, "Object#spin") + kept(2045, "Object#spin Object#step");
    assert!(exact >= profiler_tests::ENOUGH, "{stacks}");
    assert!(10 * exact >= 9 * stacks.count("[truncated] .. Object#spin"), "{stacks}");
}

#[test]
fn an_unknown_version_gets_native_stacks_and_one_warning() {
    let workspace = Ruby::new(DEBIANS).workspace;
    // In Debian's build, a constant's address is its place in the file.
    workspace.succeed(
        r"cp $(ldd /usr/bin/ruby | awk '/libruby/ { print $3 }') .
        place=$(nm -D libruby* | awk '$3 == a { print $1 }' a=ruby_version)
        printf 9.8.7 | dd of=$(echo libruby*) bs=1 seek=$((0x$place)) conv=notrunc",
    );
    let outcome = workspace
        .record("env LD_LIBRARY_PATH=. /usr/bin/ruby --disable-gems $SRC/facets.rb 0.1 callbacks forks");
    assert_eq!(outcome.stderr.matches("is Ruby 9.8.7, which is not").count(), 1, "{}", outcome.stderr);
    outcome.stacks.expect_some("_start .. rb_vm_exec .. native_call");
    outcome.stacks.expect_none("Object#burn");
}
