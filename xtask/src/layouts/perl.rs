//! The builds of Perl whose layouts are in the table.

use std::ffi::OsString;
use std::path::Path;
use std::process::Command;

use anyhow::{Context, Result};

use super::table::Table;
use crate::command::{Run, fetch_runtime};

/// Debian's releases have 5.36 and 5.40.
const VERSIONS: [&str; 4] = ["5.32", "bookworm", "trixie", "5.44"];

const HEAD: &str = "use profiler_common::runtime::perl::Layout;

pub const LAYOUTS: &[Layout] = &[";

pub const TABLE: Table = Table { runtime: "perl", head: HEAD, builds };

fn builds() -> Result<Vec<Vec<OsString>>> {
    let mut builds = Vec::new();
    for version in VERSIONS {
        let mut find = Command::new("find");
        let found = find.arg(fetch_runtime("perl", version)?).args(["-path", "*/CORE/perl.h"]).read()?;
        let headers = Path::new(&found).parent().with_context(|| format!("Perl {version} has no headers"))?;
        // Optimising drops the headers' static functions, which would need libperl.
        builds.push(vec!["-isystem".into(), headers.into(), "-D_GNU_SOURCE".into(), "-O1".into()]);
    }
    Ok(builds)
}
