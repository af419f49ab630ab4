use std::fs;

use super::*;

const ID: &str = "0123456789abcdef0123456789abcdef0123456789abcdef0123456789abcdef";
const POD: &str = "/kubepods/pod11111111-2222-3333-4444-555555555555/ID";

fn identity(cgroup: &str, files: &[(&str, &str)]) -> Identity {
    let root = tempfile::tempdir().unwrap();
    for (path, content) in files {
        let path = root.path().join(path.replace("ID", ID));
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content.replace("ID", ID)).unwrap();
    }
    Identity::as_seen_from(&cgroup.replace("ID", ID), &[Path::new("/nowhere"), root.path()])
}

/// The container's name, its pod and its namespace, with `-` for none.
fn names(cgroup: &str, files: &[(&str, &str)]) -> String {
    let found = identity(cgroup, files);
    [found.container_name, found.pod, found.namespace].map(|name| name.unwrap_or("-".into())).join(" ")
}

#[test]
fn docker_and_podman_give_a_name_wherever_they_keep_it() {
    let docker = r#"{"Name": "/web", "Config": {"Labels": {}}}"#;
    assert_eq!(names("/docker/ID", &[("var/lib/docker/containers/ID/config.v2.json", docker)]), "web - -");
    let remapped = "var/lib/docker/100000.100000/containers/ID/config.v2.json";
    assert_eq!(names("/docker/ID", &[(remapped, docker)]), "web - -");
    let moved =
        [("etc/docker/daemon.json", r#"{"data-root": "/d"}"#), ("d/containers/ID/config.v2.json", docker)];
    assert_eq!(names("/system.slice/docker-ID.scope", &moved), "web - -");

    let podman = r#"[{"id": "other", "names": ["no"]}, {"id": "ID", "names": ["db"]}]"#;
    let list = "var/lib/containers/storage/overlay-containers/volatile-containers.json";
    assert_eq!(names("/machine.slice/libpod-ID.scope", &[(list, podman)]), "db - -");
    let rootless = [
        ("etc/passwd", "root:x:0:0::/root:/bin/sh\nsome:x:1000:1000::/h:/bin/sh\n"),
        ("h/.local/share/containers/storage/vfs-containers/containers.json", podman),
    ];
    assert_eq!(names("/user.slice/user-1000.slice/user@1000.service/libpod-ID.scope", &rootless), "db - -");
}

#[test]
fn a_pod_is_named_by_its_runtime_or_else_by_the_kubelet() {
    let containerd = r#"{"annotations": {"io.kubernetes.cri.container-name": "app",
        "io.kubernetes.cri.sandbox-name": "shop-1", "io.kubernetes.cri.sandbox-namespace": "prod"}}"#;
    let labels = r#"{"io.kubernetes.container.name": "app", "io.kubernetes.pod.name": "shop-1",
        "io.kubernetes.pod.namespace": "prod"}"#;
    for file in [
        ("run/containerd/io.containerd.runtime.v2.task/k8s.io/ID/config.json", containerd),
        (
            "run/containers/storage/overlay-containers/ID/userdata/config.json",
            &format!(r#"{{"annotations": {labels}}}"#),
        ),
        (
            "var/lib/docker/containers/ID/config.v2.json",
            &format!(r#"{{"Name": "/k8s_app_shop-1", "Config": {{"Labels": {labels}}}}}"#),
        ),
        ("var/log/containers/shop-1_prod_app-ID.log", ""),
    ] {
        assert_eq!(names(POD, &[file]), "app shop-1 prod", "{}", file.0);
    }
    let folder = "var/log/pods/prod_shop-1_11111111-2222-3333-4444-555555555555/log";
    assert_eq!(names(POD, &[(folder, "")]), "- shop-1 prod");
}

#[test]
fn on_ecs_the_service_is_the_containers_name_in_its_task() {
    let config = r#"{"Name": "/ecs-shop-7-web-c0ffee", "Config": {"Labels": {
        "com.amazonaws.ecs.cluster": "arn:aws:ecs:us-west-2:123456789012:cluster/west",
        "com.amazonaws.ecs.container-name": "web",
        "com.amazonaws.ecs.task-arn": "arn:aws:ecs:us-west-2:123456789012:task/west/5f3a",
        "com.amazonaws.ecs.task-definition-family": "shop",
        "com.amazonaws.ecs.task-definition-version": "7"}}}"#;
    let found = identity("/ecs/5f3a/ID", &[("var/lib/docker/containers/ID/config.v2.json", config)]);
    let labels = found.labels().into_iter().filter_map(|(key, value)| Some(format!("{key}={}", value?)));
    assert_eq!(
        labels.skip(1).collect::<Vec<_>>().join(" "),
        "container_name=ecs-shop-7-web-c0ffee ecs_cluster=west ecs_container=web ecs_task_family=shop \
         ecs_task_id=5f3a ecs_task_revision=7"
    );
    assert_eq!(found.service_name(), Some("web"));
    assert!(found.is_called("web") && found.is_called("ecs-shop-7-web-c0ffee") && !found.is_called("shop"));
}

#[test]
fn a_bare_runtime_is_matched_by_its_cgroup() {
    let crun = [("run/crun/box/status", r#"{"cgroup-path": "/jobs/one"}"#)];
    assert_eq!(names("/jobs/one/child", &crun), "box - -");
    assert_eq!(names("/jobs/ones", &crun), "- - -");
    assert_eq!(names("/jobs", &[("run/crun/box/status", r#"{"cgroup-path": ""}"#)]), "- - -");
    let runc = [("run/runc/box/state.json", r#"{"cgroup_paths": {"": "/sys/fs/cgroup/jobs/one"}}"#)];
    assert_eq!(names("/jobs/one", &runc), "box - -");
    let on_v1 =
        [("run/runc/box/state.json", r#"{"cgroup_paths": {"pids": "/sys/fs/cgroup/pids/jobs/one"}}"#)];
    assert_eq!(names("/jobs/one", &on_v1), "box - -");
}

#[test]
fn a_container_in_a_container_knows_the_outer_ones_name() {
    let root = tempfile::tempdir().unwrap();
    let folder = root.path().join(format!("var/lib/docker/containers/{ID}"));
    fs::create_dir_all(&folder).unwrap();
    fs::write(folder.join("config.v2.json"), r#"{"Name": "/outer"}"#).unwrap();
    let inner = Identity::as_seen_from(&format!("/docker/{ID}/docker/{:f<64}/init", ""), &[root.path()]);
    assert_eq!((inner.container_name, inner.outer_names), (None, vec!["outer".to_owned()]));
}

#[test]
fn damaged_files_give_no_name() {
    for content in ["", "{", "[1]", r#"{"Name": 7, "Config": [], "annotations": 1}"#] {
        let files = ["var/lib/docker/containers/ID/config.v2.json", "run/crun/ID/config.json"];
        files.into_iter().for_each(|file| assert_eq!(names("/docker/ID", &[(file, content)]), "- - -"));
    }
}
