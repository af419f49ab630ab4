//! Builds and checks the committed BPF objects, one for each processor.

mod sources;
mod toolchain;

use std::fs;
use std::path::PathBuf;
use std::process::Command;

use anyhow::{Context, Result, ensure};
use clap::ValueEnum;

use self::sources::{PACKAGE, RUSTC_FLAGS, TARGET, WRAPPER};
use self::toolchain::Toolchain;
use crate::arch::Arch;
use crate::command::Run;
use crate::folders;

/// What an object was built from. It is kept in the object's `.built_from` section.
struct Stamp {
    sources: String,
    compiler: String,
}

impl Stamp {
    fn new(toolchain: &Toolchain) -> Result<Self> {
        Ok(Self {
            sources: format!("sources: {}\n", sources::digest()?),
            compiler: format!("compiler: {}\n", toolchain.versions()?),
        })
    }
}

fn object_path(arch: Arch) -> String {
    format!("profiler-user/capture/bpf/profiler-{}.o", arch.machine())
}

pub fn write() -> Result<()> {
    let toolchain = Toolchain::find()?;
    let stamp = Stamp::new(&toolchain)?;
    for &arch in Arch::value_variants() {
        let (name, object) = (object_path(arch), build(&toolchain, &stamp, arch)?);
        let path = folders::root().join(&name);
        // A new modification time alone would rebuild the profiler.
        if fs::read(&path).ok().as_ref() != Some(&object) {
            fs::write(&path, &object).with_context(|| format!("cannot write {name}"))?;
        }
        eprintln!("{name}: {} bytes", object.len());
    }
    Ok(())
}

pub fn check() -> Result<()> {
    let toolchain = Toolchain::find()?;
    let stamp = Stamp::new(&toolchain)?;
    for &arch in Arch::value_variants() {
        let name = object_path(arch);
        let committed =
            fs::read(folders::root().join(&name)).with_context(|| format!("cannot read {name}"))?;
        let holds = |line: &str| committed.windows(line.len()).any(|bytes| bytes == line.as_bytes());
        ensure!(holds(&stamp.sources), "{name} is out of date with its source: run `cargo xtask bpf`");
        if holds(&stamp.compiler) {
            let same = build(&toolchain, &stamp, arch)? == committed;
            ensure!(same, "{name} is not what its source builds to: run `cargo xtask bpf`");
            eprintln!("{name} is up to date: a rebuild gives the same bytes");
        } else {
            eprintln!("{name} is up to date by its source digest; another compiler built it, so no rebuild");
        }
    }
    Ok(())
}

pub fn clippy() -> Result<()> {
    let toolchain = Toolchain::find()?;
    let check = |&arch| cargo(&toolchain, "clippy", arch)?.args(["--", "-D", "warnings"]).run();
    Arch::value_variants().iter().try_for_each(check)
}

fn build(toolchain: &Toolchain, stamp: &Stamp, arch: Arch) -> Result<Vec<u8>> {
    toolchain.install_linker()?;
    cargo(toolchain, "build", arch)?.run()?;

    let scratch = tempfile::tempdir()?;
    fs::write(scratch.path().join("stamp"), format!("{}{}", stamp.sources, stamp.compiler))?;
    let objcopy = |arguments: &[&str]| {
        let mut command = toolchain::llvm_tool("llvm-objcopy");
        command.current_dir(scratch.path()).args(arguments);
        command.arg(target_folder().join(TARGET).join("bpf").join(PACKAGE)).arg("object").run()
    };
    objcopy(&["--dump-section=.BTF.ext=infos"])?;
    let infos = scratch.path().join("infos");
    fs::write(&infos, without_lines(&fs::read(&infos)?)?)?;
    let edits = [
        "--update-section=.BTF.ext=infos",
        "--remove-section=.rel.BTF.ext",
        "--add-section=.built_from=stamp",
    ];
    objcopy(&[&["--strip-debug"], &edits[..]].concat())?;
    Ok(fs::read(scratch.path().join("object"))?)
}

/// Keeps only the functions in a `.BTF.ext` section. aya would copy all of its source lines once for each function, which
/// takes 20 MB, and only the verifier's log shows them.
fn without_lines(section: &[u8]) -> Result<Vec<u8>> {
    let word = |index: usize| u32::from_le_bytes(section.as_chunks().0[index]) as usize;
    let (header_bytes, functions_start, function_bytes) = (word(1), word(2), word(3));
    ensure!(functions_start == 0, "the functions do not come first in .BTF.ext");
    let mut kept = section[..header_bytes + function_bytes].to_vec();
    kept[16..header_bytes].fill(0);
    Ok(kept)
}

fn cargo(toolchain: &Toolchain, verb: &str, arch: Arch) -> Result<Command> {
    // Cargo rebuilds when the flags change, but not when the wrapper does.
    let wrapper = sources::sha256(&fs::read(folders::root().join(WRAPPER))?)?;
    let flags = format!("{}\x1f--cfg=wrapper_{wrapper}", RUSTC_FLAGS.join("\x1f"));
    let mut command = toolchain.cargo()?;
    command
        .args([verb, "--locked", "--package", PACKAGE, "--profile", "bpf", "--target", TARGET])
        .arg("-Zbuild-std=core")
        .args((arch == Arch::Arm64).then_some("--features=arm64"))
        .env("RUSTC_BOOTSTRAP", "1")
        // For Clippy too, since a later build reuses the standard library that it compiles.
        .env("RUSTC_WRAPPER", folders::root().join(WRAPPER))
        .env("CARGO_INCREMENTAL", "0")
        .env("CARGO_ENCODED_RUSTFLAGS", flags)
        .env("CARGO_TARGET_DIR", target_folder());
    Ok(command)
}

/// Apart from the host's builds, whose lock and compiler it need not share.
fn target_folder() -> PathBuf {
    folders::target().join("ebpf")
}
