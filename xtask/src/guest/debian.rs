//! Debian's packages of any architecture or suite, unpacked into the cache and never installed.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};

use crate::arch::Arch;
use crate::command::Run;
use crate::folders;

pub const BOOKWORM: &[&str] = &["bookworm", "bookworm-security"];

/// An APT of our own, which leaves the machine's lists alone.
pub struct Archive {
    state: PathBuf,
    arch: Arch,
}

/// The cache's folder of that name. If it is missing, `fill` makes its content from these suites.
pub fn cached(
    name: &str,
    arch: Arch,
    suites: &[&str],
    fill: impl FnOnce(&Archive, &Path) -> Result<()>,
) -> Result<PathBuf> {
    let parent = folders::cache()?.join("debian");
    let folder = parent.join(name);
    if folder.exists() {
        return Ok(folder);
    }
    eprintln!("Fetching {name}");
    fs::create_dir_all(&parent)?;
    let scratch = tempfile::tempdir_in(parent)?;
    let unpacked = scratch.path().join("unpacked");
    for merged in ["bin", "sbin", "lib"] {
        fs::create_dir_all(unpacked.join("usr").join(merged))?;
        std::os::unix::fs::symlink(format!("usr/{merged}"), unpacked.join(merged))?;
    }
    Archive::open(scratch.path().join("apt"), arch, suites)
        .and_then(|archive| fill(&archive, &unpacked))
        .with_context(|| format!("cannot fetch {name}"))?;
    // The rename keeps a half-made folder out of the cache. Another run may have got there first.
    match fs::rename(unpacked, &folder) {
        Err(error) if !folder.exists() => Err(error.into()),
        _ => Ok(folder),
    }
}

impl Archive {
    fn open(state: PathBuf, arch: Arch, suites: &[&str]) -> Result<Self> {
        for folder in ["lists/partial", "archives/partial"] {
            fs::create_dir_all(state.join(folder))?;
        }
        let mirrors = Command::new("apt-get")
            .args(["indextargets", "--no-release-info", "--format", "$(RELEASE) $(REPO_URI)"])
            .read()?;
        let sources = suites.iter().map(|suite| source(&mirrors, suite)).collect::<Option<String>>();
        fs::write(state.join("sources.list"), sources.context("APT has no mirror of Debian 12")?)?;
        fs::write(state.join("status"), "")?;
        let archive = Self { state, arch };
        archive.apt("apt-get").args(["update", "--error-on=any"]).run()?;
        Ok(archive)
    }

    /// The packages whose names start so.
    pub fn names(&self, start: &str) -> Result<Vec<String>> {
        Ok(self.apt("apt-cache").args(["pkgnames", start]).read()?.lines().map(Into::into).collect())
    }

    /// What a package depends on directly.
    pub fn dependencies(&self, package: &str) -> Result<Vec<String>> {
        let listed = self.apt("apt-cache").args(["-q=0", "depends", package]).read()?;
        Ok(listed.lines().filter_map(|line| line.trim().strip_prefix("Depends: ")).map(Into::into).collect())
    }

    pub fn unpack(&self, packages: &[&str], into: &Path) -> Result<()> {
        self.apt("apt-get").arg("download").args(packages).run()?;
        self.unpack_downloads(into)
    }

    pub fn unpack_with_dependencies(&self, packages: &[&str], into: &Path) -> Result<()> {
        let flags = ["install", "--download-only", "--no-install-recommends", "--yes"];
        self.apt("apt-get").args(flags).args(packages).run()?;
        self.unpack_downloads(into)
    }

    fn unpack_downloads(&self, into: &Path) -> Result<()> {
        for entry in fs::read_dir(self.state.join("archives"))? {
            let package = entry?.path();
            if package.extension().is_some_and(|extension| extension == "deb") {
                let mut reader = Command::new("dpkg-deb")
                    .arg("--fsys-tarfile")
                    .arg(package)
                    .stdout(Stdio::piped())
                    .start()?;
                Command::new("tar")
                    .args(["--extract", "--keep-directory-symlink", "--directory"])
                    .arg(into)
                    .stdin(reader.stdout.take().context("no pipe from dpkg-deb")?)
                    .run()?;
                ensure!(reader.wait()?.success(), "dpkg-deb cannot read a package");
            }
        }
        Ok(())
    }

    fn apt(&self, program: &str) -> Command {
        let (state, arch) = (self.state.display(), self.arch.debian());
        let mut command = Command::new(program);
        command.current_dir(self.state.join("archives")).env("LC_ALL", "C").arg("-qq").args([
            format!("-oDir::State={state}"),
            format!("-oDir::State::status={state}/status"),
            format!("-oDir::Cache={state}"),
            format!("-oDir::Etc::SourceList={state}/sources.list"),
            format!("-oDir::Etc::SourceParts={state}/lists/partial"),
            format!("-oAPT::Architecture={arch}"),
            format!("-oAPT::Architectures={arch}"),
        ]);
        // APT's own user cannot write to a private cache.
        command.args(["-oAPT::Sandbox::User=root", "-oAcquire::Languages=none", "-oDebug::NoLocking=1"]);
        command
    }
}

/// The line for a suite, from the mirror that this machine uses for Debian 12.
fn source(mirrors: &str, suite: &str) -> Option<String> {
    let own = if suite.ends_with("-security") { "bookworm-security " } else { "bookworm " };
    let is_debian = |mirror: &&str| mirror.contains("debian");
    let mirror = mirrors.lines().filter_map(|line| line.strip_prefix(own)).find(is_debian)?;
    Some(format!("deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] {mirror} {suite} main\n"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn security_updates_come_from_their_own_mirror() {
        let mirrors = "bookworm file:/other\nbookworm-security file:/debian-security\nbookworm file:/debian";
        let end = |suite| source(mirrors, suite).unwrap().split_once("] ").unwrap().1.to_owned();
        assert_eq!(end("bookworm-backports"), "file:/debian bookworm-backports main\n");
        assert_eq!(end("bookworm-security"), "file:/debian-security bookworm-security main\n");
        assert_eq!(source("", "bookworm"), None);
    }
}
