//! A machine that has only cgroup v1.

use profiler_tests::{CHAIN, Workspace};

use crate::in_guest;

#[test]
fn containers_get_their_labels_and_can_be_chosen() {
    let workspace = in_guest(Workspace::with_chain());
    let (web, other) = ("a".repeat(64), "b".repeat(64));
    // In a mount namespace of its own, which has a v1 controller in place of v2, and Docker's file for `web`.
    let machine = format!(
        "umount /sys/fs/cgroup; mount -t tmpfs tmpfs /sys/fs/cgroup; mount -t tmpfs tmpfs /var/lib
        pids=/sys/fs/cgroup/pids; mount --mkdir -t cgroup -o pids cgroup $pids
        mkdir -p $pids/docker/{{{web},{other}}} /var/lib/docker/containers/{web}
        echo '{{\"Name\": \"/web\"}}' > /var/lib/docker/containers/{web}/config.v2.json
        mkfifo said; $PROFILER --stats stats.json -o out.folded -o out.pb.gz --container web 2> said &
        exec 3< said; grep -q Profiling <&3
        for id in {other} {web}; do (echo $BASHPID > $pids/docker/$id/cgroup.procs; exec ./app 2); done
        kill $!; cat <&3 >&2; wait $!; rmdir $pids/docker/*/ $pids/docker"
    );
    std::fs::write(workspace.path("machine"), machine).unwrap();
    for sampler in ["bpf", "perf"] {
        let script = format!("rm -f said; PROFILER_SAMPLER={sampler} unshare --mount bash -eu machine");
        let outcome = workspace.succeed(&script).expect_accounted();
        let labels = format!("cgroup=/docker/{web} container_id={web} container_name=web");
        let stacks = workspace.stacks_where("out.pb.gz", &labels);
        stacks.expect_whole(CHAIN);
        assert_eq!(stacks.total(), outcome.stat("recorded"), "{sampler}");
    }
}
