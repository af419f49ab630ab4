//! Compiles the profiler for a package.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, ensure};

use crate::arch::Arch;
use crate::command::{Run, at_root};

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

#[derive(Clone, Copy)]
pub struct Binary<'a> {
    pub arch: Arch,
    /// Cargo's profile.
    pub profile: &'a str,
}

impl Binary<'_> {
    /// Builds the binary that uses the system's C library, and returns its path.
    pub fn build(self) -> Result<PathBuf> {
        self.cargo("build").run()?;
        Ok(self.path())
    }

    pub fn build_static(self, file: &Path) -> Result<()> {
        // Only the last link needs the flag, so no library is compiled again.
        self.cargo("rustc").args(["--", "-Ctarget-feature=+crt-static"]).run()?;
        let copied = fs::copy(self.path(), file);
        // Puts the usual binary back.
        self.build()?;
        copied?;
        let headers = at_root("readelf").arg("--program-headers").arg(file).read()?;
        ensure!(!headers.contains("INTERP"), "{} is not static", file.display());
        Ok(())
    }

    fn cargo(self, verb: &str) -> Command {
        let mut command = self.arch.cargo(verb);
        command.args(["--profile", self.profile, "--package", "profiler-user", "--bin", "profiler"]);
        command
    }

    fn path(self) -> PathBuf {
        let folder = if self.profile == "dev" { "debug" } else { self.profile };
        self.arch.output_folder().join(folder).join("profiler")
    }
}
