//! Builds the package for Debian and Ubuntu.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use anyhow::{Context, Result};

use super::binary::{Binary, VERSION};
use crate::arch::Arch;
use crate::command::{Run, at_root};
use crate::folders;

const CONFIG: &str = "etc/profiler/config.toml";

/// Each file of the clone, and its place in the package.
const COPIED: [(&str, &str); 9] = [
    ("packaging/config.toml", CONFIG),
    ("packaging/profiler.service", "usr/lib/systemd/system/profiler.service"),
    ("packaging/debian/perf-paranoid.conf", "usr/lib/systemd/system/profiler.service.d/perf-paranoid.conf"),
    ("packaging/debian/postinst", "DEBIAN/postinst"),
    ("packaging/debian/postrm", "DEBIAN/postrm"),
    ("packaging/debian/prerm", "DEBIAN/prerm"),
    ("LICENSE-MIT", "usr/share/doc/profiler/copyright"),
    ("LICENSE-APACHE", "usr/share/doc/profiler/LICENSE-APACHE"),
    ("README.md", "usr/share/doc/profiler/README.md"),
];
const COMPLETIONS: [(&str, &str); 3] = [
    ("bash", "usr/share/bash-completion/completions/profiler"),
    ("fish", "usr/share/fish/vendor_completions.d/profiler.fish"),
    ("zsh", "usr/share/zsh/vendor-completions/_profiler"),
];

pub fn build(binary: Binary, file: &Path) -> Result<()> {
    // The manual and the completions are printed by a binary that runs here.
    let native = Binary { arch: Arch::X86_64, ..binary }.build()?;
    let scratch = tempfile::tempdir()?;
    let tree = scratch.path().join("tree");
    let put = |place: &str, bytes: &[u8]| {
        let path = tree.join(place);
        fs::create_dir_all(path.parent().context("a place needs a folder")?)?;
        fs::write(&path, bytes)?;
        let is_program = place.starts_with("usr/bin/") || bytes.starts_with(b"#!");
        let mode = if is_program { 0o755 } else { 0o644 };
        anyhow::Ok(fs::set_permissions(&path, fs::Permissions::from_mode(mode))?)
    };
    let printed = |words: &[&str]| at_root(&native).args(words).read().map(|text| text + "\n");

    put("usr/bin/profiler", &fs::read(binary.build()?)?)?;
    for (source, place) in COPIED {
        let bytes =
            fs::read(folders::root().join(source)).with_context(|| format!("cannot read {source}"))?;
        put(place, &bytes)?;
    }
    for page in fs::read_dir(folders::root().join("docs"))? {
        let page = page?;
        put(&format!("usr/share/doc/profiler/docs/{}", page.file_name().display()), &fs::read(page.path())?)?;
    }
    for (shell, place) in COMPLETIONS {
        put(place, printed(&["completions", shell])?.as_bytes())?;
    }
    let manual = "usr/share/man/man1/profiler.1";
    put(manual, printed(&["man"])?.as_bytes())?;
    at_root("gzip").args(["--best", "--no-name"]).arg(tree.join(manual)).run()?;
    let sums = "find usr -type f -print0 | sort -z | xargs -0 md5sum";
    put("DEBIAN/md5sums", (at_root("sh").current_dir(&tree).args(["-c", sums]).read()? + "\n").as_bytes())?;
    put("DEBIAN/conffiles", format!("/{CONFIG}\n").as_bytes())?;
    put("DEBIAN/control", control(binary.arch, &libraries(&native)?, &tree)?.as_bytes())?;
    // Whatever the caller's umask is.
    at_root("chmod").args(["-R", "u=rwX,go=rX"]).arg(&tree).run()?;

    at_root("dpkg-deb").args(["--root-owner-group", "--build"]).arg(&tree).arg(file).read()?;
    Ok(())
}

/// The packages that a binary for this processor needs. They stand for those of the other processor too, which uses
/// the same functions of the same Debian release. Asked about that one, dpkg would name the cross compiler's packages.
fn libraries(native: &Path) -> Result<String> {
    // dpkg-shlibdeps will run only in what looks like a source package, with the binary installed in it.
    let source = tempfile::tempdir()?;
    fs::create_dir_all(source.path().join("debian/profiler/DEBIAN"))?;
    fs::write(source.path().join("debian/control"), "")?;
    let installed = source.path().join("debian/profiler/profiler");
    fs::copy(native, &installed)?;
    let printed = at_root("dpkg-shlibdeps").current_dir(&source).arg("-O").arg(installed).read()?;
    Ok(printed.strip_prefix("shlibs:Depends=").context("dpkg-shlibdeps named no library")?.into())
}

fn control(arch: Arch, needs: &str, tree: &Path) -> Result<String> {
    let arch = arch.debian();
    let usage = at_root("du").args(["--summarize", "--apparent-size", "-k"]).arg(tree).read()?;
    let kib = usage.split_whitespace().next().context("du printed nothing")?;
    let fixed = fs::read_to_string(folders::root().join("packaging/debian/control"))?;
    Ok(format!("{fixed}Architecture: {arch}\nVersion: {VERSION}\nDepends: {needs}\nInstalled-Size: {kib}\n"))
}
