//! Cgroups of a test's own, and real containers in them under crun.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use crate::Workspace;

/// Removed, with all below it and its twins on cgroup v1, when this is dropped.
pub struct Cgroup {
    /// From the hierarchy's root.
    pub path: String,
    pub folder: PathBuf,
}

impl Cgroup {
    pub fn create() -> Self {
        static NUMBER: AtomicU32 = AtomicU32::new(0);
        let name = format!("profiler-test-{}-{}", std::process::id(), NUMBER.fetch_add(1, Ordering::Relaxed));
        let folder = mounts("cgroup2").first().expect("cgroup v2 is not mounted").join(&name);
        fs::create_dir(&folder).unwrap();
        Self { path: format!("/{name}"), folder }
    }

    /// A shell command that moves its own shell into `child`, which it creates.
    pub fn enter(&self, child: &str) -> String {
        let folder = self.folder.join(child);
        format!("mkdir -p '{0}'; echo $BASHPID > '{0}/cgroup.procs'", folder.display())
    }

    /// For a mount namespace of its own. crun refuses cgroup v2 beside v1, and would turn the machine's
    /// controllers on.
    fn alone_on_v2(&self) -> String {
        format!(
            "mount --bind {} /sys/fs/cgroup; mount --bind /dev/null /sys/fs/cgroup/cgroup.subtree_control",
            self.folder.parent().unwrap().display()
        )
    }

    /// Like [`Self::enter`], into a child that may use a tenth of a CPU.
    pub fn enter_limited(&self, child: &str) -> String {
        let legacy = mounts("cgroup").into_iter().find(|mount| mount.join("cpu.cfs_quota_us").exists());
        let limit = match legacy.map(|mount| mount.join(&self.path[1..]).join(child)) {
            Some(twin) => format!(
                "mkdir -p '{0}'; echo 10000 > '{0}/cpu.cfs_quota_us'; echo $BASHPID > '{0}/cgroup.procs'",
                twin.display()
            ),
            None => format!(
                "cd '{}'; echo +cpu > ../cgroup.subtree_control; echo +cpu > cgroup.subtree_control
                echo 10000 > '{child}/cpu.max'; cd - > /dev/null",
                self.folder.display()
            ),
        };
        format!("{}; {limit}", self.enter(child))
    }
}

impl Drop for Cgroup {
    fn drop(&mut self) {
        fs::write(self.folder.join("cgroup.kill"), "1").ok();
        let is_busy = || {
            fs::read_to_string(self.folder.join("cgroup.events")).is_ok_and(|it| it.contains("populated 1"))
        };
        (0..500)
            .take_while(|_| is_busy())
            .for_each(|_| std::thread::sleep(std::time::Duration::from_millis(10)));
        mounts("cgroup2,cgroup").iter().for_each(|mount| remove(&mount.join(&self.path[1..])));
    }
}

fn remove(folder: &Path) {
    fs::read_dir(folder).into_iter().flatten().flatten().for_each(|entry| remove(&entry.path()));
    fs::remove_dir(folder).ok();
}

pub(crate) fn mounts(kinds: &str) -> Vec<PathBuf> {
    let listed = Command::new("findmnt").args(["-lno", "TARGET", "-t", kinds]).output().unwrap();
    String::from_utf8(listed.stdout).unwrap().lines().map(PathBuf::from).collect()
}

/// Its root is an overlay of this machine's C library and one program, which is `/app` there.
pub struct Container {
    pub id: String,
    /// The OCI configuration, which a test may change before it asks for the script.
    pub config: Value,
    program: String,
    cgroups: String,
}

impl Container {
    /// `program` is a file in the workspace. The id has 64 digits and starts with `digit`, and the cgroup is
    /// where Docker would put it below `parent`.
    pub fn new(parent: &Cgroup, digit: char, program: &str, arguments: &[&str]) -> Self {
        let unique: String = parent.path.chars().filter(char::is_ascii_digit).collect();
        let id = format!("{digit}{unique:f<63}");
        let config = json!({
            "ociVersion": "1.0.0",
            "process": {"args": ([&["/app"], arguments].concat()), "cwd": "/", "user": {"uid": 0, "gid": 0}},
            "root": {"path": "root"},
            "mounts": [
                {"destination": "/proc", "type": "proc", "source": "proc"},
                {"destination": "/dev", "type": "tmpfs", "source": "tmpfs"},
            ],
            "annotations": {},
            "linux": {
                "cgroupsPath": format!("{}/docker/{id}", parent.path),
                "namespaces": (["mount", "pid", "ipc", "uts", "cgroup"].map(|kind| json!({"type": kind}))),
            },
        });
        Self { id, config, program: program.into(), cgroups: parent.alone_on_v2() }
    }

    /// With the notes that containerd gives a container in a pod.
    pub fn in_pod(mut self, namespace: &str, pod: &str, name: &str) -> Self {
        self.config["annotations"] = json!({
            "io.kubernetes.cri.sandbox-namespace": namespace,
            "io.kubernetes.cri.sandbox-name": pod,
            "io.kubernetes.cri.container-name": name,
        });
        self
    }

    /// A command that runs it to its end. After that, its files, its mounts and its cgroup are gone.
    pub fn script(&self, workspace: &Workspace) -> String {
        let Self { id, program, config, cgroups } = self;
        fs::create_dir_all(workspace.path(id)).unwrap();
        fs::write(workspace.path(id).join("config.json"), config.to_string()).unwrap();
        format!(
            "unshare --mount bash -euc 'cd {id}; mkdir -p layers root; mount -t tmpfs tmpfs layers
            mkdir layers/{{base,upper,work}}; cp ../{program} layers/base/app
            cp --parents $(ldd ../{program} | grep -o \"/[^ ]*\") layers/base
            mount -t overlay -o lowerdir=layers/base,upperdir=layers/upper,workdir=layers/work overlay root
            {cgroups}; exec crun run {id}'"
        )
    }

    /// Ends it if it runs.
    pub fn remove(&self) {
        let script = format!("{}; crun delete --force {}", self.cgroups, self.id);
        Command::new("unshare").args(["--mount", "bash", "-euc", &script]).output().ok();
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        self.remove();
    }
}
