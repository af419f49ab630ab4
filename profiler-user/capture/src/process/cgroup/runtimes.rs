//! Containers' names, from the files that their runtimes keep. No daemon is asked, so none can hang us.

use std::io::Read;
use std::path::Path;

use profiler_code::binary::{ForeignFile, Handle};
use serde_json::Value;

use super::ecs::EcsTask;
use super::identity::{container_id, is_id};
use super::{Identity, below};

const MAX_FILE_BYTES: u64 = 16 << 20;
const MAX_ENTRIES: usize = 4096;

const CONTAINERD_TASKS: [&str; 2] =
    ["/run/containerd/io.containerd.runtime.v2.task", "/run/k3s/containerd/io.containerd.runtime.v2.task"];
const STORAGE_DRIVERS: [&str; 4] = ["overlay", "vfs", "btrfs", "zfs"];

impl Identity {
    /// Reads files: ours, then those of the first process, which are the host's if we share its PIDs.
    pub fn of(path: &str) -> Self {
        Self::as_seen_from(path, &["/", "/proc/1/root"].map(Path::new))
    }

    fn as_seen_from(path: &str, roots: &[&Path]) -> Self {
        let mut identity = Self::of_path(path);
        for (index, &place) in roots.iter().enumerate() {
            let Ok(root) = Handle::at(place) else { continue };
            if path != "/" && identity.container_name.is_none() && (index == 0 || !root.is_our_root()) {
                Files { place, root, is_rootless: path.starts_with("/user.slice/") }
                    .complete(path, &mut identity);
            }
        }
        let mut levels = path.match_indices('/').map(|(end, _)| &path[..end]);
        let is_outer = |above: &&str| {
            let id = above.rsplit('/').next().and_then(container_id);
            id.is_some_and(|id| Some(id) != identity.container_id.as_deref())
        };
        if let Some(outer) = levels.rfind(is_outer).map(|outer| Self::as_seen_from(outer, roots)) {
            identity.outer_names = outer.outer_names.into_iter().chain(outer.container_name).collect();
        }
        identity
    }
}

struct Files<'a> {
    place: &'a Path,
    root: Handle,
    /// A home folder on a network may hang, which must not cost the system's containers their names.
    is_rootless: bool,
}

impl Files<'_> {
    fn complete(&self, path: &str, identity: &mut Identity) {
        let Some(id) = identity.container_id.clone().or_else(|| self.container_at(path)) else { return };
        let home = self.home_of_owner(path);
        let docker = self.docker(&id, home.as_deref());
        let notes = match &docker {
            Some(config) => config["Config"]["Labels"].clone(),
            None => self.annotations(&id).unwrap_or_default(),
        };
        let note = |keys: &[&str]| keys.iter().find_map(|&key| text(&notes[key]));
        identity.ecs = EcsTask::from_labels(|key| note(&[key]));
        identity.pod = note(&["io.kubernetes.pod.name", "io.kubernetes.cri.sandbox-name"]);
        identity.namespace = note(&["io.kubernetes.pod.namespace", "io.kubernetes.cri.sandbox-namespace"]);
        identity.pod_uid =
            note(&["io.kubernetes.pod.uid", "io.kubernetes.cri.sandbox-uid"]).or(identity.pod_uid.take());
        identity.container_name =
            note(&["io.kubernetes.container.name", "io.kubernetes.cri.container-name", "nerdctl/name"])
                .or_else(|| Some(text(&docker?["Name"])?.trim_start_matches('/').into()))
                .or_else(|| self.podman_name(&id, home.as_deref()))
                .or_else(|| (!is_id(&id)).then(|| id.clone()));
        if identity.pod.is_none() && identity.pod_uid.is_some() {
            self.ask_kubelet(&id, identity);
        }
        identity.container_id = Some(id);
    }

    /// A container that was started with crun, runc or ctr itself has any id, and any cgroup.
    fn container_at(&self, path: &str) -> Option<String> {
        let named = |folder| self.entries(folder).filter(|id| !is_id(id));
        let holds = |cgroup: &Value| {
            let cgroup = cgroup.as_str().unwrap_or_default();
            let mount_points = ["/sys/fs/cgroup/unified", "/sys/fs/cgroup/pids", "/sys/fs/cgroup"];
            let cgroup = mount_points.iter().find_map(|point| below(cgroup, point)).unwrap_or(cgroup);
            cgroup.len() > 1 && below(path, &super::joined("/", cgroup)).is_some()
        };
        let crun = |id: &String| {
            self.json(format!("/run/crun/{id}/status")).is_some_and(|it| holds(&it["cgroup-path"]))
        };
        let runc = |id: &String| {
            let state = self.json(format!("/run/runc/{id}/state.json")).unwrap_or_default();
            holds(&state["cgroup_paths"][""]) || holds(&state["cgroup_paths"]["pids"])
        };
        named("/run/crun").find(crun).or_else(|| named("/run/runc").find(runc)).or_else(|| {
            let mut names = path.split('/').skip(1);
            let (namespace, id) = (names.next()?, names.next()?);
            self.json(format!("{}/{namespace}/{id}/config.json", CONTAINERD_TASKS[0])).map(|_| id.into())
        })
    }

    fn docker(&self, id: &str, home: Option<&str>) -> Option<Value> {
        let moved = self.json("/etc/docker/daemon.json").and_then(|config| text(&config["data-root"]));
        let usual = ["/var/lib/docker", "/var/snap/docker/common/var-lib-docker"].map(String::from);
        let own = home.map(|home| format!("{home}/.local/share/docker"));
        let config_in = |folder: &str| self.json(format!("{folder}/containers/{id}/config.v2.json"));
        own.into_iter().chain(moved).chain(usual).find_map(|root| {
            config_in(&root).or_else(|| {
                // With `userns-remap`, everything is one level down, in a folder called UID.GID.
                let mut remapped = self.entries(&root).filter(|name| name.starts_with(char::is_numeric));
                remapped.find_map(|name| config_in(&format!("{root}/{name}")))
            })
        })
    }

    /// Of the OCI bundle that containerd, CRI-O or crun keeps.
    fn annotations(&self, id: &str) -> Option<Value> {
        let containerd = CONTAINERD_TASKS
            .into_iter()
            .flat_map(|tasks| self.entries(tasks).map(move |namespace| format!("{tasks}/{namespace}/{id}")));
        let others = STORAGE_DRIVERS
            .into_iter()
            .map(|driver| format!("/run/containers/storage/{driver}-containers/{id}/userdata"))
            .chain([format!("/run/crun/{id}")]);
        let mut config =
            containerd.chain(others).find_map(|bundle| self.json(format!("{bundle}/config.json")))?;
        Some(config.get_mut("annotations")?.take())
    }

    fn podman_name(&self, id: &str, home: Option<&str>) -> Option<String> {
        let moved = self.read("/etc/containers/storage.conf").and_then(|config| {
            let config: toml::Table = config.parse().ok()?;
            Some(config.get("storage")?.get("graphroot")?.as_str()?.to_owned())
        });
        let own = home.map(|home| format!("{home}/.local/share/containers/storage"));
        let stores = own.into_iter().chain(moved).chain(["/var/lib/containers/storage".into()]);
        let stores = stores.filter(|store| self.find(store.as_ref()).is_some());
        let folders =
            stores.flat_map(|store| STORAGE_DRIVERS.map(|driver| format!("{store}/{driver}-containers")));
        let mut lists = folders
            .flat_map(|folder| ["", "volatile-"].map(|kind| format!("{folder}/{kind}containers.json")));
        lists.find_map(|list| {
            text(&self.json(list)?.as_array()?.iter().find(|it| it["id"] == id)?["names"][0])
        })
    }

    /// Its log files are called `POD_NAMESPACE_CONTAINER-ID.log`, and their folders `NAMESPACE_POD_UID`.
    fn ask_kubelet(&self, id: &str, identity: &mut Identity) {
        let parts_before = |folder, ending: String| {
            let start = self.entries(folder).find_map(|name| Some(name.strip_suffix(&ending)?.to_owned()));
            start.map_or(Vec::new(), |start| start.split('_').map(String::from).collect())
        };
        let uid = identity.pod_uid.as_deref().unwrap_or_default();
        if let Ok([pod, namespace, name]) =
            <[_; 3]>::try_from(parts_before("/var/log/containers", format!("-{id}.log")))
        {
            (identity.pod, identity.namespace, identity.container_name) =
                (Some(pod), Some(namespace), Some(name));
        } else if let Ok([namespace, pod]) =
            <[_; 2]>::try_from(parts_before("/var/log/pods", format!("_{uid}")))
        {
            (identity.pod, identity.namespace) = (Some(pod), Some(namespace));
        }
    }

    /// Where a rootless runtime keeps its files.
    fn home_of_owner(&self, path: &str) -> Option<String> {
        let (uid, _) = path.strip_prefix("/user.slice/user-")?.split_once(".slice")?;
        self.read("/etc/passwd")?.lines().find_map(|line| {
            let fields: Vec<_> = line.split(':').collect();
            (fields.get(2) == Some(&uid)).then(|| Some(fields.get(5)?.to_string()))?
        })
    }

    fn entries(&self, folder: &str) -> impl Iterator<Item = String> + use<> {
        let names = self.find(folder.as_ref()).and_then(|folder| folder.list(MAX_ENTRIES).ok());
        names.into_iter().flatten()
    }

    fn find(&self, path: &Path) -> Option<Handle> {
        // Most of these files are missing on any one machine. Our own `/etc` and `/run` cannot hang, so there one
        // call tells that.
        let is_in_system = path.starts_with("/etc") || path.starts_with("/run");
        if self.place == Path::new("/") && is_in_system && !path.exists() {
            return None;
        }
        self.root.below_for(("container runtimes", self.is_rootless), path).ok()
    }

    fn read(&self, path: impl AsRef<Path>) -> Option<String> {
        let file = ForeignFile::open(self.find(path.as_ref())?).ok()?;
        std::io::read_to_string(file.reader(0).take(MAX_FILE_BYTES)).ok()
    }

    fn json(&self, path: impl AsRef<Path>) -> Option<Value> {
        serde_json::from_str(&self.read(path)?).ok()
    }
}

/// Every sample carries it, and a user may have written it.
fn text(value: &Value) -> Option<String> {
    const MAX_BYTES: usize = 253;
    value.as_str().filter(|text| (1..=MAX_BYTES).contains(&text.len())).map(String::from)
}

#[cfg(test)]
mod tests;
