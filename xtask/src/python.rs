//! Generates the table of CPython's structure layouts from the headers of real installations.

use std::fs;
use std::process::Command;

use anyhow::{Context, Result, ensure};

use crate::command::{Run, at_root, fetch_runtime};
use crate::folders;

const TABLE: &str = "profiler-user/code/src/runtimes/python/layouts.rs";
const VERSIONS: [&str; 8] = ["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"];
/// A free-threaded build has the same headers, and defines one more macro.
const FREE_THREADED: [&str; 3] = ["3.13", "3.14", "3.15"];

const HEAD: &str = "//! Generated from CPython's headers by `cargo xtask python`.

use profiler_common::runtime::python::{Layout, Offsets};

/// From 3.13 on, each offset is that of the true one in the binary's own `_Py_DebugOffsets`.
pub const LAYOUTS: &[Layout] = &[";

pub fn write() -> Result<()> {
    fs::write(folders::root().join(TABLE), generate()?).with_context(|| format!("cannot write {TABLE}"))
}

pub fn check() -> Result<()> {
    let is_current = fs::read_to_string(folders::root().join(TABLE))? == generate()?;
    ensure!(is_current, "{TABLE} differs from the headers: run `cargo xtask python`");
    Ok(())
}

fn generate() -> Result<String> {
    let scratch = tempfile::tempdir()?;
    let (program, table) = (scratch.path().join("layout"), scratch.path().join("layouts.rs"));
    let mut text = HEAD.to_owned();
    let usual = VERSIONS.map(|version| (version, None));
    let free_threaded = FREE_THREADED.map(|version| (version, Some("-DPy_GIL_DISABLED")));
    for (version, flag) in usual.into_iter().chain(free_threaded) {
        let headers = fetch_runtime("python", version)?.join(format!("include/python{version}"));
        let mut compile = at_root("cc");
        compile.args(["-Wall", "-Werror", "xtask/python-layout.c", "-isystem"]).arg(headers);
        compile.args(flag).arg("-o").arg(&program).run()?;
        text += &Command::new(&program).read()?;
    }
    fs::write(&table, text + "];")?;
    at_root("rustfmt").args(["--edition=2024", "--config-path=rustfmt.toml"]).arg(&table).run()?;
    Ok(fs::read_to_string(table)?)
}
