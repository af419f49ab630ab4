//! The image, under Docker with the manual's command.

use profiler_tests::servers::Collector;
use serde_json::{Value, json};

use crate::machine::{
    FREQUENCY, Machine, USER, WORKLOAD_CPUS, expect_bpf_in, remapped_users, set_sysctl, shipped,
};

const MANUAL: &str = include_str!("../../docs/deploy.md");

#[test]
fn the_manuals_command_names_another_container() {
    expect_the_command_to_work(json!({}), "");
}

#[test]
fn the_manuals_command_works_where_docker_remaps_users() {
    let capability = "--cap-add DAC_OVERRIDE";
    assert!(MANUAL.contains(capability));
    expect_the_command_to_work(remapped_users(), capability);
}

fn expect_the_command_to_work(mut docker_settings: Value, more_flags: &str) {
    docker_settings["bip"] = json!("172.17.0.1/16");
    let machine = Machine::start(docker_settings);
    let workspace = &machine.workspace;
    let collector = Collector::configure_on(workspace, "[::]", false);
    let _running = collector.start(workspace);
    workspace.succeed(&format!("docker load --input '{}'", shipped("image.tar")));
    let command = MANUAL[MANUAL.find("docker run --detach").unwrap()..].split_once("\n```").unwrap().0;
    let command = command.replace("collector:4318", &format!("172.17.0.1:{}", collector.http));
    let command = command.replace("--detach", &format!("--detach {more_flags}"));

    // At Ubuntu's default, the command lacks a capability and says so.
    set_sysctl("perf_event_paranoid", 4);
    let refused = workspace.run(&command.replace("--detach", "--rm"));
    refused.expect_status(1).expect_said("CAP_SYS_ADMIN");

    set_sysctl("perf_event_paranoid", 2);
    workspace.succeed(&format!("{command} --freq {FREQUENCY}"));
    let id = workspace
        .succeed(&format!("docker run --detach --network none --name web --cpus {WORKLOAD_CPUS} --user {USER} workload /app 3600"));
    machine.expect_workload_in_collector(&[
        ("container.id", id.stdout.trim()),
        ("container.name", "web"),
        ("service.name", "web"),
        ("host.name", "localhost"),
    ]);
    machine.expect_profiler_to_have_var_tmp();
    let ended =
        workspace.succeed("docker kill web >&2; docker stop --time 600 profiler >&2; docker wait profiler");
    assert_eq!(ended.stdout, "0\n");
    expect_bpf_in(&workspace.succeed("docker logs profiler").stderr);
}
