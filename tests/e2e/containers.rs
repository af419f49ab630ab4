use profiler_tests::{CHAIN, Cgroup, Container, Workspace, python};
use serde_json::json;

const TWO_APPS: &str =
    "$CC $SRC/chain.c -o app; $CC -Dleaf=other_leaf -Dmiddle=other_middle $SRC/chain.c -o other";

#[test]
fn a_cgroup_and_a_unit_cover_children_later_processes_and_a_restart() {
    let (workspace, cgroup) = (Workspace::with_chain(), Cgroup::create());
    let unit = format!("web{}.service", std::process::id());
    workspace.succeed(&format!("cd '{}'; mkdir jobs {unit}", cgroup.folder.display()));
    let _bystander = workspace
        .start_workload(&format!("{}; cp app bystander; echo; exec ./bystander 600", cgroup.enter("jobs2")));
    let scope =
        format!("--cgroup '{}/jobs' --unit {}", cgroup.folder.display(), unit.replace(".service", ""));
    let profiler = workspace.start_profiler(&format!("exec $RECORD -o out.pb.gz {scope}"));
    workspace.succeed(&format!("{}; cp app job; ./job 0.2", cgroup.enter("jobs/made/later")));
    workspace.succeed(&format!(
        "rmdir '{}/{unit}'; {}; ./app 0.2",
        cgroup.folder.display(),
        cgroup.enter(&unit)
    ));
    let outcome = profiler.interrupt(&workspace).expect_no_loss();
    outcome.stacks.expect_some(&format!("job {CHAIN}"));
    outcome.stacks.expect_some(&format!("app {CHAIN}"));
    outcome.stacks.expect_none("bystander");
    assert!(outcome.stat("out_of_scope") > 0);
    let in_job = format!("cgroup={}/jobs/made/later service_name=job", cgroup.path);
    workspace.stacks_where("out.pb.gz", &in_job).expect_some(&format!("job {CHAIN}"));
    let in_unit = format!("systemd_unit={unit} service_name={}", unit.replace(".service", ""));
    workspace.stacks_where("out.pb.gz", &in_unit).expect_some(&format!("app {CHAIN}"));
}

#[test]
fn containers_that_have_ended_keep_their_labels_and_their_own_names_for_one_path() {
    let (workspace, cgroup) = (Workspace::built(TWO_APPS), Cgroup::create());
    let in_pod = Container::new(&cgroup, 'a', "app", &["0.6"]).in_pod("prod", "shop-1", "web");
    let nameless = Container::new(&cgroup, 'b', "other", &["0.6"]);
    let profiler = workspace.start_profiler(&format!("exec $RECORD -o out.pb.gz --cgroup {}", cgroup.path));
    workspace.succeed(&format!("{} & {}; wait $!", in_pod.script(&workspace), nameless.script(&workspace)));
    profiler.interrupt(&workspace).expect_no_loss();

    let labels = "container_name=web k8s_pod=shop-1 k8s_namespace=prod service_name=web exe=app";
    let stacks = workspace.stacks_where("out.pb.gz", &format!("container_id={} {labels}", in_pod.id));
    stacks.expect_whole(CHAIN);
    stacks.expect_none("other_*");
    let labels = format!("container_id={} service_name={} exe=app", nameless.id, &nameless.id[..12]);
    let stacks = workspace.stacks_where("out.pb.gz", &labels);
    stacks.expect_whole("_start .. main outer other_middle other_leaf");
    stacks.expect_none("leaf");
}

#[test]
fn a_container_is_chosen_by_its_name_or_the_start_of_its_id() {
    let (workspace, cgroup) = (Workspace::built(TWO_APPS), Cgroup::create());
    let mut named = Container::new(&cgroup, 'a', "app", &["600", "gate"]);
    named.id = format!("box{}", std::process::id());
    named.config["linux"]["cgroupsPath"] = json!(format!("{}/anywhere", cgroup.path));
    let by_id = Container::new(&cgroup, 'b', "other", &["600", "gate"]);
    let bystander = Container::new(&cgroup, 'c', "app", &["600", "gate"]);
    let mut running = [&named, &by_id, &bystander].map(|it| workspace.start_workload(&it.script(&workspace)));
    let scope = format!("--container {} --container {}", named.id, &by_id.id[..12]);
    let profiler = workspace.start_profiler(&format!("exec $RECORD -d 1 -o out.pb.gz {scope}"));
    running.iter_mut().for_each(|container| container.release());
    let all = profiler.wait(&workspace).expect_status(0).expect_no_loss().stacks;
    [&named, &by_id, &bystander].into_iter().for_each(Container::remove);
    let chosen = [format!("container_name={}", named.id), format!("container_id={}", by_id.id)];
    let chosen = chosen.map(|label| workspace.stacks_where("out.pb.gz", &label));
    chosen[0].expect_whole(CHAIN);
    chosen[1].expect_whole("main outer other_middle other_leaf");
    assert_eq!(chosen[0].total() + chosen[1].total(), all.total());
}

/// The profiler as a container's program, with `/out` as the workspace and the least capabilities.
fn profiler_in_container(workspace: &Workspace, cgroup: &Cgroup, flags: &str) -> Container {
    workspace.succeed("cp $PROFILER profiler");
    let flags = format!("-F 499 -o /out/out.folded -o /out/out.pb.gz --stats /out/stats.json {flags}");
    let mut container = Container::new(cgroup, 'd', "profiler", &flags.split(' ').collect::<Vec<_>>());
    let held =
        ["CAP_BPF", "CAP_PERFMON", "CAP_SYS_PTRACE", "CAP_DAC_READ_SEARCH", "CAP_SYSLOG", "CAP_SYS_ADMIN"];
    container.config["process"]["capabilities"] =
        json!({"bounding": held, "effective": held, "permitted": held});
    container.config["mounts"].as_array_mut().unwrap().extend([
        json!({"destination": "/sys", "source": "/sys", "options": ["rbind", "ro"]}),
        json!({"destination": "/out", "source": workspace.path(""), "options": ["bind"]}),
    ]);
    container
}

#[test]
fn from_a_container_with_the_hosts_pids_it_names_other_containers() {
    let (workspace, cgroup) = (Workspace::with_chain(), Cgroup::create());
    let target = Container::new(&cgroup, 'a', "app", &["600", "gate"]).in_pod("prod", "shop-1", "web");
    let mut running = workspace.start_workload(&target.script(&workspace));
    running.release();
    let mut profiler =
        profiler_in_container(&workspace, &cgroup, &format!("-d 0.5 --container {}", target.id));
    profiler.config["linux"]["namespaces"].as_array_mut().unwrap().retain(|it| it["type"] != "pid");
    // The runtime's files are found through the first process, but some machines let nobody look there.
    if !workspace.run("test /proc/1/root/run/crun -ef /run/crun").status.success() {
        let state = json!({"destination": "/run/crun", "source": "/run/crun", "options": ["bind", "ro"]});
        profiler.config["mounts"].as_array_mut().unwrap().push(state);
    }
    workspace.succeed(&profiler.script(&workspace)).expect_no_loss();
    let labels = format!("k8s_pod=shop-1 cgroup={}/docker/{}", cgroup.path, target.id);
    workspace.stacks_where("out.pb.gz", &labels).expect_whole(CHAIN);
}

#[test]
fn from_a_container_with_its_own_pids_it_sees_that_container_alone() {
    let (workspace, cgroup) = (Workspace::with_chain(), Cgroup::create());
    let _bystander = workspace.start_workload("cp app bystander; echo; exec ./bystander 600");
    let profiler = profiler_in_container(&workspace, &cgroup, "--comm app --comm bystander -- /out/app 0.3");
    let outcome = workspace.succeed(&profiler.script(&workspace)).expect_no_loss();
    outcome.stacks.expect_none("bystander");
    workspace.stacks_where("out.pb.gz", &format!("container_id={}", profiler.id)).expect_whole(CHAIN);
}

#[test]
fn a_python_in_a_container_has_its_frames() {
    let (workspace, cgroup) = (python::workspace(), Cgroup::create());
    workspace.succeed("cp /usr/bin/python3.11 $SRC/snake.py .");
    let mut container = Container::new(&cgroup, 'a', "python3.11", &["snake.py", "0.2", "gate", "methods"]);
    container.config["process"]["cwd"] = json!("/out");
    container.config["process"]["env"] = json!(["PYTHONHOME=/usr"]);
    container.config["mounts"].as_array_mut().unwrap().extend([
        json!({"destination": "/usr/lib/python3.11", "source": "/usr/lib/python3.11", "options": ["bind", "ro"]}),
        json!({"destination": "/out", "source": workspace.path(""), "options": ["bind"]}),
    ]);
    let mut profiler = workspace.start_profiler(&format!("exec $RECORD -v --cgroup {}", cgroup.path));
    let mut running = workspace.start_workload(&format!("echo; {}", container.script(&workspace)));
    profiler.wait_for_line("debug: samples now reach on_python");
    running.release();
    running.wait(&workspace).expect_status(0);
    let stacks = profiler.interrupt(&workspace).expect_no_loss().stacks;
    stacks.expect_some("app _start .. <module> methods Shop.pay");
}

#[test]
fn a_scope_that_is_not_there_is_refused() {
    let workspace = Workspace::empty();
    for (flag, words) in
        [("cgroup", "no cgroup"), ("unit", "no running unit"), ("container", "no running container")]
    {
        workspace.run(&format!("$RECORD --{flag} none-such")).expect_status(1).expect_said(words);
    }
}
