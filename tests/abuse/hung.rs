//! A file system that stops answering costs only the names of the process that needs it.

use std::time::{Duration, Instant};

use profiler_tests::{Background, CHAIN, Outcome, Workspace, wait_until};

/// `served` is what the mount shows. The filler is a part of `victim` that only the profiler reads.
const BUILD: &str = "mkdir served mount upper work merged
    for program in stall_fs jit; do $CC $SRC/$program.c -o $program; done
    $CC $SRC/wedge.c -o wedge -pthread; $CC $SRC/chain.c -o bystander; seq 200000 > served/filler
    $CC -g $SRC/chain.c -o whole; objcopy --add-section .filler=served/filler whole served/victim
    objcopy --only-keep-debug whole served/stripped.debug
    objcopy --strip-all --add-gnu-debuglink=served/stripped.debug whole stripped";

const WINDOWS: &str = "--store store --interval 1s";
/// Well below the time after which the server ends, and frees whatever waits for it.
const DEADLINE: Duration = Duration::from_secs(20);

/// FUSE's opcodes for the requests that hang.
const ALL: u32 = 0;
const OPEN: u32 = 14;
const READ: u32 = 15;
const FLUSH: u32 = 25;

/// A FUSE mount in a mount namespace of its own.
struct Mount {
    server: Background,
    workspace: Workspace,
}

impl Mount {
    fn new(opcode: u32) -> Self {
        let workspace = Workspace::built(BUILD);
        let server =
            workspace.start_workload(&format!("exec unshare --mount ./stall_fs served mount {opcode}"));
        Self { server, workspace }
    }

    /// Runs a script in the mount's namespace, up to its gate.
    fn start(&self, script: &str) -> Victim {
        let server = self.server.pid();
        let script = format!("exec nsenter --mount -t {server} --wd=/proc/{server}/cwd bash -ec '{script}'");
        Victim { process: self.workspace.start_workload(&script), server }
    }

    fn toggle(&mut self) {
        self.server.release();
    }

    /// Also returns a process on a local disk, which has yet to run.
    fn profile(&self, victim: &Victim, flags: &str) -> (Background, Background) {
        let bystander = self.workspace.start_workload("exec ./bystander 0.3 gate");
        let scope = format!("--pid {} --pid {}", victim.process.pid(), bystander.pid());
        (self.workspace.start_profiler(&format!("exec $RECORD {scope} {flags}")), bystander)
    }

    fn wait_until_a_request_hangs(&self) {
        wait_until("a request hangs", || self.workspace.path("held").exists());
    }

    fn wait_for_window(&self, pattern: &str) {
        let began = Instant::now();
        self.workspace.wait_for_window(pattern);
        assert!(began.elapsed() < DEADLINE, "the window with `{pattern}` waited for the mount");
    }

    fn run(&self, mut bystander: Background) {
        bystander.release();
        bystander.wait(&self.workspace).expect_status(0);
    }

    /// The profiler must exit, and close its stderr, while the mount still hangs.
    fn finish(&self, profiler: Background) -> Outcome {
        let asked = Instant::now();
        profiler.signal(libc::SIGTERM);
        let outcome = profiler.wait(&self.workspace);
        assert!(asked.elapsed() < DEADLINE / 2, "it took {:?} to end:\n{}", asked.elapsed(), outcome.stderr);
        let outcome = outcome.expect_status(0).expect_no_loss();
        outcome.stacks.matching("bystander").expect_whole(CHAIN);
        outcome.stacks.matching("bystander").expect_share(CHAIN, 0.9);
        outcome
    }
}

/// A process that may be unkillable until the server is gone.
struct Victim {
    process: Background,
    server: u32,
}

impl Drop for Victim {
    fn drop(&mut self) {
        // SAFETY: has no preconditions. The mount outlives its victim, so the server has not been reaped.
        unsafe { libc::kill(self.server as i32, libc::SIGKILL) };
    }
}

const ON_FUSE: &str = "exec mount/victim 60 gate";
const ON_OVERLAY: &str = "mount -t overlay -o lowerdir=mount,upperdir=upper,workdir=work overlay merged
    exec merged/victim 60 gate";

#[test]
fn a_binary_that_hangs_at_any_step_of_reading_it() {
    for (script, opcode) in [(ON_FUSE, ALL), (ON_FUSE, READ), (ON_FUSE, FLUSH), (ON_OVERLAY, OPEN)] {
        let mut mount = Mount::new(opcode);
        let mut victim = mount.start(script);
        let (profiler, bystander) = mount.profile(&victim, "");
        mount.toggle();
        victim.process.release();
        mount.wait_until_a_request_hangs();
        mount.run(bystander);
        let outcome = mount.finish(profiler);
        outcome.expect_said("a file system does not answer");
        outcome.stacks.expect_some("victim [truncated] victim+0x*");
        assert!(outcome.stats["truncated_by_reason"]["no_file"].as_u64() > Some(15), "{}", outcome.stats);
    }
}

#[test]
fn a_binary_that_hangs_once_it_is_in_use_keeps_its_names_and_windows_go_on() {
    for script in [ON_FUSE, ON_OVERLAY] {
        let mut mount = Mount::new(ALL);
        let mut victim = mount.start(script);
        let (profiler, bystander) = mount.profile(&victim, WINDOWS);
        victim.process.release();
        mount.wait_for_window(&format!("victim {CHAIN}"));
        mount.toggle();
        mount.run(bystander);
        mount.wait_for_window(&format!("bystander {CHAIN}"));
        mount.finish(profiler).stacks.matching("victim").expect_share(&format!("{CHAIN} inlined"), 0.9);
    }
}

#[test]
fn names_come_back_with_the_mount() {
    let mut mount = Mount::new(ALL);
    let mut victim = mount.start(ON_FUSE);
    let (profiler, bystander) = mount.profile(&victim, WINDOWS);
    mount.toggle();
    victim.process.release();
    mount.wait_for_window("victim [truncated]");
    mount.toggle();
    mount.run(bystander);
    mount.wait_for_window(&format!("victim {CHAIN}"));
    mount.toggle();
    mount.finish(profiler);
}

#[test]
fn a_debug_file_that_hangs_is_used_once_it_answers() {
    let mut mount = Mount::new(ALL);
    let mut victim = mount.start("mkdir .debug; mount --bind mount .debug; exec ./stripped 60 gate");
    let (profiler, bystander) = mount.profile(&victim, WINDOWS);
    mount.toggle();
    victim.process.release();
    mount.wait_until_a_request_hangs();
    mount.run(bystander);
    mount.wait_for_window(&format!("bystander {CHAIN}"));
    mount.toggle();
    mount.wait_for_window(&format!("stripped {CHAIN} inlined"));
    mount.toggle();
    mount.finish(profiler);
}

#[test]
fn a_perf_map_that_hangs() {
    let mut mount = Mount::new(ALL);
    // The program is opened first, since the mount hides the workspace.
    let mut victim =
        mount.start("exec 3< jit; mount --bind mount /tmp; echo; read -r; exec /proc/self/fd/3 term");
    let (profiler, bystander) = mount.profile(&victim, WINDOWS);
    victim.process.release();
    mount.wait_for_window("run_second [jit]");
    mount.toggle();
    mount.wait_until_a_request_hangs();
    mount.run(bystander);
    mount.wait_for_window(&format!("bystander {CHAIN}"));
    mount.finish(profiler);
}

#[test]
fn a_perf_map_and_a_jitdump_on_a_mount_that_answers_are_read_as_they_grow() {
    for kind in ["map", "dump"] {
        let mount = Mount::new(ALL);
        let script =
            format!("exec 3< jit; mount --bind mount /tmp; cd /tmp; echo; read -r; /proc/self/fd/3 {kind}");
        let mut victim = mount.start(&format!("{script}; : > done; read -r"));
        let (profiler, bystander) = mount.profile(&victim, "");
        victim.process.release();
        mount.run(bystander);
        wait_until("the program has ended", || mount.workspace.path("served/done").exists());
        let stacks = mount.finish(profiler).stacks;
        stacks.matching("run_first").expect_share("run_first generated·first", 0.8);
        stacks.matching("run_second").expect_share("run_second generated·second", 0.8);
    }
}

#[test]
fn a_process_that_hangs_with_a_lock_that_proc_takes() {
    for lock in ["mmap", "exec"] {
        let mut mount = Mount::new(ALL);
        let mut victim = mount.start(&format!("exec ./wedge {lock} mount/filler"));
        mount.toggle();
        victim.process.release();
        mount.wait_until_a_request_hangs();
        let began = Instant::now();
        let (profiler, bystander) = mount.profile(&victim, "");
        assert!(began.elapsed() < DEADLINE, "the start waited for the mount");
        mount.run(bystander);
        mount.finish(profiler);
    }
}

#[test]
fn the_stack_of_a_sleeper_that_hangs_with_its_memory_locked_is_not_waited_for() {
    let mut mount = Mount::new(ALL);
    let mut victim = mount.start("exec ./wedge mmap mount/filler");
    mount.toggle();
    victim.process.release();
    mount.wait_until_a_request_hangs();
    let (profiler, bystander) = mount.profile(&victim, "--wall");
    mount.run(bystander);
    let asked = Instant::now();
    let outcome = profiler.interrupt(&mount.workspace);
    assert!(asked.elapsed() < DEADLINE / 2, "it took {:?} to end", asked.elapsed());
    outcome.stacks.expect_some(&format!("bystander {CHAIN}"));
    outcome.stacks.expect_some("wedge [truncated]");
}

#[test]
fn a_command_that_cannot_be_killed_is_left_behind() {
    let mut mount = Mount::new(OPEN);
    mount.toggle();
    let read = format!("cat /proc/{}/cwd/mount/filler", mount.server.pid());
    let script = format!("exec $RECORD -- bash -c './bystander 0.1; exec {read} &> /dev/null'");
    let profiler = mount.workspace.start_profiler(&script);
    mount.wait_until_a_request_hangs();
    let asked = Instant::now();
    profiler.signal(libc::SIGTERM);
    let outcome = profiler.wait(&mount.workspace);
    assert!(asked.elapsed() < DEADLINE, "it took {:?} to end", asked.elapsed());
    outcome.expect_status(137).expect_no_loss().stacks.expect_whole(CHAIN);
}

#[test]
fn only_a_binary_that_a_server_holds_is_copied() {
    let on_disk = ON_OVERLAY.replace("lowerdir=mount", "lowerdir=served");
    for (script, is_remote) in [(ON_OVERLAY, true), (&on_disk, false)] {
        let mount = Mount::new(ALL);
        let mut victim = mount.start(script);
        let (profiler, _bystander) = mount.profile(&victim, WINDOWS);
        victim.process.release();
        mount.wait_for_window(&format!("victim {CHAIN}"));
        let maps = std::fs::read_to_string(format!("/proc/{}/maps", profiler.pid())).unwrap();
        // An overlay on tmpfs cannot be told from one on a server.
        let is_on_disk = mount.workspace.succeed("stat -f -c %T .").stdout.trim() != "tmpfs";
        assert_eq!(maps.contains("/victim"), !is_remote && is_on_disk, "{maps}");
    }
}

#[test]
fn names_go_on_if_the_process_that_opens_files_is_killed() {
    let workspace = Workspace::with_chain();
    let mut workload = workspace.start_workload("exec ./app 0.3 gate");
    let profiler = workspace.start_profiler(&format!("exec $RECORD --pid {}", workload.pid()));
    workspace.succeed(&format!(
        "broker=$(cat /proc/{0}/task/{0}/children); kill -9 $broker
        until grep -q Z /proc/${{broker% }}/stat; do sleep 0.01; done",
        profiler.pid()
    ));
    workload.release();
    let outcome = profiler.wait(&workspace).expect_status(0).expect_no_loss();
    outcome.expect_said("threads do its work from now on");
    outcome.stacks.expect_whole(CHAIN);
}
