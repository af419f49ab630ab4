//! Cgroups, and the units, containers and pods that they stand for.
//!
//! A path here starts at the root of the hierarchy, whatever our own cgroup namespace is. That is the v2 hierarchy, or
//! where none is mounted, that of one v1 controller.

mod choice;
mod counters;
mod ecs;
mod hierarchy;
mod identity;
mod runtimes;

pub use choice::CgroupChoice;
pub use counters::{load_between, read_load};
pub use hierarchy::Hierarchy;
pub use identity::Identity;

/// What follows `ancestor` in `path`, if that is it or lies below it.
fn below<'a>(path: &'a str, ancestor: &str) -> Option<&'a str> {
    path.strip_prefix(ancestor.trim_end_matches('/')).filter(|rest| rest.is_empty() || rest.starts_with('/'))
}

/// Follows `.` and `..` in `path`, from `base`.
fn joined(base: &str, path: &str) -> String {
    let mut names = Vec::new();
    for name in base.split('/').chain(path.split('/')) {
        match name {
            "" | "." => {}
            ".." => drop(names.pop()),
            name => names.push(name),
        }
    }
    format!("/{}", names.join("/"))
}
