//! Debian's newest kernel source, built with the checks that a distribution leaves out.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use super::debian::{self, Archive};
use crate::arch::Arch;
use crate::command::{Run, at_root, path_with_sbin};
use crate::folders;

const CONFIG: &str = "xtask/debug-kernel.config";

/// It needs a newer C library than ours, so it runs on the one that was unpacked with it.
const PAHOLE: &str = r#"#!/bin/sh
usr=${0%/*}/usr
exec "$usr/lib/x86_64-linux-gnu/ld-linux-x86-64.so.2" --library-path "$usr/lib/x86_64-linux-gnu" "$usr/bin/pahole" "$@"
"#;

/// A folder that holds `boot` and `lib/modules`. After a change of the options, only what it touches is rebuilt.
pub fn build() -> Result<PathBuf> {
    let work = folders::cache()?.join("debug-kernel");
    let source = debian::cached("linux-source", Arch::X86_64, &["sid", "experimental"], |archive, into| {
        // Objects from another source could pass for current, since files keep their dates from the package.
        if work.exists() {
            fs::remove_dir_all(&work)?;
        }
        unpack_source(archive, into)
    })?;
    let (installed, config) = (work.join("installed"), folders::root().join(CONFIG));
    let (wanted, built_from) = (fs::read(&config)?, installed.join("built-from"));
    if fs::read(&built_from).is_ok_and(|options| options == wanted) {
        return Ok(installed);
    }

    // The kernel asks for a newer pahole than Debian 12 has.
    let pahole = debian::cached("pahole", Arch::X86_64, &["sid"], |archive, into| {
        archive.unpack_with_dependencies(&["pahole"], into)?;
        fs::write(into.join("pahole"), PAHOLE)?;
        Ok(fs::set_permissions(into.join("pahole"), fs::Permissions::from_mode(0o755))?)
    })?;
    eprintln!("Building the debug kernel in {}", work.display());
    at_root("xtask/sh/build-kernel")
        .env("PATH", path_with_sbin())
        .args([source.join("linux"), config, pahole.join("pahole"), work.join("build"), installed.clone()])
        .run()?;
    fs::write(built_from, wanted)?;
    Ok(installed)
}

fn unpack_source(archive: &Archive, into: &Path) -> Result<()> {
    let package = newest(&archive.names("linux-source-")?).context("Debian lists no kernel source")?;
    archive.unpack(&[&package], into)?;
    let (packed, tree) = (into.join("usr/src"), into.join("linux"));
    fs::create_dir(&tree)?;
    Command::new("tar")
        .args(["--extract", "--strip-components=1", "--file"])
        .arg(packed.join(format!("{package}.tar.xz")))
        .current_dir(tree)
        .run()?;
    Ok(fs::remove_dir_all(packed)?)
}

fn newest(packages: &[String]) -> Option<String> {
    let version = |package: &str| -> Option<(u32, u32)> {
        let (major, minor) = package.strip_prefix("linux-source-")?.split_once('.')?;
        Some((major.parse().ok()?, minor.parse().ok()?))
    };
    packages.iter().max_by_key(|package| version(package)).cloned()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_compared_as_numbers() {
        let packages = ["6.19", "7.10", "7.9", "doc"].map(|version| format!("linux-source-{version}"));
        assert_eq!(newest(&packages).unwrap(), "linux-source-7.10");
    }
}
