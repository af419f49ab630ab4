//! Versions of runtimes other than this machine's.

use std::fmt::Display;

use crate::Workspace;

/// The folder of a runtime's version, which is fetched at its first use. `scripts/fetch` says what is in it.
pub fn fetch(runtime: &str, version: impl Display) -> String {
    Workspace::empty().succeed(&format!("$SRC/../../scripts/fetch {runtime} {version}")).stdout.trim().into()
}
