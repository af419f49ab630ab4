//! What the profiler may do beyond its user, and keeping that from being borrowed.

use std::ffi::CString;
use std::io;
use std::sync::OnceLock;

use anyhow::{Context, Result};
use nix::unistd::{Gid, Uid, User, getgrouplist, setgid, setgroups, setuid};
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

/// Whoever called sudo, with all of their groups.
pub struct Caller {
    user: Uid,
    group: Gid,
    groups: Vec<Gid>,
    pub account: Option<User>,
}

impl Caller {
    pub fn find() -> io::Result<Option<Self>> {
        let Some((user, group)) = sudo_caller() else { return Ok(None) };
        let (user, group) = (Uid::from_raw(user), Gid::from_raw(group));
        let (account, mut groups) = (User::from_uid(user).ok().flatten(), vec![group]);
        if let Some(account) = &account {
            groups = getgrouplist(&CString::new(&*account.name)?, group).unwrap_or(groups);
        }
        Ok(Some(Self { user, group, groups, account }))
    }

    /// Gives up root for good. It only makes system calls, so it may run between fork and exec.
    pub fn assume(&self) -> io::Result<()> {
        setgroups(&self.groups)?;
        setgid(self.group)?;
        Ok(setuid(self.user)?)
    }
}

/// For reading the files that a profile names. Without sudo it does nothing.
pub fn become_sudo_caller() -> Result<()> {
    let caller = Caller::find().and_then(|caller| caller.as_ref().map_or(Ok(()), Caller::assume));
    caller.context("cannot become the user who called sudo")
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
