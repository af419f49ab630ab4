//! What `shop.php` must look like under every PHP.

use crate::{IS_ARM64, Outcome, Stacks, Workspace, wait_until};

/// Every version has these.
pub const EVERY_PART: &str = "methods callbacks generators names reuse deep";

/// Flags that turn on opcache, for a file that has just been written too.
pub const OPCACHE: &str = "-d opcache.enable_cli=1 -d opcache.file_update_protection=0";
/// Before 8.5, opcache is an extension.
pub const LOAD_OPCACHE: &str = "-d zend_extension=opcache";

/// `command` ends with PHP and its flags. The parts of `shop.php` start once the kernel reads PHP's frames.
pub fn record(workspace: &Workspace, command: &str, parts: &str) -> Outcome {
    record_from_gate(workspace, "_start", &format!("{command} $SRC/shop.php 0.1 gate {parts}"))
}

/// Opens the gate once its stacks are whole from the native frame `root` on. By then any JIT's code is known too.
pub fn record_from_gate(workspace: &Workspace, root: &str, arguments: &str) -> Outcome {
    let mut profiler =
        workspace.start_profiler(&format!("exec $RECORD --store store --interval 500ms {arguments}"));
    workspace.wait_for_window(&format!(r"{root} .. App\gate"));
    profiler.release();
    profiler.wait(workspace).expect_status(0).expect_no_loss()
}

/// `root` is the pattern of the native frames before PHP's.
#[track_caller]
pub fn expect_parts(stacks: &Stacks, root: &str) {
    for pattern in [
        r"App\methods App\Shop::open App\Shop::pay *{closure* App\burn",
        r"App\methods App\Shop::greet App\burn",
        r"App\methods App\Shop::__call App\burn",
        r"App\methods class@anonymous::visit App\burn",
        r"App\methods .. App\Receipt::__destruct App\burn",
        r"App\callbacks array_map .. App\called_back App\burn",
        r"App\callbacks ArrayObject::uasort .. App\called_back App\burn",
        r"App\callbacks fread .. read .. ksys_read_[k]",
        r"App\generators App\supply App\relay .. App\produce App\burn",
        r"App\names App\计算 App\burn",
        &format!(r"App\deep{} App\burn", r" App\descend".repeat(1101)),
    ] {
        stacks.expect_some(&format!("{root} .. {{main:shop.php}} {pattern}"));
    }
    stacks.without(r"App\supply").expect_some(r"App\generators .. App\produce App\burn");
    for wrong in ["{main:shop.php} .. execute_ex", r"App\burn .. App\burn"] {
        stacks.expect_none(wrong);
    }
    // When a file or an `eval` ends, PHP frees its name a moment before it unlinks its frame.
    stacks.without(r"App\run_new [php]").without(r"App\reuse [php]").expect_none("[php]");
    assert!(50 * stacks.count("[php]") <= stacks.count(r"App\reuse"), "{}", stacks.matching("[php]"));
}

#[track_caller]
fn expect_every_part(stacks: &Stacks) {
    expect_parts(stacks, "_start");
    stacks.expect_whole(r"App\reuse App\as_red App\run_new {main:red.php}");
    stacks.expect_whole(r"App\reuse App\as_tan App\run_new {main:tan.php}");
    stacks.expect_some(r"App\reuse {eval} App\burn");
    // How long the gate's stacks are native depends on the profiler's speed. The evaluator shows only in native ones.
    let after_gate = stacks.without("zend_lookup_class_ex");
    let native_only = after_gate.matching("execute_ex");
    assert!(20 * native_only.total() < after_gate.count("{main:shop.php}"), "{native_only}");
}

/// Nearly all of a function's samples in `out.pb.gz` are on the line with this text.
#[track_caller]
fn expect_line(workspace: &Workspace, function: &str, text: &str) {
    let source = workspace.succeed("cat $SRC/shop.php").stdout;
    let line = 1 + source.lines().position(|line| line.contains(text)).unwrap();
    let table = workspace.succeed("go tool pprof -top -lines -cum out.pb.gz").stdout;
    let hottest = table.lines().find(|row| row.contains(&format!(" {function} ")));
    assert!(hottest.is_some_and(|row| row.ends_with(&format!("/workloads/shop.php:{line}"))), "{table}");
}

/// `php` is the program and its flags.
pub fn check_interpreter(php: &str) {
    eprintln!("{php}");
    let workspace = Workspace::empty();
    expect_every_part(&record(&workspace, &format!("-o out.pb.gz -- {php}"), EVERY_PART).stacks);
    expect_line(&workspace, r"App\Shop::pay", "The tests look for this line");
    expect_line(&workspace, r"App\burn", "The time is spent on this line");
}

/// Adds the flags for a JIT, and checks that they work. `php` has opcache loaded. `mode` is `function` or `tracing`.
pub fn with_jit(php: &str, mode: &str) -> String {
    // On arm64, PHP 8.2's JIT crashes by itself at some of the addresses that it may be given.
    let prefix = if IS_ARM64 { "setarch -R " } else { "" };
    let php = format!("{prefix}{php} {OPCACHE} -d opcache.jit={mode} -d opcache.jit_buffer_size=16M");
    Workspace::empty().succeed(&format!("{php} -r 'exit(opcache_get_status()[\"jit\"][\"on\"] ? 0 : 1);'"));
    php
}

pub fn check_jit(php: &str, mode: &str) {
    eprintln!("{php} with the {mode} JIT");
    let stacks = record(&Workspace::empty(), &format!("-- {}", with_jit(php, mode)), EVERY_PART).stacks;
    expect_every_part(&stacks);
    stacks.matching(r"App\burn").expect_share("_start", 0.97);
    stacks.expect_none(r"App\burn [jit]");
}

pub fn check_fibers(php: &str) {
    let stacks = record(&Workspace::empty(), &format!("-- {php}"), "fibers").stacks;
    let inside = stacks.matching(r"App\in_fiber");
    inside.expect_some(r"App\in_fiber array_map .. App\called_back App\burn");
    for wrong in ["[truncated]", "_start", r"App\fibers"] {
        inside.expect_none(wrong);
    }
}

/// Profiles an FPM that is already running. Its workers are replaced often, and each request frees its functions.
pub fn check_fpm(fpm: &str) {
    eprintln!("{fpm}");
    let workspace = Workspace::empty();
    let pool = "[global]\nerror_log = /dev/stderr\nlog_level = error\n\
                [www]\nlisten = socket\npm = static\npm.max_children = 2\npm.max_requests = 15\n";
    std::fs::write(workspace.path("fpm.conf"), pool).unwrap();
    let server = workspace.start_workload(&format!("echo; exec {fpm} -F -R -p $PWD -y fpm.conf"));
    wait_until("FPM listens", || workspace.path("socket").exists());
    let send =
        |arguments| workspace.succeed(&format!("php $SRC/fastcgi.php socket $SRC/shop.php {arguments}"));
    let record = format!("exec $RECORD -v --store store --interval 300ms --pid {}", server.pid());
    let profiler = workspace.start_profiler(&record);
    wait_until("PHP's frames are read", || {
        send("1 0.05,names");
        Stacks::parse(&workspace.run("$PROFILER merge store -o -").stdout).has_some(r"App\names")
    });
    send("40 0.004,red_request 0.004,tan_request");
    let stacks = profiler.interrupt(&workspace).expect_no_loss().stacks;
    for colour in ["red", "tan"] {
        let callers = format!(r"{{main:shop.php}} App\{colour}_request App\define_and_call");
        stacks.expect_whole(&format!("{callers} Paint_{colour}::mix_{colour}"));
        stacks.expect_some(&format!(r"_start .. {callers} Paint_{colour}::mix_{colour} App\burn"));
    }
    stacks.expect_none("Paint_red::mix_tan");
    stacks.expect_none("Paint_tan::mix_red");
}
