//! The programs of a guest that does not run this machine's.

use std::fs;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::PathBuf;
use std::process::Command;

use anyhow::Result;

use super::debian::{self, BOOKWORM};
use crate::arch::Arch;
use crate::command::Run;

/// The guest's own start, and what the tests call.
const PACKAGES: &str = "busybox-static bash dash coreutils findutils grep sed gzip util-linux mount kmod procps bsdutils \
                        libc-bin libc6-dbg libcap2-bin sudo xz-utils crun python3 libpython3-dev \
                        gcc g++ musl-tools openjdk-17-jdk-headless nodejs ruby php-cli perl";

/// What installing would have done. The guest has this machine's `/etc`, so the JDK's settings move out of there.
const INSTALL: &str = r#"
    ln -s gcc usr/bin/cc
    ln -s php8.2 usr/bin/php
    jdk=$(echo usr/lib/jvm/java-17-*)
    ln -s "/$jdk"/bin/java{,c} usr/bin
    find "$jdk" -lname '/etc/java-17*' | while read -r link; do
        target=.$(readlink "$link")
        if [[ -e $target ]]; then cp --remove-destination "$target" "$link"; fi
    done"#;

/// What a server has to run containers, and what the tests of `deploy` call.
const SERVER_PACKAGES: &str = "base-files base-passwd bash dash coreutils findutils grep sed gzip tar util-linux mount kmod \
                               procps libc-bin dpkg diffutils curl systemd dbus netbase ca-certificates docker.io \
                               docker-cli containerd containernetworking-plugins gcc libc6-dev";

/// A folder whose `usr` the guest gets in place of ours; `None` if ours will do.
pub fn fetch(arch: Arch) -> Result<Option<PathBuf>> {
    if arch == Arch::X86_64 {
        return Ok(None);
    }
    // Another recipe gives another folder.
    let mut hasher = DefaultHasher::new();
    (PACKAGES, INSTALL).hash(&mut hasher);
    let name = format!("system-{}-{:08x}", arch.debian(), hasher.finish() as u32);
    let folder = debian::cached(&name, arch, BOOKWORM, |archive, into| {
        archive.unpack_with_dependencies(&PACKAGES.split(' ').collect::<Vec<_>>(), into)?;
        Command::new("bash").args(["-euc", INSTALL]).current_dir(into).run()?;
        Ok(fs::remove_dir_all(into.join("usr/share/doc"))?)
    })?;
    Ok(Some(folder))
}

/// The whole root of the guest that boots systemd. No package's scripts are run, so nothing starts on this machine.
pub fn fetch_with_systemd() -> Result<PathBuf> {
    debian::cached("system-trixie", Arch::X86_64, &["trixie"], |archive, into| {
        archive.unpack_with_dependencies(&SERVER_PACKAGES.split(' ').collect::<Vec<_>>(), into)?;
        // Installing would have made these.
        fs::copy(into.join("usr/share/base-passwd/passwd.master"), into.join("etc/passwd"))?;
        let groups = fs::read_to_string(into.join("usr/share/base-passwd/group.master"))?;
        fs::write(into.join("etc/group"), groups + "docker:*:900:\n")?;
        fs::write(into.join("etc/hosts"), "127.0.0.1 localhost\n")?;
        fs::write(into.join("etc/resolv.conf"), "")?;
        fs::remove_dir(into.join("var/run"))?;
        std::os::unix::fs::symlink("/run", into.join("var/run"))?;
        // It would read every library at each boot.
        std::os::unix::fs::symlink("/dev/null", into.join("etc/systemd/system/ldconfig.service"))?;
        // With this file, systemd does not take the boot for the first, on which it would enable every unit.
        fs::write(into.join("etc/machine-id"), "")?;
        Ok(fs::remove_dir_all(into.join("usr/share/doc"))?)
    })
}
