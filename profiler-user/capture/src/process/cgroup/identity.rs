//! What a cgroup's path says about the work inside it.

use super::ecs::EcsTask;

const ID_DIGITS: usize = 64;
/// As `docker ps` shows it.
const SHORT_ID_DIGITS: usize = 12;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Identity {
    pub unit: Option<String>,
    pub container_id: Option<String>,
    /// Of a container in a pod, its name there.
    pub container_name: Option<String>,
    pub pod: Option<String>,
    pub pod_uid: Option<String>,
    pub namespace: Option<String>,
    pub ecs: EcsTask,
    /// Of the containers that this one runs in.
    pub outer_names: Vec<String>,
    /// Whether the unit is only a login or a terminal, and so names no service.
    is_session: bool,
}

impl Identity {
    pub fn of_path(path: &str) -> Self {
        let mut identity = Self::default();
        for name in path.split('/') {
            let is_container = container_id(name).map(|id| identity.container_id = Some(id.into()));
            // The units of a container's own systemd are not the host's.
            if is_container.is_some() || identity.container_id.is_none() {
                identity.unit = unit(name).or(identity.unit);
            }
            identity.pod_uid = pod_uid(name).or(identity.pod_uid);
            if let Some(name) = name.strip_prefix("lxc.payload.") {
                (identity.container_id, identity.container_name) = (Some(name.into()), Some(name.into()));
            }
        }
        identity.is_session = identity.unit.as_deref().is_some_and(|unit| {
            unit == "init.scope" || unit.ends_with(".scope") && path.starts_with("/user.slice/")
        });
        identity
    }

    /// A later look may find less, once the container has gone.
    pub fn learn(&mut self, later: Self) {
        let known = |identity: &Self| identity.labels().iter().filter(|(_, value)| value.is_some()).count();
        if known(&later) >= known(self) {
            *self = later;
        }
    }

    /// Whether `--container` may be given this name for it.
    pub(super) fn is_called(&self, name: &str) -> bool {
        self.container_name.as_deref() == Some(name) || self.ecs.container.as_deref() == Some(name)
    }

    pub fn service_name(&self) -> Option<&str> {
        let id = self.container_id.as_deref();
        let short_id = id.map(|id| if is_id(id) { &id[..SHORT_ID_DIGITS] } else { id });
        let unit = self.unit.as_deref().filter(|_| !self.is_session);
        let name = self.ecs.container.as_deref().or(self.container_name.as_deref());
        name.or(short_id).or(unit.and_then(|unit| Some(unit.rsplit_once('.')?.0)))
    }

    pub fn labels(&self) -> [(&'static str, Option<&str>); 12] {
        [
            ("container_id", self.container_id.as_deref()),
            ("container_name", self.container_name.as_deref()),
            ("ecs_cluster", self.ecs.cluster.as_deref()),
            ("ecs_container", self.ecs.container.as_deref()),
            ("ecs_task_family", self.ecs.family.as_deref()),
            ("ecs_task_id", self.ecs.id.as_deref()),
            ("ecs_task_revision", self.ecs.revision.as_deref()),
            ("k8s_container", self.container_name.as_deref().filter(|_| self.pod.is_some())),
            ("k8s_namespace", self.namespace.as_deref()),
            ("k8s_pod", self.pod.as_deref()),
            ("k8s_pod_uid", self.pod_uid.as_deref()),
            ("systemd_unit", self.unit.as_deref()),
        ]
    }
}

pub(super) fn is_id(text: &str) -> bool {
    text.len() == ID_DIGITS && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Every runtime ends the name with the id, after a prefix of its own or none.
pub(super) fn container_id(name: &str) -> Option<&str> {
    let id = name.trim_end_matches(".scope").rsplit(['-', ':']).next()?;
    // Podman and CRI-O watch each container from a process beside it.
    (is_id(id) && !name.contains("conmon")).then_some(id)
}

/// systemd puts `_` before a name that a controller's files could have.
pub(super) fn unit_name(name: &str) -> &str {
    name.strip_prefix('_').unwrap_or(name)
}

fn unit(name: &str) -> Option<String> {
    let runs_processes = [".service", ".scope", ".socket", ".mount", ".swap"];
    runs_processes.iter().any(|ending| name.ends_with(ending)).then(|| unit_name(name).into())
}

/// `podUID`, or under systemd `kubepods-CLASS-podU_I_D.slice`. A static pod's has no dashes.
fn pod_uid(name: &str) -> Option<String> {
    let name = name.split_once(".slice").map_or(name, |(slice, _)| slice.rsplit('-').next().unwrap_or(slice));
    let uid = name.strip_prefix("pod")?.replace('_', "-");
    let is_uid = uid.bytes().all(|byte| byte.is_ascii_hexdigit() || byte == b'-');
    (is_uid && matches!(uid.len(), 32 | 36)).then_some(uid)
}

#[cfg(test)]
mod tests {
    use super::*;

    const ID: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
    const UID: &str = "11111111-2222-3333-4444-555555555555";

    fn identity(path: &str) -> Identity {
        Identity::of_path(
            &path.replace("U_I_D", &UID.replace('-', "_")).replace("UID", UID).replace("ID", ID),
        )
    }

    #[test]
    fn every_runtime_and_driver_gives_the_id() {
        let pod = "/kubepods.slice/kubepods-burstable.slice/kubepods-burstable-podU_I_D.slice";
        for (path, is_in_pod) in [
            ("/docker/ID", false),
            ("/system.slice/docker-ID.scope", false),
            ("/system.slice/docker-ID.scope/system.slice/nginx.service", false),
            ("/default/ID", false),
            ("/ecs/5f3a0b1c2d3e4f5a6b7c8d9e0f1a2b3c/ID", false),
            ("/ecstasks.slice/ecstasks-5f3a0b1c2d3e4f5a6b7c8d9e0f1a2b3c.slice/docker-ID.scope", false),
            ("/machine.slice/libpod-ID.scope/container", false),
            ("/libpod_parent/libpod-ID", false),
            ("/user.slice/user-1000.slice/user@1000.service/user.slice/libpod-ID.scope", false),
            ("/kubepods/besteffort/podUID/ID", true),
            ("/kubepods/podUID/crio-ID", true),
            (&format!("{pod}/cri-containerd-ID.scope"), true),
            (&format!("{pod}/crio-ID.scope/container"), true),
            ("/system.slice/containerd.service/kubepods-podU_I_D.slice:cri-containerd:ID", true),
        ] {
            let found = identity(path);
            assert_eq!(found.container_id.as_deref(), Some(ID), "{path}");
            assert_eq!(found.pod_uid.as_deref(), is_in_pod.then_some(UID), "{path}");
            assert_eq!(found.service_name(), Some(&ID[..12]), "{path}");
            assert_ne!(found.unit.as_deref(), Some("nginx.service"));
        }
        for path in ["/machine.slice/libpod-conmon-ID.scope", "/a/crio-conmon-ID", "/docker/IDf", "/podcast"]
        {
            assert_eq!((identity(path).container_id, identity(path).pod_uid), (None, None), "{path}");
        }
    }

    #[test]
    fn a_unit_names_the_service_unless_it_is_a_session() {
        for (path, unit, service) in [
            ("/system.slice/nginx.service/workers", Some("nginx.service"), Some("nginx")),
            ("/system.slice/_cpu.service", Some("cpu.service"), Some("cpu")),
            (
                "/user.slice/user-1.slice/user@1.service/app.slice/a.b.service",
                Some("a.b.service"),
                Some("a.b"),
            ),
            ("/user.slice/user-1.slice/session-3.scope", Some("session-3.scope"), None),
            ("/init.scope", Some("init.scope"), None),
            ("/batch.slice/jobs", None, None),
        ] {
            assert_eq!((identity(path).unit.as_deref(), identity(path).service_name()), (unit, service));
        }
    }
}
