//! Generates each interpreter's table of structure layouts from the headers of real installations. A probe in
//! `xtask/layouts` is compiled once for each build, and prints that build's row.

mod perl;
mod python;

use std::ffi::OsString;
use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::command::{Run, at_root};
use crate::folders;

const TABLES: &[Table] = &[
    // One for each interpreter.
    python::TABLE,
    perl::TABLE,
];

struct Table {
    /// Names the probe, `xtask/layouts/NAME.c`, and the runtime's folder, which gets a `layouts.rs`.
    runtime: &'static str,
    /// The Rust that comes before the rows, up to the opening bracket.
    head: &'static str,
    /// Fetches the headers, and returns the compiler's flags for each row.
    builds: fn() -> Result<Vec<Vec<OsString>>>,
}

/// Writes one runtime's table, or all of them.
pub fn write(runtime: Option<&str>) -> Result<()> {
    let chosen: Vec<_> = TABLES.iter().filter(|table| runtime.is_none_or(|it| it == table.runtime)).collect();
    ensure!(!chosen.is_empty(), "{} has no table of layouts", runtime.unwrap_or_default());
    for table in chosen {
        let path = table.path();
        fs::write(folders::root().join(&path), table.generate()?)
            .with_context(|| format!("cannot write {path}"))?;
    }
    Ok(())
}

pub fn check() -> Result<()> {
    for table in TABLES {
        let (path, runtime) = (table.path(), table.runtime);
        let is_current = fs::read_to_string(folders::root().join(&path))? == table.generate()?;
        ensure!(is_current, "{path} differs from the headers: run `cargo xtask layouts {runtime}`");
    }
    Ok(())
}

impl Table {
    fn path(&self) -> String {
        format!("profiler-user/code/src/runtimes/{}/layouts.rs", self.runtime)
    }

    fn generate(&self) -> Result<String> {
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
