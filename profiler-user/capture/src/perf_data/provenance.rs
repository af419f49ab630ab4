//! Whether something on this host is what a file was recorded with.

use profiler_profiles::formats::perf_data::Facts;

use crate::process::procfs::host_name;

/// Whether nothing says that the file comes from another host.
pub fn is_from_here(facts: &Facts) -> bool {
    facts.host.as_deref().is_none_or(is_this_host)
}

pub fn is_this_host(name: &str) -> bool {
    *name == host_name()
}

/// The file keeps 20 bytes of a build id, and older ones pad it to that.
pub fn is_same_build(recorded: &[u8], found: &[u8]) -> bool {
    let rest = recorded.strip_prefix(&found[..found.len().min(20)]).filter(|_| !found.is_empty());
    rest.is_some_and(|rest| rest.iter().all(|&byte| byte == 0))
}

/// Where `perf record` has kept a copy of something: `elf`, `vdso` or `kallsyms`.
pub fn perfs_copy(build_id: &[u8], name: &str) -> Option<std::path::PathBuf> {
    let (first, rest) = build_id.split_at_checked(1)?;
    let [first, rest] = [first, rest].map(profiler_code::binary::hex);
    Some(std::env::home_dir()?.join(format!(".debug/.build-id/{first}/{rest}/{name}")))
}
