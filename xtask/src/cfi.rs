//! Comparing our unwind rules with gimli's. That is a program of its own, so that xtask need not build the profiler.

use std::path::{PathBuf, absolute};

use anyhow::Result;

use crate::command::{Run, cargo};

pub fn compare(paths: &[PathBuf]) -> Result<()> {
    let paths = paths.iter().map(absolute).collect::<Result<Vec<_>, _>>()?;
    cargo()
        .args([
            "run",
            "--locked",
            "--release",
            "--package",
            "profiler-code",
            "--example",
            "compare-cfi",
            "--",
        ])
        .args(paths)
        .run()
}
