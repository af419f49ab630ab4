//! One interpreter's table, and how its probe generates it.

use std::ffi::OsString;
use std::fs;
use std::process::Command;

use anyhow::Result;

use crate::command::{Run, at_root};

pub struct Table {
    /// Names the probe, `xtask/layouts/NAME.c`, and the runtime's folder, which gets a `layouts.rs`.
    pub runtime: &'static str,
    /// The Rust that comes before the rows, up to the opening bracket.
    pub head: &'static str,
    /// Fetches the headers, and returns the compiler's flags for each row.
    pub builds: fn() -> Result<Vec<Vec<OsString>>>,
}

impl Table {
    pub fn path(&self) -> String {
        format!("profiler-user/code/src/runtimes/{}/layouts.rs", self.runtime)
    }

    pub fn generate(&self) -> Result<String> {
        let Self { runtime, head, builds } = self;
        let scratch = tempfile::tempdir()?;
        let (program, table) = (scratch.path().join("probe"), scratch.path().join("layouts.rs"));
        let mut text = format!(
            "//! Generated from the interpreter's headers by `cargo xtask layouts {runtime}`.\n\n{head}"
        );
        for flags in builds()? {
            let mut compile = at_root("cc");
            compile.args(["-Wall", "-Werror", &format!("xtask/layouts/{runtime}.c")]);
            compile.args(flags).arg("-o").arg(&program).run()?;
            text += &Command::new(&program).read()?;
        }
        fs::write(&table, text + "];")?;
        at_root("rustfmt").args(["--edition=2024", "--config-path=rustfmt.toml"]).arg(&table).run()?;
        Ok(fs::read_to_string(table)?)
    }
}
