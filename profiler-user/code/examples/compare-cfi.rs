//! Compares our unwind rules with gimli's at every row of every ELF file below the given paths, and lists the forms
//! in which they differ. `cargo xtask cfi` runs it.

use std::fs::{self, File};
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use profiler_code::binary::{Binary, MappedFile};
use profiler_code::unwind::Tables;
use profiler_code::unwind::compare::{Comparison, Verdict};

fn main() -> Result<ExitCode> {
    let (mut comparison, mut files) = (Comparison::default(), 0);
    let mut pending: Vec<PathBuf> = Vec::new();
    for path in std::env::args_os().skip(1) {
        pending.push(fs::canonicalize(&path).with_context(|| format!("cannot find {}", path.display()))?);
    }
    while let Some(path) = pending.pop() {
        match visit(&path, &mut pending) {
            Ok(Some(binary)) => {
                files += 1;
                comparison.add(&Tables::new(binary));
            }
            Ok(None) => {}
            Err(error) => eprintln!("left out {}: {error}", path.display()),
        }
    }
    for ((verdict, form), (rows, first)) in &comparison.findings {
        println!("{verdict:?}: {rows} rows of the form {form}\n    first in {first}");
    }
    println!("{} rows in {files} ELF files", comparison.rows);
    for verdict in [Verdict::Corrected, Verdict::LosesRegister, Verdict::Unsupported, Verdict::Wrong] {
        let rows = comparison.count(verdict);
        println!("{verdict:?}: {rows} ({:.6}%)", 100.0 * rows as f64 / comparison.rows.max(1) as f64);
    }
    Ok(if comparison.count(Verdict::Wrong) == 0 { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}

/// Opens a binary, or adds a folder's entries. It follows no links, so that no file counts twice.
fn visit(path: &Path, pending: &mut Vec<PathBuf>) -> Result<Option<Binary>> {
    let status = fs::symlink_metadata(path)?;
    if status.is_dir() {
        for entry in fs::read_dir(path)? {
            pending.push(entry?.path());
        }
    }
    if !status.is_file() || status.len() == 0 {
        return Ok(None);
    }
    let file = MappedFile::new(File::open(path)?)?;
    Ok(Binary::new(path.display().to_string(), file, None).ok())
}
