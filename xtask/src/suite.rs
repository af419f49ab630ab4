//! Builds the tests and runs them, here and in guests.

use std::ffi::OsString;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::time::Duration;
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use serde_json::Value;

use crate::arch::Arch;
use crate::command::{Run, as_root, at_root, cargo, is_root, path_with_sbin, quote};
use crate::guest::{self, Job, Series};
use crate::{folders, package};

const HOST_TARGETS: [&str; 7] = ["e2e", "abuse", "tools", "export", "toolbox", "timeline", "page"];
const GUEST_TARGETS: [&str; 2] = ["e2e", "machine"];
const OLD_KERNEL_TARGETS: [&str; 1] = ["old_kernel"];

const ONCE: &str = r#"run() { "$@"; }"#;
/// Under emulation the profiler is many times slower than the ticks are, and now and then misses a short-lived
/// process. Up to two tests may fail once, in full view.
const WITH_SECOND_TRY: &str = r#"run() {
    log=$(mktemp)
    (set -o pipefail; "$@" | tee "$log") && return
    mapfile -t failed < <(sed -n 's/^    \([a-z][a-z0-9_:]*\)$/\1/p' "$log")
    ((${#failed[@]} == 1 || ${#failed[@]} == 2)) || return
    echo "== Second try: ${failed[*]}"
    "$1" --test-threads=1 --exact "${failed[@]}" | tee "$log"
    grep -q "^test result: ok. ${#failed[@]} passed" "$log"
}"#;

pub fn all(timeout: Duration) -> Result<()> {
    unit()?;
    on_host(&[])?;
    in_guests(&Series::X86_64, &[], timeout)
}

pub fn cross_build() -> Result<()> {
    build(Arch::Arm64, &GUEST_TARGETS)?;
    println!("{}", Arch::Arm64.profiler().display());
    Ok(())
}

fn unit() -> Result<()> {
    cargo()
        .args(["test", "--locked", "--workspace", "--exclude=profiler-ebpf", "--exclude=profiler-tests"])
        .run()
}

pub fn on_host(filters: &[String]) -> Result<()> {
    let script = script(ONCE, &build(Arch::X86_64, &HOST_TARGETS)?, filters);
    package::build(&[])?;
    // As the unit tests build them. For release, their test dependencies would cost a second build of the library.
    cargo().args(["build", "--locked", "--package", "profiler-user", "--examples"]).run()?;
    let mut command = as_root("env");
    // The profiler hands files and commands back to the user that these name.
    for name in ["SUDO_COMMAND", "SUDO_GID", "SUDO_HOME", "SUDO_UID", "SUDO_USER"] {
        command.args(["-u", name]);
    }
    // Root finds the caller's Go toolchains, and builds in a folder that the caller gets back.
    let go_cache = folders::cache()?.join("go-build");
    fs::create_dir_all(&go_cache)?;
    let caches = [("XDG_CACHE_HOME", folders::user_cache()?.into()), ("GOCACHE", go_cache.clone().into())];
    for (name, value) in variables(Arch::X86_64).into_iter().chain(caches) {
        command.arg([name.into(), value].join("=".as_ref()));
    }
    let status = command.args(["bash", "-c", &script]).current_dir(tests_folder()).start()?.wait()?;
    if !is_root() {
        let owner = fs::metadata(folders::target())?;
        let owner = format!("{}:{}", owner.uid(), owner.gid());
        as_root("chown").args(["-R", &owner]).args([workloads(), go_cache]).run()?;
    }
    ensure!(status.success(), "tests failed on this machine's kernel");
    Ok(())
}

pub fn in_guests(kernels: &[Series], filters: &[String], timeout: Duration) -> Result<()> {
    let mut failed = Vec::new();
    for &series in kernels {
        let targets = if series == Series::Linux5_10 { &OLD_KERNEL_TARGETS[..] } else { &GUEST_TARGETS };
        let script = script(WITH_SECOND_TRY, &build(series.arch(), targets)?, filters);
        let job = Job { script, folder: tests_folder(), variables: variables(series.arch()), timeout };
        if guest::run(series, &job)? != 0 {
            failed.push(series.name());
        }
    }
    ensure!(failed.is_empty(), "tests failed on Linux {}", failed.join(" and "));
    Ok(())
}

/// The environment that tests can count on, through sudo and in a guest.
pub fn variables(arch: Arch) -> Vec<(&'static str, OsString)> {
    let mut variables = vec![
        ("PATH", if arch == Arch::X86_64 { path_with_sbin().into() } else { "/usr/bin:/usr/sbin".into() }),
        ("PROFILER_BIN", arch.profiler().into()),
        ("PROFILER_TEST_CACHE", workloads().into()),
    ];
    // Without these, root would not find the caller's Rust.
    for name in ["RUSTUP_HOME", "RUSTUP_TOOLCHAIN"] {
        variables.extend(env::var_os(name).map(|value| (name, value)));
    }
    variables
}

fn tests_folder() -> PathBuf {
    folders::root().join("tests")
}

fn workloads() -> PathBuf {
    folders::target().join("test-workloads")
}

pub fn build_profiler(arch: Arch) -> Result<()> {
    arch.cargo("build").args(["--release", "--package", "profiler-user"]).run()
}

/// Builds the profiler and the named test targets, and returns the tests' executables.
fn build(arch: Arch, targets: &[&str]) -> Result<Vec<PathBuf>> {
    build_profiler(arch)?;
    fs::create_dir_all(workloads())?;
    if arch == Arch::Arm64 {
        // It would take a minute under emulation.
        let mut go = at_root("go");
        go.env("GOARCH", "arm64").args(["build", "-ldflags=-s -w", "-o"]).arg(workloads().join("go-arm64"));
        go.arg("tests/workloads/chain.go").run()?;
    }
    let messages = (arch.cargo("test"))
        .args(["--no-run", "--package", "profiler-tests"])
        .arg("--message-format=json-render-diagnostics")
        .args(targets.iter().flat_map(|target| ["--test", target]))
        .read()?;
    targets
        .iter()
        .map(|name| executable(&messages, name).with_context(|| format!("{name} was not built")))
        .collect()
}

fn executable(cargo_messages: &str, target: &str) -> Option<PathBuf> {
    cargo_messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|message| message["target"]["name"] == target)
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
}

/// A shell script that runs every executable and fails if any did.
fn script(runner: &str, executables: &[PathBuf], filters: &[String]) -> String {
    let filters = filters.iter().map(quote).collect::<Vec<_>>().join(" ");
    let run = |test| format!("run {} --test-threads=1 {filters} || status=1\n", quote(test));
    format!("{runner}\nstatus=0\n{}exit $status", executables.iter().map(run).collect::<String>())
}

#[cfg(test)]
mod tests {
    use std::process::Command;

    use super::*;

    #[test]
    fn a_second_try_counts_only_if_the_same_tests_then_pass() {
        let status = |second: &str| {
            let fake = format!(
                "fake() {{ if (($# == 1)); then echo '    a::b'; false; else echo \"{second}\"; fi; }}"
            );
            let script = script(&format!("{fake}\n{WITH_SECOND_TRY}"), &["fake".into()], &[]);
            Command::new("bash").args(["-c", &script]).output().unwrap().status.code()
        };
        let outcomes =
            ["test result: ok. 1 passed", "test result: ok. 0 passed", "test result: FAILED. 0 passed"];
        assert_eq!(outcomes.map(status), [Some(0), Some(1), Some(1)]);
    }

    #[test]
    fn a_failing_target_fails_the_script_and_later_ones_still_run() {
        let script = script(ONCE, &["/bin/false".into(), "/bin/echo".into()], &["a b".into()]);
        let output = Command::new("bash").args(["-c", &script]).output().unwrap();
        assert_eq!(output.status.code(), Some(1));
        assert_eq!(output.stdout, b"--test-threads=1 a b\n");
    }
}
