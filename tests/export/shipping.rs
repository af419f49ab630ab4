//! What is shipped, as far as it can be tried on this machine. The target `deploy` runs it in a guest.

use std::fs;

use profiler_tests::{CHAIN, Workspace, packaged};

use crate::servers::{Collector, free_ports, stacks_with};

const UNIT: &str = include_str!("../../packaging/profiler.service");
const DAEMON_SET: &str = include_str!("../../packaging/daemonset.yaml");

fn settings<'a>(file: &'a str, start: &'a str) -> impl Iterator<Item = &'a str> {
    file.lines().filter_map(move |line| line.trim().strip_prefix(start))
}

/// The unit's and the DaemonSet's, for setpriv.
fn capabilities() -> String {
    let names = settings(UNIT, "AmbientCapabilities=").collect::<String>().replace("CAP_", "");
    // The unit lifts the limit on locked memory, which a pod cannot do.
    assert_eq!(
        settings(DAEMON_SET, "add: ").collect::<String>(),
        format!("[{}, IPC_LOCK]", names.replace(' ', ", "))
    );
    let paranoia: i32 =
        fs::read_to_string("/proc/sys/kernel/perf_event_paranoid").unwrap().trim().parse().unwrap();
    // As the package's drop-in does.
    let extra = if paranoia > 2 { ",+sys_admin" } else { "" };
    format!("-all,+{}{extra}", names.to_lowercase().replace(' ', ",+"))
}

/// The system calls in one of the unit's filters.
fn system_calls(workspace: &Workspace, filter: &str) -> Vec<String> {
    let expand = |word: &str| {
        if !word.starts_with('@') {
            return vec![word.into()];
        }
        let listed = workspace.succeed(&format!("systemd-analyze syscall-filter {word}")).stdout;
        let members: Vec<_> = listed.lines().skip(1).filter(|line| !line.contains('#')).collect();
        system_calls(workspace, &members.join(" "))
    };
    filter.split_whitespace().flat_map(expand).collect()
}

#[test]
fn the_package_installs_a_sound_and_hardened_unit_and_leaves_nothing_behind() {
    let workspace = Workspace::empty();
    let package = packaged(concat!("profiler_", env!("CARGO_PKG_VERSION"), "_amd64.deb"));
    let dpkg = "dpkg --root=$PWD/root --log=log --force-depends --force-script-chrootless";
    workspace.succeed(&format!(
        "mkdir -p root/var/lib/{{dpkg,private/profiler}}; {dpkg} --install '{package}'
        [[ -z $({dpkg} --verify profiler) ]]; root/usr/bin/profiler --version
        zgrep -q otlp root/usr/share/man/man1/profiler.1.gz
        grep -q otlp root/usr/share/bash-completion/completions/profiler
        cp -R root/usr/lib/systemd/system units; sed -i \"s|=/usr/bin|=$PWD/root/usr/bin|\" units/profiler.service"
    ));
    assert_eq!(workspace.succeed("systemd-analyze verify --man=no units/profiler.service").stderr, "");
    workspace.succeed("systemd-analyze security --offline=true --threshold=35 units/profiler.service");
    let left = workspace.succeed(&format!(
        "{dpkg} --remove profiler >&2; [[ -s root/etc/profiler/config.toml ]]
        {dpkg} --purge profiler >&2; find root -name '*profiler*'"
    ));
    assert_eq!(left.stdout, "");
}

#[test]
fn the_units_capabilities_and_system_calls_suffice_for_another_users_stacks() {
    let (workspace, capabilities) = (Workspace::with_chain(), capabilities());
    let collector = Collector::configure(&workspace, false);
    let running = collector.start(&workspace);
    let config = include_str!("../../packaging/config.toml").replace("/var/lib/profiler/", "");
    let config = config.replace("\n#label", "\nlabel").replace("\n#spool", "\nspool");
    fs::write(workspace.path("config.toml"), config).unwrap();
    let mut workload = workspace.start_workload("cp $PROFILER profiler; chmod 700 app; exec ./app 0.4 gate");
    let profiler = workspace.start_profiler(&format!(
        "exec strace -f -c -U name -o calls setpriv --reuid 65534 --regid 65534 --clear-groups --no-new-privs \
         --bounding-set {capabilities} --inh-caps {capabilities} --ambient-caps {capabilities} \
         ./profiler -F 499 --config config.toml --listen 0 --otlp http://localhost:{} --pid {}",
        collector.http,
        workload.pid()
    ));
    workload.release();
    profiler.wait(&workspace).expect_status(0);
    let stored = workspace.stacks_where("store", "region=west");
    stored.expect_whole(CHAIN);
    assert_eq!(stacks_with(&Collector::stop(running, &workspace), &[]).total(), stored.total());

    let filters =
        settings(UNIT, "SystemCallFilter=").map(|it| system_calls(&workspace, &it.replace('~', "")));
    let [allowed, mut denied] = <[_; 2]>::try_from(filters.collect::<Vec<_>>()).unwrap();
    // DynamicUser= and RestrictNamespaces= bring filters of their own.
    denied.extend(["openat2", "setns", "unshare"].map(String::from));
    let summary = workspace.read("calls");
    // Above its table, strace may remark on a thread that the process's exit has ended.
    let used =
        summary.lines().skip_while(|line| !line.starts_with('-')).filter(|line| !line.starts_with('-'));
    let mut used: Vec<_> = used.map(str::trim).filter(|&call| call != "total").map(String::from).collect();
    assert!(used.contains(&"bpf".into()), "{summary}");
    used.retain(|call| !allowed.contains(call) || denied.contains(call));
    assert_eq!(used, [""; 0], "the unit forbids these");
}

/// An event limit, which PERF_EVENT_IOC_REFRESH sets, deadlocks some of Linux 6.16 and 6.17.
#[test]
fn only_perf_requests_that_have_been_checked_against_the_kernel_are_made() {
    let script = "strace -f -e trace=ioctl -o calls $RECORD -- sh -c 'until grep -q IOC_PERIOD calls; do sleep 0.1; done'
        grep -o 'PERF_EVENT_IOC_[A-Z_]*' calls | cut -c 16- | sort -u | xargs";
    assert_eq!(Workspace::empty().succeed(script).stdout, "DISABLE ENABLE PERIOD SET_BPF\n");
}

/// The static binary, alone in a read-only root, with the DaemonSet's mounts, settings and capabilities.
#[test]
fn the_daemon_sets_pod_names_the_hosts_processes_and_passes_its_probe() {
    let (workspace, capabilities) = (Workspace::with_chain(), capabilities());
    let collector = Collector::configure(&workspace, false);
    let (running, [port, _]) = (collector.start(&workspace), free_ports());
    let config = DAEMON_SET.split_once("config.toml: |").unwrap().1.split_once("---").unwrap().0;
    let config = config.replace("observability:4318", &format!("localhost:{}", collector.http));
    fs::write(workspace.path("config.toml"), config.replace("[::]:7777", &format!("127.0.0.1:{port}")))
        .unwrap();
    let arguments = settings(DAEMON_SET, "args: ").collect::<String>().replace("$(NODE_NAME)", "node-7");
    let arguments = serde_json::from_str::<Vec<String>>(&arguments).unwrap().join(" ");
    let binary = packaged("profiler");
    workspace.succeed(&format!(
        "mkdir -p state root/{{proc,sys,host/cgroup,usr/bin,var/lib/profiler,etc/profiler/{{config,secrets}}}}
        cp '{binary}' root/usr/bin; mv config.toml root/etc/profiler/config
        echo hush > root/etc/profiler/secrets/listen-token; echo 127.0.0.1 otel-collector.localhost > root/etc/hosts"
    ));
    let mut workload = workspace.start_workload(
        "chown 65534 app; chmod 700 app; exec setpriv --reuid 65534 --regid 65534 --clear-groups ./app 0.4 gate",
    );
    let profiler = workspace.start_profiler(&format!(
        "exec unshare --mount bash -euc 'mount -o bind,ro root root; mount -t proc proc root/proc
        mount -t sysfs -o ro sysfs root/sys; mount -o rbind,ro /sys/fs/cgroup root/host/cgroup
        mount --bind state root/var/lib/profiler
        exec setpriv --no-new-privs --bounding-set {capabilities},+sys_chroot,+setpcap capsh --chroot=root \
            --drop=cap_sys_chroot,cap_setpcap --shell=/usr/bin/profiler -- {arguments} -F 499 --pid {}'",
        workload.pid()
    ));
    let status = |path: &str| {
        let request = format!("GET {path} HTTP/1.1\\r\\nHost: 10.1.2.3:7777\\r\\n\\r\\n");
        workspace
            .succeed(&format!("exec 3<>/dev/tcp/127.0.0.1/{port}; printf '{request}' >&3; head -c12 <&3"))
    };
    assert_eq!(["/healthz", "/metrics"].map(|path| status(path).stdout), ["HTTP/1.1 200", "HTTP/1.1 401"]);
    workload.release();
    profiler.wait(&workspace).expect_status(0);
    let attributes = [("host.name", "node-7"), ("process.executable.name", "app")];
    stacks_with(&Collector::stop(running, &workspace), &attributes).expect_whole(CHAIN);
}
