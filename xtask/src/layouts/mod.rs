//! Generates each interpreter's table of structure layouts from the headers of real installations. A probe in
//! `xtask/layouts` is compiled once for each build, and prints that build's row.

mod perl;
mod php;
mod python;
mod ruby;
mod table;

use std::fs;

use anyhow::{Context, Result, ensure};

use self::table::Table;
use crate::folders;

const TABLES: &[Table] = &[
    // One for each interpreter.
    php::TABLE,
    python::TABLE,
    perl::TABLE,
    ruby::TABLE,
];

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
