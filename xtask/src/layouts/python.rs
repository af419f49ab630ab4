//! The builds of CPython whose layouts are in the table.

use std::ffi::OsString;

use anyhow::Result;

use super::table::Table;
use crate::command::fetch_runtime;

const VERSIONS: [&str; 8] = ["3.8", "3.9", "3.10", "3.11", "3.12", "3.13", "3.14", "3.15"];
/// A free-threaded build has the same headers, and defines one more macro.
const FREE_THREADED: [&str; 3] = ["3.13", "3.14", "3.15"];

const HEAD: &str = "use profiler_common::runtime::python::{Layout, Offsets};

/// From 3.13 on, each offset is that of the true one in the binary's own `_Py_DebugOffsets`.
pub const LAYOUTS: &[Layout] = &[";

pub const TABLE: Table = Table { runtime: "python", head: HEAD, builds };

fn builds() -> Result<Vec<Vec<OsString>>> {
    let usual = VERSIONS.map(|version| (version, "-UPy_GIL_DISABLED"));
    let free_threaded = FREE_THREADED.map(|version| (version, "-DPy_GIL_DISABLED"));
    let mut builds = Vec::new();
    for (version, flag) in usual.into_iter().chain(free_threaded) {
        let headers = fetch_runtime("python", version)?.join(format!("include/python{version}"));
        builds.push(vec!["-isystem".into(), headers.into(), flag.into()]);
    }
    Ok(builds)
}
