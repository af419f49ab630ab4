//! Debian's PHP, which is stripped.

use profiler_tests::{Workspace, fetch, php};

#[test]
fn php_has_names_files_lines_and_order() {
    php::check_interpreter("php -n");
}

/// The guests run this one. Under emulation the tracing JIT would spend a part's whole time compiling.
#[test]
fn compiled_php_has_its_frames_among_native_and_kernel_ones() {
    let php = php::with_jit(&format!("php -n {}", php::LOAD_OPCACHE), "function");
    // A guest on a busy host misses many ticks, so this runs longer than the others.
    let arguments = format!("-- {php} $SRC/shop.php 0.4 gate callbacks");
    let outcome = php::record_from_gate(&Workspace::empty(), "_start", &arguments);
    let stacks = outcome.stacks.without(r"App\gate");
    stacks.expect_some(r"_start .. {main:shop.php} App\callbacks array_map .. App\called_back App\burn");
    stacks.expect_some(r"_start .. {main:shop.php} App\callbacks fread .. read .. ksys_read_[k]");
    outcome.stacks.expect_none("[php]");
}

#[test]
fn code_from_the_tracing_jit_has_whole_stacks() {
    php::check_jit(&format!("php -n {}", php::LOAD_OPCACHE), "tracing");
}

#[test]
fn a_fibers_stack_is_whole_from_where_it_began() {
    php::check_fibers("php -n");
}

#[test]
fn fpms_workers_never_get_the_names_of_an_earlier_request() {
    php::check_fpm(&format!("{}/bin/php-fpm -n", fetch("php", "bookworm")));
}

#[test]
fn a_stack_past_the_limit_keeps_its_leaf_end_and_says_so() {
    let outcome = php::record(&Workspace::empty(), "-- php -n", "too_deep");
    outcome.stacks.expect_some(&format!(r"[truncated]{} App\burn", r" App\descend".repeat(2047)));
}

#[test]
fn a_process_that_was_asleep_already_has_its_frames() {
    let workspace = Workspace::empty();
    let workload = workspace.start_workload("exec php -n $SRC/shop.php 0 asleep");
    let stacks = workspace.succeed(&format!("$RECORD --wall -d 1 --pid {}", workload.pid())).stacks;
    stacks.expect_some(r"_start .. {main:shop.php} App\asleep array_map App\forgotten fgets .. [sleeping]");
    stacks.expect_none("[truncated]");
}

#[test]
fn waits_have_php_frames_whether_they_began_before_the_recording_or_in_it() {
    Workspace::empty().expect_waits(
        "exec php -n $SRC/shop.php 0 asleep naps",
        r"_start .. {main:shop.php} App\asleep array_map App\forgotten fgets ..",
        r"_start .. {main:shop.php} App\naps array_map App\nap usleep ..",
    );
}

#[test]
fn an_unknown_version_gets_native_stacks_and_one_warning() {
    let workspace = Workspace::empty();
    workspace
        .succeed("sed 's|X-Powered-By: PHP/8|X-Powered-By: PHP/9|' $(command -v php) >php; chmod +x php");
    let outcome = workspace.record("sh -c 'for _ in 1 2; do ./php -n $SRC/shop.php 0.1 names; done'");
    assert_eq!(outcome.stderr.matches("/php is PHP 9.").count(), 1, "{}", outcome.stderr);
    outcome.stacks.expect_some("_start .. execute_ex");
    outcome.stacks.expect_none(r"App\burn");
}
