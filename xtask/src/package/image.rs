//! Builds the container image with Buildah, which needs no daemon.

use std::fs;
use std::path::Path;

use anyhow::{Context, Result};

use super::binary::VERSION;
use crate::arch::Arch;
use crate::command::{Run, at_root};
use crate::folders;

/// The Dockerfile's first stage compiles the binary. A folder with the same files takes its place here, so no base
/// image is fetched and nothing has to run on the other processor.
pub fn build(arch: Arch, static_binary: &Path, file: &Path) -> Result<()> {
    let scratch = tempfile::tempdir()?;
    let (stage, archive) = (scratch.path().join("stage"), scratch.path().join("image.tar"));
    fs::create_dir_all(stage.join("out"))?;
    at_root("cp")
        .args(["LICENSE-APACHE", "LICENSE-MIT", "/etc/ssl/certs/ca-certificates.crt"])
        .args([static_binary, &stage.join("out")])
        .run()?;
    at_root("buildah")
        .current_dir(scratch.path())
        .args(["--storage-driver=vfs", "--root=storage", "--runroot=run"])
        .args(["build", "--quiet", "--pull-never", "--isolation=chroot", "--build-context=build=stage"])
        .arg(format!("--platform=linux/{}", arch.debian()))
        .arg(format!("--tag=docker-archive:{}:profiler:{VERSION}", archive.display()))
        .arg("--file")
        .args([folders::root().join("packaging/Dockerfile"), stage])
        .read()?;
    // Buildah would refuse to write over an earlier archive.
    fs::copy(archive, file).with_context(|| format!("cannot write {}", file.display()))?;
    Ok(())
}
