//! The guest's services, and a workload for them to run.

use std::time::Duration;
use std::{env, fs, thread};

use profiler_tests::servers::{Collector, stacks_with};
use profiler_tests::{CHAIN, Workspace, packaged, wait_until};
use serde_json::{Value, json};

/// The name that `cargo xtask package` gives the image.
pub const IMAGE: &str = concat!("profiler:", env!("CARGO_PKG_VERSION"));
/// The workload runs as this user, and no other may read its program.
pub const USER: u32 = 1234;
pub const FIRST_REMAPPED_USER: u32 = 100_000;
/// The CPUs that the workload may use. The rest is left to the emulated daemons.
pub const WORKLOAD_CPUS: &str = "0.2";
/// Below the default, since an emulated tick is dear.
pub const FREQUENCY: u32 = 19;

/// A machine with containerd and Docker running. Docker has the image `workload`, whose `/app` is `chain.c`.
pub struct Machine {
    pub workspace: Workspace,
}

impl Machine {
    /// `docker_settings` go into `daemon.json`.
    pub fn start(mut docker_settings: Value) -> Self {
        assert!(env::var_os("PROFILER_TEST_KUBELET").is_some(), "run `cargo xtask guest --kernel systemd`");
        let machine = Self { workspace: Workspace::with_chain() };
        // The guest has no network to reach, and no firewall to set up.
        docker_settings["iptables"] = json!(false);
        fs::write("/etc/docker/daemon.json", docker_settings.to_string()).unwrap();
        machine.workspace.succeed(&format!(
            // The guest's root is an overlay, which cannot hold another.
            "for folder in /var/lib/{{containerd,docker,kubelet}}; do mount --mkdir -t tmpfs tmpfs $folder; done
            # Containers inherit this. It stands for a machine whose CPUs need more than the usual limit.
            mkdir -p /run/systemd/system/containerd.service.d
            printf '[Service]\\nLimitMEMLOCK=0\\n' > /run/systemd/system/containerd.service.d/memlock.conf
            systemctl start docker; [[ $(systemctl show --value -p LimitMEMLOCK containerd) == 0 ]]
            mkdir root; install -o {USER} -m 700 app root
            cp --parents /usr/bin/sleep $(ldd app | grep -o '/[^ ]*') root
            tar -C root -c . | docker import --change 'CMD [\"/usr/bin/sleep\", \"infinity\"]' - workload"
        ));
        // As if root's other tools had used up its allowance for perf buffers.
        set_sysctl("perf_event_mlock_kb", 0);
        machine
    }

    /// Binaries on remote file systems are copied there, although the container's root is read-only.
    pub fn expect_profiler_to_have_var_tmp(&self) {
        self.workspace.succeed("test -w /proc/$(pgrep -x profiler)/root/var/tmp");
    }

    /// Returns once the collector has the workload's stacks under these attributes. All of them must be whole.
    pub fn expect_workload_in_collector(&self, attributes: &[(&str, &str)]) {
        let stacks = || stacks_with(&Collector::received(&self.workspace), attributes);
        wait_slowly_until("the collector has the workload's stacks", || stacks().has_some("leaf"));
        stacks().expect_whole(CHAIN);
    }
}

impl Drop for Machine {
    fn drop(&mut self) {
        if thread::panicking() {
            let logs = "journalctl --lines 60 | cut -c -400; docker logs profiler; tail -n 30 /var/log/pods/*/*/*.log";
            self.workspace.command(&format!("set +e; {logs}")).status().ok();
        }
        self.workspace.run(
            "set +e; docker ps --all --quiet | xargs -r docker rm --force
            ctr -n k8s.io task ls --quiet | xargs -r ctr -n k8s.io task rm --force
            systemctl stop docker.socket docker containerd
            umount --lazy /var/lib/{containerd,docker,kubelet}; rm -rf /var/lib/profiler /var/log/pods",
        );
    }
}

/// Under emulation, checks in quick succession would take the CPU from what they wait for.
#[track_caller]
pub fn wait_slowly_until(what: &str, is_so: impl Fn() -> bool) {
    wait_until(what, || {
        thread::sleep(Duration::from_secs(5));
        is_so()
    });
}

/// The shipped settings let the profiler do without BPF, which would hide a missing privilege.
#[track_caller]
pub fn expect_bpf_in(log: &str) {
    assert!(log.contains("Profiling") && !log.contains("perf events alone"), "{log}");
}

/// The settings with which Docker runs every container in a user namespace.
pub fn remapped_users() -> Value {
    for file in ["/etc/subuid", "/etc/subgid"] {
        fs::write(file, format!("daemon:{FIRST_REMAPPED_USER}:65536\n")).unwrap();
    }
    json!({"userns-remap": "daemon"})
}

pub fn set_sysctl(name: &str, value: u32) {
    fs::write(format!("/proc/sys/kernel/{name}"), value.to_string()).unwrap();
}

/// The packaged file for this processor that has this ending.
pub fn shipped(ending: &str) -> String {
    packaged(&format!("profiler_{}_amd64.{ending}", env!("CARGO_PKG_VERSION")))
}
