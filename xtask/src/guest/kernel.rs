//! Debian's kernels.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use clap::ValueEnum;

use super::debian::{self, BOOKWORM};
use super::debug;
use crate::arch::Arch;
use crate::command::{Run, path_with_sbin};

#[derive(Clone, Copy, Debug, PartialEq, ValueEnum)]
pub enum Series {
    /// Too old for the BPF programs.
    #[value(name = "5.10")]
    Linux5_10,
    #[value(name = "6.1")]
    Linux6_1,
    #[value(name = "6.12")]
    Linux6_12,
    #[value(name = "arm64-6.1")]
    Arm6_1,
    /// With pages of 16 KiB.
    #[value(name = "arm64-6.12")]
    Arm6_12,
    /// 6.12 below Debian 13, with systemd as its first process, Docker and containerd.
    Systemd,
    /// Debian's newest source, built with lockdep and the lockup detectors.
    Debug,
}

impl Series {
    pub const X86_64: [Self; 3] = [Self::Linux5_10, Self::Linux6_1, Self::Linux6_12];

    pub fn arch(self) -> Arch {
        if matches!(self, Self::Arm6_1 | Self::Arm6_12) { Arch::Arm64 } else { Arch::X86_64 }
    }

    pub fn name(self) -> String {
        self.to_possible_value().map(|value| value.get_name().into()).unwrap_or_default()
    }

    /// The package that depends on the newest kernel of the series, and its suites. `None` if we build it.
    fn package(self) -> Option<(&'static str, &'static [&'static str])> {
        Some(match self {
            Self::Linux5_10 => ("linux-image-cloud-amd64", &["bullseye"]),
            Self::Linux6_1 => ("linux-image-cloud-amd64", BOOKWORM),
            Self::Linux6_12 | Self::Systemd => ("linux-image-6.12-cloud-amd64", BOOKWORM),
            Self::Arm6_1 => ("linux-image-cloud-arm64", BOOKWORM),
            Self::Arm6_12 => ("linux-image-6.12-arm64-16k", BOOKWORM),
            Self::Debug => return None,
        })
    }
}

pub struct Kernel {
    pub arch: Arch,
    /// Whether it boots a whole system, and not this machine's files.
    pub has_systemd: bool,
    /// As `uname -r` prints it.
    pub release: String,
    /// Holds `boot` and `lib/modules`.
    pub folder: PathBuf,
}

impl Kernel {
    pub fn fetch(series: Series) -> Result<Self> {
        if series == Series::Systemd {
            return Ok(Self { has_systemd: true, ..Self::fetch(Series::Linux6_12)? });
        }
        let folder = match series.package() {
            Some((meta, suites)) => unpack(series, meta, suites)?,
            None => debug::build()?,
        };
        Ok(Self { arch: series.arch(), has_systemd: false, release: release(&folder)?, folder })
    }

    pub fn image(&self) -> PathBuf {
        self.folder.join(format!("boot/vmlinuz-{}", self.release))
    }

    pub fn modules(&self) -> PathBuf {
        self.folder.join("lib/modules").join(&self.release)
    }

    /// The files to insert, in order, to get the named modules. Built-in ones need none.
    pub fn module_files(&self, names: &[&str]) -> Result<Vec<PathBuf>> {
        let steps = Command::new("modprobe")
            .env("PATH", path_with_sbin())
            .args(["--config", "/dev/null", "--show-depends", "--all", "--set-version", &self.release, "-d"])
            .arg(&self.folder)
            .args(names)
            .read()?;
        let mut files = Vec::new();
        for file in steps.lines().filter_map(|step| step.strip_prefix("insmod ")) {
            let file = PathBuf::from(file.trim_end());
            if !files.contains(&file) {
                files.push(file);
            }
        }
        Ok(files)
    }
}

fn unpack(series: Series, meta: &str, suites: &[&str]) -> Result<PathBuf> {
    debian::cached(&format!("linux-{}", series.name()), series.arch(), suites, |archive, into| {
        let image = archive.dependencies(meta)?.into_iter().find(|name| name.starts_with("linux-image-"));
        archive.unpack(&[&image.with_context(|| format!("{meta} names no kernel"))?], into)?;
        Command::new("depmod").env("PATH", path_with_sbin()).arg("-b").arg(into).arg(release(into)?).run()
    })
}

fn release(folder: &Path) -> Result<String> {
    let modules = fs::read_dir(folder.join("lib/modules"))?.next().context("the kernel has no modules")??;
    Ok(modules.file_name().to_string_lossy().into())
}
