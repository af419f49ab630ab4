//! The package and its unit, under systemd.

use std::path::Path;

use profiler_tests::{CHAIN, Stacks};

use crate::machine::{
    FIRST_REMAPPED_USER, FREQUENCY, Machine, USER, WORKLOAD_CPUS, expect_bpf_in, remapped_users, set_sysctl,
    shipped, wait_slowly_until,
};

/// What the ECS agent tells Docker about a task's container.
const AS_ON_ECS: &str = "--name ecs-shop-7-web-c0ffee --label com.amazonaws.ecs.cluster=west \
    --label com.amazonaws.ecs.container-name=web --label com.amazonaws.ecs.task-definition-family=shop \
    --label com.amazonaws.ecs.task-definition-version=7 --cgroup-parent ecstasks-5f3a.slice \
    --label com.amazonaws.ecs.task-arn=arn:aws:ecs:us-west-2:123456789012:task/west/5f3a";

#[test]
fn the_service_names_a_container_in_a_user_namespace_and_follows_its_package() {
    let machine = Machine::start(remapped_users());
    let workspace = &machine.workspace;
    let property = |name| workspace.succeed(&format!("systemctl show --value -p {name} profiler")).stdout;
    // Ubuntu's default. Debian's kernel treats it like its own 3.
    set_sysctl("perf_event_paranoid", 4);
    // The guest's own packages were only unpacked, so dpkg does not know them.
    let install = format!("dpkg --force-depends --install '{}'", shipped("deb"));
    workspace.succeed(&install);
    assert_eq!(["ActiveState", "UnitFileState"].map(property), ["inactive\n", "disabled\n"]);

    workspace.succeed(&format!(
        "echo PROFILER_FREQ={FREQUENCY} > /etc/profiler/environment; systemctl enable --now profiler
        docker run --detach --network none --cpus {WORKLOAD_CPUS} --user {USER} {AS_ON_ECS} workload /app 3600"
    ));
    let stacks = || {
        let labels = "container_name=ecs-shop-7-web-c0ffee,service_name=web,ecs_cluster=west,ecs_task_family=shop,ecs_task_id=5f3a";
        Stacks::parse(
            &workspace
                .run(&format!("/usr/bin/profiler merge /var/lib/profiler/store -o - --where={{{labels}}}"))
                .stdout,
        )
    };
    wait_slowly_until("the store has the workload's stacks", || stacks().has_some("leaf"));
    let owners = workspace.succeed("ps -o uid= -C app | xargs; docker kill ecs-shop-7-web-c0ffee >&2").stdout;
    assert_eq!(owners, format!("{}\n", FIRST_REMAPPED_USER + USER));
    stacks().expect_whole(CHAIN);
    assert_eq!(property("NRestarts"), "0\n");
    expect_bpf_in(&workspace.succeed("journalctl --unit profiler").stdout);

    let before = property("MainPID");
    workspace.succeed(&install);
    assert_eq!(property("ActiveState"), "active\n");
    assert_ne!(property("MainPID"), before, "an upgrade restarts the service");

    workspace.succeed("dpkg --purge profiler");
    assert_eq!(["ActiveState", "LoadState"].map(property), ["inactive\n", "not-found\n"]);
    assert!(!Path::new("/var/lib/private/profiler").exists());
}
