//! What the checks look at.

use std::fs::{self, File};
use std::io::{BufRead, BufReader};

use rustix::thread::{CapabilitySet, capabilities};

use crate::kernel::btf::BTF_PATH;
use crate::process::procfs;

#[derive(Clone, Debug)]
pub struct Facts {
    /// As `uname -r` prints it.
    pub release: String,
    /// Text in which a distribution gives the upstream version that `release` hides.
    pub(super) build: String,
    pub(super) is_root: bool,
    pub(super) capabilities: CapabilitySet,
    pub(super) is_in_user_namespace: bool,
    pub(super) has_seccomp: bool,
    pub(super) lockdown: Option<String>,
    pub(super) has_btf: bool,
    pub(super) proc_is_ours: bool,
    pub(super) sees_kernel_addresses: bool,
    pub(super) kptr_restrict: i32,
    pub(super) perf_paranoia: i32,
    pub(super) max_sample_rate: Option<u32>,
    pub(super) own_path: String,
}

impl Facts {
    pub fn gather() -> Self {
        let uname = rustix::system::uname();
        let pid = std::process::id();
        let text = |path| fs::read_to_string(path).ok();
        Self {
            release: uname.release().to_string_lossy().into(),
            build: text("/proc/version_signature")
                .unwrap_or_else(|| uname.version().to_string_lossy().into()),
            is_root: rustix::process::geteuid().is_root(),
            capabilities: capabilities(None).map_or(CapabilitySet::empty(), |sets| sets.effective),
            is_in_user_namespace: text("/proc/self/uid_map").is_some_and(|map| !map.contains("4294967295")),
            has_seccomp: procfs::status_numbers(pid, "Seccomp").is_some_and(|mode| mode != [0]),
            lockdown: text("/sys/kernel/security/lockdown")
                .and_then(|modes| Some(modes.split_once('[')?.1.split_once(']')?.0.into())),
            has_btf: fs::metadata(BTF_PATH).is_ok_and(|metadata| metadata.len() > 0),
            proc_is_ours: fs::read_link("/proc/self").is_ok_and(|link| link.as_os_str() == &*pid.to_string()),
            sees_kernel_addresses: sees_kernel_addresses(),
            kptr_restrict: sysctl("kptr_restrict").unwrap_or(0),
            perf_paranoia: sysctl("perf_event_paranoid").unwrap_or(0),
            max_sample_rate: sysctl("perf_event_max_sample_rate"),
            own_path: std::env::current_exe().map_or("profiler".into(), |path| path.display().to_string()),
        }
    }
}

fn sysctl<T: std::str::FromStr>(name: &str) -> Option<T> {
    fs::read_to_string(format!("/proc/sys/kernel/{name}")).ok()?.trim().parse().ok()
}

/// Hidden addresses read as zeros.
fn sees_kernel_addresses() -> bool {
    let lines = File::open("/proc/kallsyms").into_iter().flat_map(|file| BufReader::new(file).lines());
    lines
        .map_while(Result::ok)
        .find(|line| line.contains(" T "))
        .is_some_and(|line| !line.starts_with("0000000000000000"))
}
