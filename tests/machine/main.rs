//! Tests that profile or change the whole machine, and so run only in a guest.

mod cgroup_v1;

use std::fs;
use std::time::Instant;

use profiler_tests::{CHAIN, Cgroup, HERTZ, Setting, Workspace};

fn in_guest(workspace: Workspace) -> Workspace {
    assert!(profiler_tests::is_in_guest(), "run these tests with `cargo xtask guest`");
    workspace
}

#[test]
fn the_whole_machine_with_the_default_files() {
    let workspace = in_guest(Workspace::with_chain());
    let _busy = [1, 2].map(|cpu| workspace.start_workload(&format!("echo; exec taskset {cpu} ./app 600")));
    let script = "$PROFILER --freq 99 -d 5 --stats stats.json; ls profile.svg profile.pb.gz; cp profile.folded out.folded";
    let outcome = workspace.succeed(script).expect_no_loss();
    outcome.stacks.expect_whole(CHAIN);
    // Where the emulator itself is not scheduled, ticks are late and stand for more time.
    let covered_ns = outcome.stat("cpu_ns") + outcome.stat("stalled_ns");
    assert!(
        (0.98..1.02).contains(&(covered_ns as f64 / (2 * outcome.stat("duration_ns")) as f64)),
        "{}",
        outcome.stats
    );
    assert_eq!((outcome.stat("out_of_scope"), outcome.stat("cpus")), (0, 2));
    assert!(!fs::read_to_string("/proc/mounts").unwrap().contains("tracefs"));
}

#[test]
fn an_idle_cpus_interrupts_are_recorded_and_agree_with_the_kernels_count() {
    let workspace = in_guest(Workspace::built("$CC $SRC/packets.c -o app"));
    // The second CPU then receives what the first sends, and has nothing else to do.
    let _steering = Setting::change("/sys/class/net/lo/queues/rx-0/rps_cpus", "2");
    // The kernel samples soft interrupts with its own tick, which it stops on an idle CPU. So its column for them falls
    // short there, and their time is what its other columns leave of the clock.
    let began = Instant::now();
    let softirq_seconds = || {
        let stat = fs::read_to_string("/proc/stat").unwrap();
        let columns = stat.lines().find_map(|line| line.strip_prefix("cpu1 ")).unwrap().split(' ');
        let others: f64 = columns.take(6).map(|hundredths| hundredths.parse::<f64>().unwrap()).sum();
        began.elapsed().as_secs_f64() - others / 100.0
    };
    // No tick can land in a hard interrupt, and under emulation our own take long. So the rate is low.
    const RATE: u32 = 149;
    let profiler = workspace
        .start_profiler(&format!("exec taskset 1 $PROFILER -F {RATE} -o out.folded --stats stats.json"));
    let before = softirq_seconds();
    workspace.succeed("taskset 1 ./app 8");
    let kernels = softirq_seconds() - before;
    let outcome = profiler.interrupt(&workspace).expect_no_loss();
    outcome.stacks.expect_some("[interrupts] .. net_rx_action_[k]");
    let ours = outcome.stacks.count("*_softirq*_[k]") as f64 / f64::from(RATE);
    println!("{ours} s in soft interrupts, for the kernel's {kernels} s");
    assert!((ours / kernels - 1.0).abs() < 0.2, "{ours} s for the kernel's {kernels} s");
}

#[test]
fn kernel_threads_and_a_module_loaded_meanwhile_have_names() {
    let workspace = in_guest(Workspace::empty());
    let profiler = workspace.start_profiler("exec $RECORD");
    // A loop device's worker thread copies the data.
    workspace.succeed(
        "modprobe loop; truncate -s 64M disk; device=$(losetup --show -f disk)
        for i in $(seq 8); do dd if=/dev/zero of=$device bs=1M count=64 oflag=direct; done; losetup -d $device",
    );
    let outcome = profiler.interrupt(&workspace).expect_no_loss();
    outcome.stacks.expect_some("kworker* .. kthread_[k] worker_thread_[k] .. loop_process_work_[k]");
    outcome.stacks.matching("kworker*").expect_none("[truncated]");
    assert!(outcome.stat("kernel_thread") > 0);
}

#[test]
fn bpf_programs_have_names_whether_loaded_before_or_meanwhile() {
    let workspace = in_guest(Workspace::built("$CC $SRC/filter.c -o app"));
    for outcome in [workspace.attach("exec ./app 0.5 gate"), workspace.record("./app 0.5")] {
        outcome.stacks.expect_some("app _start .. bpf_prog_*_count_down_[k]");
    }
}

#[test]
fn cpus_may_come_and_go() {
    const ONLINE: &str = "/sys/devices/system/cpu/cpu1/online";
    let workspace = in_guest(Workspace::with_chain());
    let _restore = Setting::change(ONLINE, "0");
    let profiler = workspace.start_profiler("exec $RECORD");
    workspace.succeed(&format!(
        "on_cpu_1() {{ cp app $1; taskset 2 ./$1 2; }}
        echo 1 > {ONLINE}; on_cpu_1 arrived
        echo 0 > {ONLINE}; sleep 1; echo 1 > {ONLINE}; on_cpu_1 returned
        echo 0 > {ONLINE}; echo 1 > {ONLINE}; on_cpu_1 blinked; echo 0 > {ONLINE}"
    ));
    let stacks = profiler.interrupt(&workspace).expect_no_loss().stacks;
    for name in ["arrived", "returned", "blinked"] {
        assert!(stacks.count(&format!("{name} {CHAIN}")) > u64::from(HERTZ) / 2, "{name}:\n{stacks}");
    }
}

#[test]
fn hidden_kernel_addresses_cost_only_kernel_names() {
    let workspace = in_guest(Workspace::empty());
    let _restore = Setting::change("/proc/sys/kernel/kptr_restrict", "2");
    let outcome = workspace.record("dd if=/dev/zero of=/dev/null bs=1M count=3000");
    outcome.expect_said("sysctl kernel.kptr_restrict=1");
    outcome.stacks.expect_some("dd .. read [kernel]_[k]");
    assert_eq!(outcome.stacks.count("*_[k]"), outcome.stacks.count("[kernel]_[k]"));
    assert!(workspace.succeed("$PROFILER doctor").stdout.contains("kernel.kptr_restrict is 2"));
}

#[test]
fn a_rate_above_the_cap_is_refused() {
    let workspace = in_guest(Workspace::empty());
    let _restore = Setting::change("/proc/sys/kernel/perf_event_max_sample_rate", "250");
    workspace.run("$PROFILER -F 499 -d 1").expect_status(1).expect_said("above the kernel's cap of 250 Hz");
    workspace.succeed("$PROFILER -F 250 -d 0.1");
}

/// The kernel lowers the cap by itself when another tool's interrupts are slow. At 1, it throttles every tick.
#[test]
fn throttling_under_a_cap_that_falls_meanwhile_stops_neither_the_kernel_nor_the_ticks() {
    for hertz in [99, 4999] {
        let workspace = in_guest(Workspace::with_chain());
        let profiler =
            workspace.start_profiler(&format!("exec $PROFILER -F {hertz} -o out.folded --stats stats.json"));
        let cap = Setting::change("/proc/sys/kernel/perf_event_max_sample_rate", "1");
        // Long enough for the period to be changed while the event is throttled.
        workspace.succeed("cp app throttled; ./throttled 2.5");
        drop(cap);
        workspace.succeed("cp app freed; ./freed 0.5");
        let stacks = profiler.interrupt(&workspace).expect_accounted().stacks;
        stacks.expect_some(&format!("throttled {CHAIN}"));
        stacks.expect_some("freed");
        // A kernel has at most 1,000 scheduler ticks a second, and each lets one sample through.
        assert!(stacks.count("throttled") < 3000, "nothing was throttled:\n{stacks}");
    }
}

#[test]
fn a_reused_pid_does_not_inherit_the_scope() {
    let workspace = in_guest(Workspace::with_chain());
    let mut parent =
        workspace.start_workload("echo; read -r; ./app 0.2 & echo $! > pid; wait; echo > done; read -r");
    workspace.succeed("mkfifo done; cp app stranger");
    let profiler = workspace.start_profiler(&format!("exec $RECORD -p {}", parent.pid()));
    parent.release();
    workspace.succeed(
        "read -r < done; read -r pid < pid; echo $((pid - 1)) > /proc/sys/kernel/ns_last_pid
        ./stranger 0.3 & test $! = $pid; wait",
    );
    let stacks = profiler.interrupt(&workspace).expect_no_loss().stacks;
    stacks.expect_whole(&format!("app {CHAIN}"));
}

#[test]
fn a_fork_storm_with_reused_pids_under_two_profilers_at_once() {
    let build = "$CC -static $SRC/chain.c -o app; $CC -static $SRC/deep.c -o other";
    let workspace = in_guest(Workspace::built(build));
    let second = in_guest(Workspace::empty());
    let profilers =
        [&workspace, &second].map(|workspace| (workspace.start_profiler("exec $RECORD"), workspace));
    workspace.succeed(
        "storm() { for i in $(seq 100); do echo 20000 > /proc/sys/kernel/ns_last_pid; \"$@\"; done; }
        storm ./app 0.004 & storm ./other 2 0.004; wait",
    );
    for (profiler, workspace) in profilers {
        let stacks = profiler.interrupt(workspace).expect_accounted().stacks;
        stacks.expect_some(&format!("app {CHAIN}"));
        stacks.expect_some("other _start .. descend leaf");
        ["app .. descend", "other .. middle"].into_iter().for_each(|wrong| stacks.expect_none(wrong));
    }
}

#[test]
fn the_memory_limit_follows_the_cgroups() {
    let (workspace, cgroup) = (in_guest(Workspace::with_chain()), Cgroup::create());
    let limit = format!(
        "echo +memory > /sys/fs/cgroup/cgroup.subtree_control; echo 200M > {}/memory.max",
        cgroup.folder.display()
    );
    let outcome = workspace.succeed(&format!("{limit}; {}; $RECORD -v -d 0.1 -p 1", cgroup.enter("below")));
    outcome.expect_said("the memory limit is 200 MiB");
}

#[test]
fn nothing_is_left_in_the_kernel_after_a_kill() {
    let workspace = in_guest(Workspace::empty());
    let profiler = workspace.start_profiler("exec $RECORD -p $PPID");
    workspace.succeed("grep -q 'bpf_prog_.*_on_tick' /proc/kallsyms");
    drop(profiler);
    workspace.succeed(
        "timeout 60 sh -c 'while grep -Eq \"bpf_prog_[0-9a-f]{16}\" /proc/kallsyms; do sleep 0.1; done'",
    );
}

/// Lockdown cannot be lifted, so the name sorts last.
#[test]
fn zz_lockdown_is_diagnosed() {
    let workspace = in_guest(Workspace::empty());
    let security = "/sys/kernel/security";
    workspace.succeed(&format!("mountpoint -q {security} || mount -t securityfs none {security}; echo confidentiality > {security}/lockdown"));
    for before in ["", "umount /sys/kernel/security;"] {
        workspace.run(&format!("{before} $PROFILER -d 1")).expect_status(1).expect_said("lockdown=integrity");
    }
}
