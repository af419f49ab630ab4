//! The DaemonSet's pod, under a kubelet and containerd, in a network that has only IPv6.
//!
//! The kubelet runs without an API server, and reads pods from a folder.

use std::fs;

use profiler_tests::servers::Collector;
use profiler_tests::{Background, Workspace};
use serde_json::{Value, json};

use crate::machine::{
    FREQUENCY, IMAGE, Machine, USER, WORKLOAD_CPUS, expect_bpf_in, set_sysctl, shipped, wait_slowly_until,
};

const DAEMON_SET: &str = include_str!("../../packaging/daemonset.yaml");
const NODE_ADDRESS: &str = "fd00:1::1";
const CONTAINERD_SETTINGS: &str = r#"
    version = 2
    [plugins."io.containerd.grpc.v1.cri"]
    sandbox_image = "docker.io/library/workload:latest"
    cni.bin_dir = "/usr/lib/cni"
    containerd.runtimes.runc = { runtime_type = "io.containerd.runc.v2", options.SystemdCgroup = true }
"#;

#[test]
fn the_pod_names_another_pod_and_passes_its_probe_over_ipv6() {
    fs::create_dir_all("/etc/cni/net.d").unwrap();
    fs::write("/etc/containerd/config.toml", CONTAINERD_SETTINGS).unwrap();
    let machine = Machine::start(json!({"bridge": "none"}));
    let workspace = &machine.workspace;
    let collector = Collector::configure_on(workspace, "[::]", false);
    let _running = collector.start(workspace);
    set_sysctl("perf_event_paranoid", 2);
    workspace.succeed(&format!(
        "docker save workload | ctr -n k8s.io images import -; ctr -n k8s.io images import '{}'
        mkdir pods",
        shipped("image.tar")
    ));
    write_profilers_pod(workspace, &format!("[{NODE_ADDRESS}]:{}", collector.http));
    write_workloads_pod(workspace);
    let _kubelet = start_kubelet(workspace);

    let ask_kubelet = |path: &str| workspace.run(&format!("curl --silent localhost:10255{path}")).stdout;
    wait_slowly_until("the kubelet's probe has passed", || {
        let is_success =
            |line: &str| line.starts_with("prober_probe_total") && line.contains("\"successful\"");
        ask_kubelet("/metrics/probes").lines().any(is_success)
    });
    let pods: Value = serde_json::from_str(&ask_kubelet("/pods")).unwrap();
    let is_profiler = |pod: &&Value| pod["metadata"]["name"] == "profiler-node-7";
    let status = &pods["items"].as_array().unwrap().iter().find(is_profiler).unwrap()["status"];
    let address = status["podIP"].as_str().unwrap();
    assert!(address.starts_with("fd00:2::") && status["podIPs"] == json!([{"ip": address}]), "{status}");
    assert_eq!(status["containerStatuses"][0]["restartCount"], 0);
    let answers = workspace.succeed(&format!(
        "ask() {{ $1 curl --silent --output /dev/null --write-out '%{{http_code}} ' \"${{@:2}}\"; }}
        ask env 'http://[{address}]:7777/metrics'
        ask env --oauth2-bearer hush 'http://[{address}]:7777/metrics'
        ask \"nsenter --net --target $(pgrep -x profiler)\" --oauth2-bearer hush http://127.0.0.1:7777/metrics",
    ));
    assert_eq!(answers.stdout, "401 200 200 ", "without the token, with it, and over IPv4");

    // The kubelet adds its node's name to that of a pod from a file.
    machine.expect_workload_in_collector(&[
        ("k8s.pod.name", "shop-node-7"),
        ("k8s.namespace.name", "prod"),
        ("k8s.container.name", "web"),
        ("k8s.node.name", "node-7"),
        ("host.name", "node-7"),
        ("service.name", "web"),
    ]);
    machine.expect_profiler_to_have_var_tmp();
    expect_bpf_in(&workspace.succeed("cat /var/log/pods/*/profiler/0.log").stdout);
}

/// The DaemonSet's template. Only an API server has ConfigMaps and Secrets, so folders take their place, with the
/// links and modes that the kubelet would give them.
fn write_profilers_pod(workspace: &Workspace, collector: &str) {
    let settings = DAEMON_SET.split_once("config.toml: |\n").unwrap().1.split_once("---").unwrap().0;
    let settings = settings.replace("otel-collector.observability:4318", collector);
    fs::write(workspace.path("config.toml"), format!("{settings}freq = {FREQUENCY}\n")).unwrap();
    workspace.succeed(
        "project() { install -D -m $3 $2 $1/..first/$2; ln -s ..first $1/..data; ln -s ..data/$2 $1/$2; }
        printf hush > listen-token; project config config.toml 644; project secrets listen-token 400",
    );

    let folder = |name| format!("hostPath: {{path: {}}}", workspace.path(name).display());
    let mut pod = DAEMON_SET.split_once("  template:\n").unwrap().1.to_owned();
    for (shipped, ours) in [
        ("metadata:", "apiVersion: v1\n    kind: Pod\n    metadata:\n      name: profiler".into()),
        (&format!("registry.example.com/{IMAGE}"), IMAGE.into()),
        ("configMap:\n            name: profiler", folder("config")),
        ("secret:\n            secretName: profiler\n            defaultMode: 0400", folder("secrets")),
    ] {
        assert!(pod.contains(shipped), "the DaemonSet has no {shipped:?}");
        pod = pod.replacen(shipped, &ours, 1);
    }
    fs::write(workspace.path("pods/profiler.yaml"), pod).unwrap();
}

fn write_workloads_pod(workspace: &Workspace) {
    let workload = json!({
        "apiVersion": "v1",
        "kind": "Pod",
        "metadata": {"name": "shop", "namespace": "prod"},
        "spec": {"containers": [{
            "name": "web",
            "image": "workload",
            "imagePullPolicy": "Never",
            "command": ["/app", "3600"],
            "resources": {"limits": {"cpu": WORKLOAD_CPUS}},
            "securityContext": {"runAsUser": USER},
        }]},
    });
    fs::write(workspace.path("pods/shop.json"), workload.to_string()).unwrap();
}

fn start_kubelet(workspace: &Workspace) -> Background {
    let network = json!({"cniVersion": "1.0.0", "name": "pods", "plugins": [{
        "type": "bridge",
        "isGateway": true,
        "ipam": {"type": "host-local", "ranges": [[{"subnet": "fd00:2::/64"}]], "routes": [{"dst": "::/0"}]},
    }]});
    fs::write("/etc/cni/net.d/pods.conflist", network.to_string()).unwrap();
    let settings = json!({
        "apiVersion": "kubelet.config.k8s.io/v1beta1",
        "kind": "KubeletConfiguration",
        "staticPodPath": workspace.path("pods"),
        "cgroupDriver": "systemd",
        "enableServer": false,
        "address": "127.0.0.1",
        "readOnlyPort": 10255,
        "authentication": {"webhook": {"enabled": false}},
        "authorization": {"mode": "AlwaysAllow"},
        "makeIPTablesUtilChains": false,
        "localStorageCapacityIsolation": false,
        "runtimeRequestTimeout": "10m",
    });
    fs::write(workspace.path("kubelet.json"), settings.to_string()).unwrap();
    workspace.start_workload(&format!(
        "/run/guest/busybox ip address add {NODE_ADDRESS}/128 dev lo; echo
        exec systemd-cat $PROFILER_TEST_KUBELET --config kubelet.json --hostname-override node-7 --node-ip {NODE_ADDRESS} \
            --housekeeping-interval 10m"
    ))
}
