//! What the profiler may do beyond its user, and keeping that from being borrowed.

use std::sync::OnceLock;

use anyhow::Result;
use profiler_support::files::Owner;
use rustix::process::{Resource, Rlimit, geteuid, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, capabilities, set_capabilities};

pub fn users_file_limit() -> Rlimit {
    static LIMIT: OnceLock<Rlimit> = OnceLock::new();
    *LIMIT.get_or_init(|| getrlimit(Resource::Nofile))
}

/// Every CPU and every open binary takes descriptors.
pub fn raise_file_limit() {
    let limit = users_file_limit();
    setrlimit(Resource::Nofile, Rlimit { current: limit.maximum, ..limit }).ok();
}

/// The user and group of whoever called sudo.
pub fn sudo_caller() -> Owner {
    let id = |name| std::env::var(name).ok()?.parse().ok();
    Some((id("SUDO_UID")?, id("SUDO_GID")?)).filter(|&(user, _)| user != 0 && geteuid().is_root())
}

/// For reading the files that the user names. A binary with capabilities must not show them to a user
/// who could not read them.
pub fn as_user<T>(work: impl FnOnce() -> Result<T>) -> Result<T> {
    if geteuid().is_root() {
        return work();
    }
    let held = capabilities(None)?;
    set_capabilities(None, CapabilitySets { effective: CapabilitySet::empty(), ..held })?;
    let result = work();
    set_capabilities(None, held)?;
    result
}
