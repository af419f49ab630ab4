//! The versions of PHP whose layouts are in the table.

use std::ffi::OsString;

use anyhow::Result;

use super::table::Table;
use crate::command::fetch_runtime;

/// Each version to fetch, the folder of its headers, and whether the row is that of the version after it.
const VERSIONS: [(&str, &str, bool); 7] = [
    ("7.4", "php", false),
    ("8.0", "php", false),
    ("8.1", "php", false),
    ("bookworm", "php/20220829", false),
    ("bookworm", "php/20220829", true),
    ("trixie", "php/20240924", false),
    ("8.5", "php", false),
];

const HEAD: &str = "use profiler_common::runtime::php::{Layout, Offsets};

pub const LAYOUTS: &[Layout] = &[";

pub const TABLE: Table = Table { runtime: "php", head: HEAD, builds };

fn builds() -> Result<Vec<Vec<OsString>>> {
    let mut builds = Vec::new();
    for (version, folder, is_next) in VERSIONS {
        let headers = fetch_runtime("php", version)?.join("include").join(folder);
        let mut flags =
            vec!["-D_GNU_SOURCE".into(), if is_next { "-DNEXT_MINOR" } else { "-UNEXT_MINOR" }.into()];
        for part in ["", "main", "Zend", "TSRM"] {
            flags.extend(["-isystem".into(), headers.join(part).into()]);
        }
        builds.push(flags);
    }
    Ok(builds)
}
