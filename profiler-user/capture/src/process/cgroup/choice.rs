//! The cgroups that a user asks for. They are kept by name, so that one that is made anew is still chosen.

use std::collections::BTreeSet;
use std::os::unix::fs::MetadataExt;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::identity::unit_name;
use super::{Hierarchy, Identity, below, joined};

#[derive(Clone, Debug, Default)]
pub struct CgroupChoice {
    /// From the mount point.
    paths: Vec<String>,
    units: Vec<String>,
    /// Each a name, or a whole id.
    containers: Vec<String>,
    /// The kernel gives a higher id than this to each cgroup that is made later.
    newest_id: u64,
}

impl CgroupChoice {
    /// Refuses what is not there now, since that is most likely a slip.
    pub fn find(paths: &[String], units: &[String], containers: &[String]) -> Result<Self> {
        if paths.is_empty() && units.is_empty() && containers.is_empty() {
            return Ok(Self::default());
        }
        let hierarchy = Hierarchy::find();
        let point = hierarchy.mount_point().context(
            "--cgroup, --unit and --container need the cgroups, which are not mounted; \
             in a container, mount the host's /sys/fs/cgroup",
        )?;
        let all = if units.is_empty() && containers.is_empty() { Vec::new() } else { hierarchy.walk() };
        let identify = |path: &String| Identity::of(&hierarchy.path_of(path));
        let running: Vec<_> = all.iter().filter(|_| !containers.is_empty()).map(identify).collect();
        let id_of = |path: &String| Some(point.join(path.trim_start_matches('/')).metadata().ok()?.ino());
        Ok(Self {
            paths: paths.iter().map(|path| find_path(path, point)).collect::<Result<_>>()?,
            units: units.iter().map(|unit| find_unit(unit, &all)).collect::<Result<_>>()?,
            containers: containers.iter().map(|it| find_container(it, &running)).collect::<Result<_>>()?,
            newest_id: all.iter().filter_map(id_of).max().unwrap_or(0),
        })
    }

    pub fn is_empty(&self) -> bool {
        self.paths.is_empty() && self.units.is_empty() && self.containers.is_empty()
    }

    pub fn contains(&self, hierarchy: &Hierarchy, path: &str, identity: &Identity) -> bool {
        let is_container = |wanted: &String| {
            identity.is_called(wanted)
 || identity.container_id.as_ref() == Some(wanted)
                // It may run containers of its own.
                || identity.outer_names.contains(wanted)
                || super::identity::is_id(wanted) && path.contains(wanted) && identity.container_id.is_some()
        };
        self.paths.iter().any(|wanted| below(path, &hierarchy.path_of(wanted)).is_some())
            || self.units.iter().any(|unit| is_in_unit(path, unit))
            || self.containers.iter().any(is_container)
    }

    /// Whether a cgroup that has no container's name yet could still get one that is chosen.
    pub fn may_choose_by_name(&self, id: u64, identity: &Identity) -> bool {
        let has_names = self.containers.iter().any(|wanted| !super::identity::is_id(wanted));
        has_names && (id > self.newest_id || identity.container_id.is_some())
    }

    pub fn descriptions(&self) -> impl Iterator<Item = String> {
        let kinds = [("cgroup", &self.paths), ("unit", &self.units), ("container", &self.containers)];
        kinds.into_iter().flat_map(|(kind, names)| names.iter().map(move |name| format!("{kind} {name}")))
    }
}

fn find_path(given: &str, point: &Path) -> Result<String> {
    let usual = ["/sys/fs/cgroup/unified", "/sys/fs/cgroup"];
    let without_point = point.to_str().into_iter().chain(usual).filter_map(|point| below(given, point));
    let mut paths = without_point.chain([given]).map(|path| joined("/", path));
    let found = paths.find(|path| point.join(&path[1..]).is_dir());
    found.with_context(|| format!("there is no cgroup {given} in the hierarchy at {}", point.display()))
}

fn is_in_unit(path: &str, unit: &str) -> bool {
    path.split('/').any(|name| unit_name(name) == unit)
}

fn find_unit(given: &str, all: &[String]) -> Result<String> {
    let is_unit = |name: &String| name.contains('.') && all.iter().any(|path| is_in_unit(path, name));
    let found = [format!("{given}.service"), given.into()].into_iter().find(is_unit);
    found.with_context(|| format!("no running unit is called {given}"))
}

fn find_container(given: &str, running: &[Identity]) -> Result<String> {
    ensure!(!given.is_empty(), "--container needs a name or the start of an id");
    if running.iter().any(|container| container.is_called(given)) {
        return Ok(given.into());
    }
    let ids = running.iter().filter_map(|container| container.container_id.as_deref());
    let ids: BTreeSet<_> = ids.filter(|id| id.starts_with(given)).collect();
    match (ids.first(), ids.len()) {
        (Some(&id), 1) => Ok(id.into()),
        (None, _) => bail!("no running container has the name {given}, or an id that starts so"),
        (_, count) => bail!("the ids of {count} containers start with {given}; give more of it"),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_container_is_found_by_its_name_or_by_a_start_that_only_its_id_has() {
        let container = |id: &str| Identity::of_path(&format!("/docker/{id:0<64}"));
        let mut running = [container("ab1"), container("ab2"), container("ab2")];
        running[0].container_name = Some("ab2".into());
        assert_eq!(find_container("ab2", &running).unwrap(), "ab2");
        assert_eq!(find_container("ab20", &running).unwrap(), format!("{:0<64}", "ab2"));
        assert!(find_container("ab", &running).unwrap_err().to_string().contains("2 containers"));
        assert!(find_container("web", &running).unwrap_err().to_string().starts_with("no running container"));
    }

    #[test]
    fn a_choice_covers_what_lies_below_it_and_no_namesake() {
        let all = ["/system.slice/web.service".to_owned()];
        let units = vec![find_unit("web", &all).unwrap()];
        let choice = CgroupChoice { paths: vec!["/jobs".into()], units, ..CgroupChoice::default() };
        let contains = |path| choice.contains(&Hierarchy::default(), path, &Identity::default());
        assert_eq!(["/jobs", "/jobs/a", "/other.slice/web.service/a"].map(contains), [true; 3]);
        assert_eq!(["/", "/jobs2", "/a/jobs", "/system.slice/myweb.service"].map(contains), [false; 4]);
        assert_eq!(find_unit("system.slice", &all).unwrap(), "system.slice");
        assert!(find_unit("we", &all).is_err());
    }
}
