//! Every check that does not run the profiler.

use anyhow::{Result, ensure};

use crate::command::{Run, at_root, cargo};
use crate::phases::Phases;
use crate::{bpf, layouts};

type Check = fn() -> Result<()>;

pub fn all() -> Result<()> {
    let checks: [(&str, Check); _] = [
        ("rustfmt", || cargo().args(["fmt", "--all", "--check"]).run()),
        ("clippy", clippy),
        ("the library", library),
        ("clippy for BPF", bpf::clippy),
        ("BPF object", bpf::check),
        ("layouts", layouts::check),
        ("shellcheck", shellcheck),
        ("Python", || at_root("pyflakes3").arg("tests/workloads").run()),
        ("Perl", perl),
        ("PHP", php),
        ("Ruby", ruby),
        ("Go", go),
        ("JavaScript", javascript),
    ];
    let mut phases = Phases::default();
    for (name, check) in checks {
        phases.run(name, check);
    }
    phases.finish()
}

fn clippy() -> Result<()> {
    // `--all-targets` leaves out a target with `test = false`, such as the guest-only tests.
    for targets in [["--workspace", "--all-targets"], ["--package=profiler-tests", "--test=*"]] {
        cargo().args(["clippy", "--locked"]).args(targets).args(["--", "-D", "warnings"]).run()?;
    }
    Ok(())
}

fn library() -> Result<()> {
    for features in ["--features=", "--features=sampling"] {
        let library = ["--locked", "--package=profiler-user", "--no-default-features", features];
        cargo().arg("clippy").args(library).args(["--lib", "--examples", "--", "-D", "warnings"]).run()?;
    }
    cargo()
        .args(["doc", "--locked", "--package=profiler-user", "--no-deps"])
        .env("RUSTDOCFLAGS", "-D warnings")
        .run()
}

fn shellcheck() -> Result<()> {
    let files = at_root("find").args([".ci", "scripts", "xtask/sh", "-type", "f"]).read()?;
    let files = files + "\npackaging/debian/postinst\npackaging/debian/postrm\npackaging/debian/prerm";
    let files = files + "\ntests/workloads/csc";
    at_root("shellcheck").arg("--external-sources").args(files.lines()).run()
}

fn perl() -> Result<()> {
    let files = at_root("git").args(["ls-files", "*.pl"]).read()?;
    at_root("perlcritic").arg("--quiet").args(files.lines()).run()
}

fn php() -> Result<()> {
    let files = at_root("git").args(["ls-files", "*.php"]).read()?;
    files.lines().try_for_each(|file| at_root("php").args(["-n", "-l", file]).read().map(drop))
}

fn ruby() -> Result<()> {
    let files = at_root("git").args(["ls-files", "*.rb"]).read()?;
    at_root("rubocop").args(["--lint", "--cache=false", "--format=emacs"]).args(files.lines()).run()
}

fn go() -> Result<()> {
    for file in at_root("git").args(["ls-files", "*.go"]).read()?.lines() {
        ensure!(at_root("gofmt").args(["-l", file]).read()?.is_empty(), "{file} needs gofmt");
        if !file.starts_with("tests/export/go/") {
            at_root("go").args(["vet", file]).run()?;
        }
    }
    at_root("scripts/build-collector").arg("--vet").run()
}

fn javascript() -> Result<()> {
    at_root("npm").args(["run", "lint"]).run()
}
