//! Packs what the guest needs to reach the shared root and start its job.

use std::ffi::OsString;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use anyhow::{Context, Result};

use super::kernel::Kernel;
use super::system;
use crate::command::{Run, quote};
use crate::folders;

pub const FILE: &str = "initramfs";

/// What a guest is asked to do.
pub struct Job {
    /// Run by bash, as root.
    pub script: String,
    pub folder: PathBuf,
    pub variables: Vec<(&'static str, OsString)>,
    pub timeout: Duration,
}

pub fn write(scratch: &Path, kernel: &Kernel, job: &Job) -> Result<()> {
    let tree = scratch.join("tree");
    fs::create_dir_all(tree.join("modules"))?;
    let system = system::fetch(kernel.arch)?;
    let busybox = system.as_deref().unwrap_or(Path::new("/")).join("bin/busybox");
    fs::copy(busybox, tree.join("busybox")).context("cannot copy /bin/busybox (busybox-static)")?;
    if let Some(system) = system {
        fs::write(tree.join("system"), system.as_os_str().as_encoded_bytes())?;
    }
    let mut modules = vec!["virtio_pci", "virtio_console", "virtiofs"];
    if kernel.has_systemd {
        fs::write(tree.join("systemd-root"), system::fetch_with_systemd()?.as_os_str().as_encoded_bytes())?;
        modules.push("overlay");
    }
    for (order, file) in kernel.module_files(&modules)?.iter().enumerate() {
        fs::copy(file, tree.join(format!("modules/{order:02}")))?;
    }

    let modprobe = format!("#!/bin/sh\nexec /sbin/modprobe -d {} \"$@\"\n", quote(&kernel.folder));
    for (name, text) in [
        ("init", include_str!("../../sh/guest-init")),
        ("supervise", include_str!("../../sh/guest-supervise")),
        ("modprobe", &modprobe),
        ("job", &job_script(kernel, job)),
    ] {
        fs::write(tree.join(name), text)?;
        fs::set_permissions(tree.join(name), fs::Permissions::from_mode(0o755))?;
    }
    let needed = [folders::root(), &job.folder, &folders::target(), &folders::cache()?]
        .map(|folder| format!("{}\n", folder.display()));
    fs::write(tree.join("needed-folders"), needed.concat())?;

    let names = Command::new("find").current_dir(&tree).read()?;
    Command::new("cpio")
        .current_dir(&tree)
        .args(["--create", "--quiet", "--format=newc", "--owner=0:0", "-O"])
        .arg(scratch.join(FILE))
        .filter(names.as_bytes())?;
    Ok(())
}

fn job_script(kernel: &Kernel, job: &Job) -> String {
    let exports: String =
        job.variables.iter().map(|(name, value)| format!("export {name}={}\n", quote(value))).collect();
    format!(
        "#!/bin/bash\n{exports}\
         export PATH=/run/guest/bin:$PATH HOME=/tmp/home PROFILER_TEST_GUEST=1 PROFILER_TEST_MODULES={}\n\
         cd {} && exec /bin/bash -c {}\n",
        quote(kernel.modules()),
        quote(&job.folder),
        quote(&job.script),
    )
}
