//! Builds the profiler and the executables of the tests.

use std::ffi::OsString;
use std::path::PathBuf;
use std::process::Command;
use std::{env, fs};

use anyhow::{Context, Result};
use serde_json::Value;

use crate::arch::Arch;
use crate::command::{Run, at_root, cargo, path_with_sbin};
use crate::folders;

#[derive(Clone, Copy)]
pub struct Build {
    pub arch: Arch,
    /// The Cargo profile of the profiler. The tests themselves are always debug builds.
    pub profile: &'static str,
}

impl Build {
    pub const NATIVE: Self = Self::release(Arch::X86_64);

    pub const fn release(arch: Arch) -> Self {
        Self { arch, profile: "release" }
    }

    pub fn profiler_path(self) -> PathBuf {
        self.arch.output_folder().join(self.profile).join("profiler")
    }

    pub fn profiler(self) -> Result<()> {
        self.arch.cargo("build").args(["--profile", self.profile, "--package", "profiler-user"]).run()
    }

    /// Builds the profiler and the named test targets, and returns the tests' executables.
    pub fn tests(self, targets: &[&str]) -> Result<Vec<PathBuf>> {
        self.profiler()?;
        fs::create_dir_all(workloads())?;
        let mut command;
        if self.arch == Arch::Arm64 {
            // The guest has no Go, which would take a minute there.
            for (source, output, uses_c) in [
                ("chain", "go-arm64", "0"),
                ("switches", "go-switches-arm64", "1"),
                ("collect", "go-collect-arm64", "0"),
            ] {
                let mut go = at_root("go");
                go.envs([("GOARCH", "arm64"), ("CGO_ENABLED", uses_c), ("CC", "aarch64-linux-gnu-gcc")]);
                go.args(["build", "-ldflags=-s -w", "-o"]).arg(workloads().join(output));
                go.arg(format!("tests/workloads/{source}.go")).run()?;
            }
            command = self.arch.cargo("test");
            command.arg("--package=profiler-tests");
        } else {
            command = on_workspace("test");
        }
        command.args(["--no-run", "--message-format=json-render-diagnostics"]);
        let messages = command.args(targets.iter().flat_map(|target| ["--test", target])).read()?;
        let find = |name: &&str| executable(&messages, name).with_context(|| format!("{name} was not built"));
        targets.iter().map(find).collect()
    }

    /// The environment that tests can count on, through sudo and in a guest.
    pub fn variables(self) -> Vec<(&'static str, OsString)> {
        let path = if self.arch == Arch::X86_64 { path_with_sbin() } else { "/usr/bin:/usr/sbin".into() };
        let mut variables = vec![
            ("PATH", path.into()),
            ("PROFILER_BIN", self.profiler_path().into()),
            ("PROFILER_TEST_CACHE", workloads().into()),
        ];
        // Without these, root would not find the caller's Rust.
        for name in ["RUSTUP_HOME", "RUSTUP_TOOLCHAIN"] {
            variables.extend(env::var_os(name).map(|value| (name, value)));
        }
        variables
    }
}

/// Cargo chooses the features of dependencies by the packages that it is given. Every debug build is given the
/// same ones, so that no dependency is compiled twice.
pub fn on_workspace(verb: &str) -> Command {
    let mut command = cargo();
    command.args([verb, "--locked", "--workspace", "--exclude=profiler-ebpf"]);
    command
}

pub fn workloads() -> PathBuf {
    folders::target().join("test-workloads")
}

fn executable(cargo_messages: &str, target: &str) -> Option<PathBuf> {
    cargo_messages
        .lines()
        .filter_map(|line| serde_json::from_str::<Value>(line).ok())
        .filter(|message| message["target"]["name"] == target)
        .find_map(|message| message["executable"].as_str().map(PathBuf::from))
}
