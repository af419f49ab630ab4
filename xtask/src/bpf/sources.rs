//! A digest of everything but the compiler that decides the BPF object's bytes.

use std::collections::BTreeSet;
use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};

use crate::command::{Run, at_root, cargo};
use crate::folders;

pub const PACKAGE: &str = "profiler-ebpf";
pub const TARGET: &str = "bpfel-unknown-none";
pub const WRAPPER: &str = "xtask/sh/rustc-wrapper";
/// aya wants a processor named, but nothing that we use of it depends on which.
pub const RUSTC_FLAGS: [&str; 3] =
    ["--cfg=bpf_target_arch=\"x86_64\"", "-Clink-arg=--btf", "-Ctarget-cpu=v3"];

const CRATES: [&str; 2] = ["profiler-common", PACKAGE];

pub fn digest() -> Result<String> {
    let root = folders::root();
    let mut files = BTreeSet::from([WRAPPER.into()]);
    for name in CRATES {
        files.insert(Path::new(name).join("Cargo.toml"));
        let found = at_root("find")
            .args([&format!("{name}/src"), "-name", "*.rs", "!", "-name", "tests.rs"])
            .read()?;
        files.extend(found.lines().map(PathBuf::from));
    }
    let mut inputs = RUSTC_FLAGS.join(" ");
    inputs += &profiles(&fs::read_to_string(root.join("Cargo.toml"))?);
    inputs += &dependencies()?;
    for file in files {
        let name = file.display();
        let text = fs::read_to_string(root.join(&file)).with_context(|| format!("cannot read {name}"))?;
        inputs += &format!("\0{name}\0{text}");
    }
    sha256(inputs.as_bytes())
}

pub fn sha256(bytes: &[u8]) -> Result<String> {
    Ok(Command::new("sha256sum").filter(bytes)?.chars().take_while(char::is_ascii_hexdigit).collect())
}

/// The manifest's `bpf` profile and the `release` one that it inherits.
fn profiles(manifest: &str) -> String {
    let applies = |table: &&str| table.starts_with("profile.bpf") || table.starts_with("profile.release");
    manifest.split("\n[").filter(applies).collect()
}

/// The locked versions and features of the crates compiled into the object.
fn dependencies() -> Result<String> {
    let tree = cargo()
        .args(["tree", "--quiet", "--locked", "--package", PACKAGE, "--target", TARGET, "--edges", "normal"])
        .args(["--prefix", "none", "--no-dedupe", "--color", "never", "--format", "[{f}] {p}"])
        .read()?;
    // A workspace member's line ends with its folder in brackets.
    let crates: BTreeSet<_> = tree.lines().filter_map(|line| line.split(" (").next()).collect();
    Ok(crates.into_iter().collect())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_the_profiles_that_build_the_object_count() {
        let manifest =
            "[workspace]\na = 1\n[profile.release]\nb = 2\n[profile.dev]\nc = 3\n[profile.bpf]\nd = 4\n";
        for (value, counts) in [("1", false), ("2", true), ("3", false), ("4", true)] {
            assert_eq!(profiles(&manifest.replace(value, "9")) != profiles(manifest), counts, "{value}");
        }
    }
}
