use profiler_tests::php::{self, LOAD_OPCACHE, OPCACHE};
use profiler_tests::{Workspace, fetch};

fn program(version: &str, name: &str) -> String {
    format!("{}/bin/{name} -n", fetch("php", version))
}

fn check_both_jits(php: &str) {
    php::check_jit(php, "function");
    php::check_jit(php, "tracing");
}

fn check_version_8(version: &str) -> String {
    let php = program(version, "php");
    php::check_interpreter(&php);
    check_both_jits(&format!("{php} {LOAD_OPCACHE}"));
    php
}

#[test]
fn php_7_4() {
    php::check_interpreter(&program("7.4", "php"));
    php::check_interpreter(&format!("{} {LOAD_OPCACHE} {OPCACHE}", program("bullseye", "php")));
}

#[test]
fn php_8_0() {
    check_version_8("8.0");
}

#[test]
fn php_8_1() {
    php::check_fibers(&check_version_8("8.1"));
}

#[test]
fn php_8_2() {
    php::check_fibers(&check_version_8("bookworm"));
}

#[test]
fn php_8_3() {
    php::check_fibers(&check_version_8("8.3"));
}

#[test]
fn php_8_4() {
    php::check_fibers(&check_version_8("trixie"));
}

#[test]
fn php_8_5() {
    let php = program("8.5", "php");
    php::check_interpreter(&php);
    check_both_jits(&php);
    php::check_fibers(&php);
}

#[test]
fn every_fpm_with_and_without_opcache() {
    for version in ["bullseye", "bookworm", "8.3", "trixie"] {
        let fpm = program(version, "php-fpm");
        php::check_fpm(&fpm);
        php::check_fpm(&format!(
            "{fpm} {LOAD_OPCACHE} {OPCACHE} -d opcache.jit=tracing -d opcache.jit_buffer_size=16M"
        ));
    }
}

#[test]
fn each_thread_of_a_threaded_build_has_its_own_frames() {
    let (folder, workspace) = (fetch("php", "threaded"), Workspace::empty());
    workspace.succeed(&format!(
        "$CC $({folder}/bin/php-config --includes | sed 's/-I/-isystem /g') $SRC/php_threads.c \
         -L{folder}/lib -Wl,-rpath,{folder}/lib -lphp -o app"
    ));
    let queries = "0,gate 0.1,methods,callbacks 0.1,generators,names 0.1,deep";
    let stacks =
        php::record_from_gate(&workspace, "start_thread", &format!("-- ./app $SRC/shop.php {queries}"))
            .stacks;
    php::expect_parts(&stacks, "start_thread serve");
    stacks.expect_none(r"main .. App\burn");
}

#[test]
fn php_7_3_gets_native_stacks_and_one_warning() {
    let outcome =
        Workspace::empty().record(&format!("{} -r 'for ($i = 0; $i < 5e7; $i++);'", program("7.3", "php")));
    assert_eq!(outcome.stderr.matches("/php is PHP 7.3.").count(), 1, "{}", outcome.stderr);
    outcome.stacks.expect_some("_start .. execute_ex");
}
