//! The releases of Ruby whose layouts are in the table.

use std::ffi::OsString;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::table::Table;
use crate::command::{Run, at_root, cargo, fetch_runtime};
use crate::folders;

/// What the profiler reads has never moved within a series. The first two are conda-forge's releases.
const RELEASES: [[u32; 3]; 5] = [[3, 1, 2], [3, 2, 2], [3, 3, 8], [3, 4, 8], [4, 0, 6]];

/// The crate holds bindgen's output for the internal headers of every release.
const BINDINGS: (&str, &str) = ("rbspy-ruby-structs", "0.55.0");

const HEAD: &str = "use profiler_common::runtime::ruby::{Layout, Offsets};

pub const LAYOUTS: &[Layout] = &[";

pub const TABLE: Table = Table { runtime: "ruby", head: HEAD, builds };

fn builds() -> Result<Vec<Vec<OsString>>> {
    let bindings = fetch_bindings()?;
    let mut builds = Vec::new();
    for [major, minor, patch] in RELEASES {
        let version = 100 * major + minor;
        let row = probe_bindings(&bindings.join(format!("src/ruby_{major}_{minor}_{patch}.rs")), version)?;
        let mut flags = vec![format!("-DVERSION={version}").into(), format!("-DBINDINGS={row:?}").into()];
        if version < 303 {
            let folder = fetch_runtime("ruby", &format!("{major}.{minor}"))?;
            let folder =
                folder.join(format!("include/ruby-{major}.{minor}.0/{}-linux", std::env::consts::ARCH));
            let header = format!("-DHEADER=<rb_mjit_min_header-{major}.{minor}.{patch}.h>");
            // The header has most of the interpreter's code too, which only an optimised build leaves out.
            flags.extend([
                "-isystem".into(),
                folder.into(),
                header.into(),
                "-O1".into(),
                "-Wno-unused-function".into(),
            ]);
        }
        builds.push(flags);
    }
    Ok(builds)
}

/// It is no dependency of ours, since only five of its many modules are needed.
fn fetch_bindings() -> Result<PathBuf> {
    let (name, version) = BINDINGS;
    let vendor = folders::cache()?.join("ruby/bindings");
    let folder = vendor.join(format!("{name}-{version}"));
    if !folder.join(".cargo-checksum.json").exists() {
        let scratch = tempfile::tempdir()?;
        let manifest = scratch.path().join("Cargo.toml");
        let package = "package = { name = 'fetch', edition = '2024' }\nlib.path = 'none.rs'";
        fs::write(&manifest, format!("{package}\ndependencies.{name} = '={version}'"))?;
        let mut fetch = cargo();
        fetch.args(["vendor", "--quiet", "--versioned-dirs", "--respect-source-config", "--manifest-path"]);
        fetch.arg(manifest).arg(vendor).run().with_context(|| format!("cannot fetch {name}"))?;
    }
    Ok(folder)
}

fn probe_bindings(module: &Path, version: u32) -> Result<String> {
    let scratch = tempfile::tempdir()?;
    let program = scratch.path().join("probe");
    let mut compile = at_root("rustc");
    compile.env("BINDINGS", module).env("VERSION", version.to_string());
    compile.args([
        "--edition=2021",
        "-Dwarnings",
        "--cfg",
        &format!("series=\"{version}\""),
        "xtask/layouts/ruby.rs",
    ]);
    compile.arg("-o").arg(&program).run()?;
    Command::new(program).read()
}
