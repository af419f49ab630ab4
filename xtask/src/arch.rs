//! The processors that the profiler is built for. xtask itself runs on x86-64.

use std::path::PathBuf;
use std::process::Command;

use clap::ValueEnum;

use crate::command::cargo;
use crate::folders;

const ARM64_TARGET: &str = "aarch64-unknown-linux-gnu";

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Arch {
    #[value(name = "x86-64")]
    X86_64,
    Arm64,
}

impl Arch {
    /// As `uname -m` prints it.
    pub fn machine(self) -> &'static str {
        match self {
            Self::X86_64 => "x86_64",
            Self::Arm64 => "aarch64",
        }
    }

    pub fn debian(self) -> &'static str {
        match self {
            Self::X86_64 => "amd64",
            Self::Arm64 => "arm64",
        }
    }

    pub fn cargo(self, verb: &str) -> Command {
        let mut command = cargo();
        command.args([verb, "--locked"]);
        if self == Self::Arm64 {
            command.args(["--target", ARM64_TARGET]).env("CARGO_TARGET_DIR", arm64_folder());
            command.env("CARGO_TARGET_AARCH64_UNKNOWN_LINUX_GNU_LINKER", "aarch64-linux-gnu-gcc");
        }
        command
    }

    /// Cargo makes a folder for each profile in this one.
    pub fn output_folder(self) -> PathBuf {
        if self == Self::Arm64 { arm64_folder().join(ARM64_TARGET) } else { folders::target() }
    }
}

/// With a lock of its own, so that this build can run beside the others.
fn arm64_folder() -> PathBuf {
    folders::target().join("arm64")
}
