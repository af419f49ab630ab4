//! Builds what is shipped, into `target/package`.

mod binary;
mod deb;
mod image;

use std::fs;

use anyhow::Result;
use clap::ValueEnum;

use self::binary::{Binary, VERSION};
use crate::arch::Arch;
use crate::folders;

#[derive(Clone, Copy, PartialEq, ValueEnum)]
pub enum Kind {
    /// One file that needs no library.
    Static,
    /// For Debian and Ubuntu. It uses the system's C library, and so its name services and updates.
    Deb,
    /// A container image of the static binary, for `docker load`.
    Image,
}

/// With no kinds, builds all. `profile` is Cargo's.
pub fn build(arch: Arch, profile: &str, kinds: &[Kind]) -> Result<()> {
    let is_wanted = |kind| kinds.is_empty() || kinds.contains(&kind);
    let out = folders::target().join(if arch == Arch::Arm64 { "package/arm64" } else { "package" });
    fs::create_dir_all(&out)?;
    let binary = Binary { arch, profile };
    let stem = format!("profiler_{VERSION}_{}", arch.debian());

    let static_binary = out.join("profiler");
    if is_wanted(Kind::Static) || is_wanted(Kind::Image) {
        binary.build_static(&static_binary)?;
        println!("{}", static_binary.display());
    }
    if is_wanted(Kind::Deb) {
        let file = out.join(format!("{stem}.deb"));
        deb::build(binary, &file)?;
        println!("{}", file.display());
    }
    if is_wanted(Kind::Image) {
        let file = out.join(format!("{stem}.image.tar"));
        image::build(arch, &static_binary, &file)?;
        println!("{}", file.display());
    }
    Ok(())
}
