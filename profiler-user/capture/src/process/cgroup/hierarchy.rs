//! Where the cgroups are mounted, as we see them.

use std::fs;
use std::hash::BuildHasher;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

use foldhash::fast::FixedState;

use super::{below, joined};

const MAX_WALKED: usize = 1 << 16;
/// Without v2, the first of these v1 controllers that is mounted says where a process belongs. Runtimes put a
/// container in all of them, and systemd gives each unit a cgroup in the first two.
const V1_CONTROLLERS: [&str; 3] = ["pids", "memory", "cpu"];

#[derive(Clone, Debug, Default)]
pub struct Hierarchy {
    /// That of v2, or else that of `v1_controller`.
    main: Option<Mount>,
    v1_controller: Option<&'static str>,
    /// Beside v2, the CPU controller is usually on v1, where runtimes use the same paths.
    legacy_cpu: Option<Mount>,
    legacy_memory: Option<Mount>,
    /// The root of our cgroup namespace.
    namespace: String,
}

#[derive(Clone, Debug)]
struct Mount {
    point: PathBuf,
    /// From the root of our cgroup namespace; it may lead up from there.
    root: String,
}

impl Hierarchy {
    pub fn find() -> Self {
        Self::parse(&visible_mounts().join("\n"))
    }

    /// The least limit on the memory of our own cgroup and those above it, within our cgroup namespace.
    pub fn own_memory_limit() -> Option<u64> {
        Self::memory_limit(&visible_mounts(), &fs::read_to_string("/proc/self/cgroup").ok()?)
    }

    fn memory_limit(mounts: &[String], own: &str) -> Option<u64> {
        /// How v1 says that there is none.
        const ENDLESS: u64 = 1 << 62;
        // Nothing here tells where we are in a mount of the host's whole hierarchy.
        let inside: Vec<_> =
            mounts.iter().map(String::as_str).filter(|line| !line.contains(" /..")).collect();
        let seen = Self::parse(&inside.join("\n"));
        let versions =
            [(&seen.main, "", "memory.max"), (&seen.legacy_memory, "memory", "memory.limit_in_bytes")];
        let limits = versions.into_iter().filter_map(|(mount, controller, file)| {
            let (_, path) = line_of(own, controller)?;
            let (mount, folder) = (mount.as_ref()?, seen.folder_in(mount.as_ref()?, path)?);
            let folders = folder.ancestors().take_while(|folder| folder.starts_with(&mount.point));
            folders.filter_map(|folder| fs::read_to_string(folder.join(file)).ok()?.trim().parse().ok()).min()
        });
        limits.min().filter(|&limit| limit < ENDLESS)
    }

    fn parse(mountinfo: &str) -> Self {
        let widest = |is_wanted: &dyn Fn(&str, &str) -> bool| {
            let mounts = mountinfo.lines().filter_map(|line| {
                let (own, shared) = line.split_once(" - ")?;
                let (own, shared): (Vec<_>, Vec<_>) = (own.split(' ').collect(), shared.split(' ').collect());
                let mount = Mount { point: unescaped(own.get(4)?).into(), root: unescaped(own.get(3)?) };
                is_wanted(shared.first()?, shared.get(2)?).then_some(mount)
            });
            let step = |name: &str| if name == ".." { -1 } else { i32::from(!name.is_empty()) };
            mounts.min_by_key(|mount| mount.root.split('/').map(step).sum::<i32>())
        };
        let legacy =
            |name| widest(&|kind, options| kind == "cgroup" && options.split(',').any(|it| it == name));
        let unified = widest(&|kind, _| kind == "cgroup2");
        let v1_controller =
            V1_CONTROLLERS.into_iter().find(|&name| unified.is_none() && legacy(name).is_some());
        Self {
            main: unified.or_else(|| legacy(v1_controller?)),
            v1_controller,
            legacy_cpu: legacy("cpu"),
            legacy_memory: legacy("memory"),
            namespace: "/".into(),
        }
    }

    /// The controller whose hierarchy the paths are in, on a machine that has only cgroup v1.
    pub fn v1_controller(&self) -> Option<&'static str> {
        self.v1_controller
    }

    /// What comes before a path in `/proc/PID/cgroup`, such as `0::`.
    pub fn line_start(&self) -> Option<String> {
        Some(self.proc_line(std::process::id())?.0)
    }

    /// The two parts of a process's line in `/proc/PID/cgroup`. The path starts at the root of our cgroup namespace.
    fn proc_line(&self, pid: u32) -> Option<(String, String)> {
        let bytes = fs::read(format!("/proc/{pid}/cgroup")).ok()?;
        let text = String::from_utf8_lossy(&bytes);
        let (start, path) = line_of(&text, self.v1_controller.unwrap_or(""))?;
        Some((start.into(), path.into()))
    }

    /// Until the kernel has told our own cgroup's whole path, paths start at our namespace's root.
    pub fn anchor(&mut self, own_path: &str) {
        let (_, seen) = self.proc_line(std::process::id()).unwrap_or_default();
        self.namespace = joined(own_path.strip_suffix(seen.trim_end_matches('/')).unwrap_or("/"), "");
    }

    pub fn cgroup_of(&self, pid: u32) -> Option<String> {
        Some(joined(&self.namespace, &self.proc_line(pid)?.1))
    }

    /// The kernel's id for it, or a hash of its path if it is gone or lies where we cannot see.
    pub fn id_of(&self, path: &str) -> u64 {
        let metadata = self.folder(path).and_then(|folder| folder.metadata().ok());
        metadata.map_or_else(|| FixedState::default().hash_one(path), |metadata| metadata.ino())
    }

    /// False for a cgroup that lies where we cannot see.
    pub fn has_removed(&self, path: &str) -> bool {
        self.folder(path).is_some_and(|folder| folder.try_exists().is_ok_and(|exists| !exists))
    }

    pub(super) fn mount_point(&self) -> Option<&Path> {
        Some(&self.main.as_ref()?.point)
    }

    /// The path of what lies at `relative` below the mount point.
    pub(super) fn path_of(&self, relative: &str) -> String {
        joined(&joined(&self.namespace, self.main.as_ref().map_or("", |mount| &mount.root)), relative)
    }

    pub(super) fn folder(&self, path: &str) -> Option<PathBuf> {
        self.folder_in(self.main.as_ref()?, path)
    }

    pub(super) fn legacy_cpu_folder(&self, path: &str) -> Option<PathBuf> {
        self.folder_in(self.legacy_cpu.as_ref()?, path)
    }

    fn folder_in(&self, mount: &Mount, path: &str) -> Option<PathBuf> {
        Some(mount.point.join(below(path, &joined(&self.namespace, &mount.root))?.trim_start_matches('/')))
    }

    /// Every cgroup that we can see, from the mount point, parents first.
    pub(super) fn walk(&self) -> Vec<String> {
        let Some(point) = self.mount_point() else { return Vec::new() };
        let (mut found, mut next) = (vec![String::new()], 0);
        while next < found.len().min(MAX_WALKED) {
            let parent = found[next].clone();
            let entries =
                fs::read_dir(point.join(parent.trim_start_matches('/'))).into_iter().flatten().flatten();
            let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
            found.extend(folders.map(|folder| format!("{parent}/{}", folder.file_name().to_string_lossy())));
            next += 1;
        }
        found
    }
}

fn visible_mounts() -> Vec<String> {
    let mountinfo = fs::read("/proc/self/mountinfo").unwrap_or_default();
    let mountinfo = String::from_utf8_lossy(&mountinfo);
    mountinfo
        .lines()
        .filter(|line| line.contains(" - cgroup") && is_visible(line))
        .map(String::from)
        .collect()
}

/// A mount stays listed when another covers it.
fn is_visible(line: &str) -> bool {
    let [_, _, device, _, point, ..] = line.split(' ').collect::<Vec<_>>()[..] else { return false };
    let is_it = |found| format!("{}:{}", libc::major(found), libc::minor(found)) == device;
    fs::metadata(unescaped(point)).is_ok_and(|metadata| is_it(metadata.dev()))
}

/// Finds a controller's line, `ID:CONTROLLERS:PATH`, and splits it before the path. For v2 the controller is empty.
fn line_of<'a>(proc_cgroup: &'a str, controller: &str) -> Option<(&'a str, &'a str)> {
    proc_cgroup.lines().find_map(|line| {
        let (controllers, path) = line.split_once(':')?.1.split_once(':')?;
        controllers.split(',').any(|it| it == controller).then(|| line.split_at(line.len() - path.len()))
    })
}

fn unescaped(field: &str) -> String {
    field.replace("\\040", " ").replace("\\011", "\t").replace("\\012", "\n").replace("\\134", "\\")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn v2_is_found_beside_v1() {
        let hierarchy = Hierarchy::parse(
            "1 0 0:1 / /c/cpuset rw - cgroup cgroup rw,cpuset\n\
             2 0 0:2 / /c/cpu,cpuacct rw shared:3 - cgroup cgroup rw,cpu,cpuacct\n\
             3 0 0:3 /part /elsewhere rw - cgroup2 none rw\n\
             4 0 0:3 / /c/my\\040unified rw - cgroup2 cgroup2 rw\n",
        );
        assert_eq!(hierarchy.folder("/a/b").unwrap(), Path::new("/c/my unified/a/b"));
        assert_eq!(hierarchy.legacy_cpu_folder("/a").unwrap(), Path::new("/c/cpu,cpuacct/a"));
    }

    #[test]
    fn without_v2_a_v1_controller_takes_its_place() {
        let v1 = "1 0 0:1 / /c/cpu rw - cgroup cgroup rw,cpu\n2 0 0:2 / /c/pids rw - cgroup cgroup rw,pids\n";
        let hierarchy = Hierarchy::parse(v1);
        assert_eq!(
            (hierarchy.v1_controller(), hierarchy.folder("/a")),
            (Some("pids"), Some("/c/pids/a".into()))
        );
        assert_eq!(
            Hierarchy::parse(&format!("{v1}3 0 0:3 / /c/v2 rw - cgroup2 none rw")).v1_controller(),
            None
        );
        let lines = "9:cpuset:/\n8:net_cls,pids:/a:b\n0::/c\n";
        assert_eq!(
            ["pids", "", "cpu"].map(|it| line_of(lines, it)),
            [Some(("8:net_cls,pids:", "/a:b")), Some(("0::", "/c")), None]
        );
    }

    #[test]
    fn the_least_memory_limit_is_found_though_the_hosts_cgroups_are_mounted_too() {
        let folder = tempfile::tempdir().unwrap();
        fs::create_dir_all(folder.path().join("a/b")).unwrap();
        for (file, limit) in [("memory.max", "900\n"), ("a/memory.max", "500\n"), ("a/b/memory.max", "max\n")]
        {
            fs::write(folder.path().join(file), limit).unwrap();
        }
        let own = format!("1 0 0:1 / {} rw - cgroup2 none rw", folder.path().display());
        let mounts = ["2 0 0:1 /../.. /host rw - cgroup2 none rw".into(), own];
        assert_eq!(
            ["0::/\n", "0::/a/b\n"].map(|own| Hierarchy::memory_limit(&mounts, own)),
            [Some(900), Some(500)]
        );
    }

    #[test]
    fn a_namespace_sees_its_own_part_unless_the_hosts_is_mounted() {
        let inside = |mountinfo| Hierarchy { namespace: "/pods/us".into(), ..Hierarchy::parse(mountinfo) };
        let own = inside("1 0 0:1 / /c rw - cgroup2 none rw");
        assert_eq!((own.folder("/pods/us/x"), own.folder("/pods/user")), (Some("/c/x".into()), None));
        assert_eq!(own.path_of("x"), "/pods/us/x");
        let both = inside("1 0 0:1 / /c rw - cgroup2 none rw\n2 0 0:1 /../.. /host rw - cgroup2 none rw");
        assert_eq!(both.folder("/pods/other").unwrap(), Path::new("/host/pods/other"));
    }
}
