//! Cgroups that come and go.

use profiler_tests::{CHAIN, Cgroup, Workspace};

#[test]
fn the_stacks_of_short_lived_cgroups_all_reach_the_output_and_the_store() {
    let (workspace, cgroup) = (Workspace::built("$CC $SRC/jobs.c -o jobs"), Cgroup::create());
    let flags = format!("-F 3999 --store store --interval 500ms --cgroup {}", cgroup.path);
    let profiler =
        workspace.start_profiler(&format!("exec $PROFILER {flags} -o out.folded --stats stats.json"));
    // That is several times as many sets of labels as the output keeps in memory.
    workspace.succeed(&format!("./jobs '{}' 12000", cgroup.folder.display()));
    let outcome = profiler.interrupt(&workspace).expect_accounted();
    assert_eq!(outcome.stats["truncated_by_reason"]["profile_full"], 0);
    assert_eq!(workspace.stacks_where("store", "").total(), outcome.stacks.total());
}

#[test]
fn a_container_that_is_named_late_loses_no_tick_and_a_bystander_gains_none() {
    let (workspace, cgroup) = (Workspace::with_chain(), Cgroup::create());
    let [first, late, bystander] = ["a", "b", "c"].map(|digit| digit.repeat(64));
    let web = format!("web{}", std::process::id());
    let name = |id: &str, name: &str| {
        format!(
            "mkdir -p docker/containers/{id}; echo '{{\"Name\": \"/{name}\"}}' > docker/containers/{id}/config.v2.json"
        )
    };
    workspace.succeed(&format!("{}; mkdir '{}/{first}'", name(&first, &web), cgroup.folder.display()));
    let docker = "mount -t tmpfs none /var/lib; ln -s $PWD/docker /var/lib/docker";
    let profiler = workspace
        .start_profiler(&format!("exec unshare --mount sh -ec \"{docker}; exec $RECORD --container {web}\""));
    // Each has all of its ticks before it has a name.
    for (id, program, called) in [(&late, "app", &*web), (&bystander, "bystander", "other")] {
        let run = format!("({}; cp app ./run-{program}; exec ./run-{program} 0.3)", cgroup.enter(id));
        workspace.succeed(&format!("{run}; {}", name(id, called)));
    }
    let outcome = profiler.interrupt(&workspace).expect_no_loss();
    outcome.stacks.expect_whole(&format!("run-app {CHAIN}"));
    assert!(outcome.stat("cpu_ns") > 240_000_000, "{}", outcome.stats);
    outcome.stacks.expect_none("run-bystander");
}
