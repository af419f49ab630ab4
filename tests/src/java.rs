//! What `Shop.java` must look like under every JVM.

use crate::{Outcome, Stacks, Workspace, fetch, wait_until};

/// The versions that are fetched. Debian's is 17.
pub const VERSIONS: [u32; 4] = [8, 11, 21, 25];
pub const UNSUPPORTED: u32 = 20;

const MAIN: &str = "start_thread .. JavaMain .. JavaCalls::call_helper com.shop.Shop.main";

pub fn launcher(version: u32) -> String {
    format!("{}/bin/java", fetch("java", version))
}

pub fn workspace() -> Workspace {
    Workspace::built(
        "javac --release 8 -Xlint:all,-options -Werror -d . $SRC/Shop.java
        headers=$(dirname $(readlink -f $(command -v javac)))/../include
        $CC -isystem $headers -isystem $headers/linux -shared -fPIC $SRC/shop.c -o libshop.so",
    )
}

/// `command` ends with the launcher and its flags. The JVM runs before the profiler starts, and until it has ended.
pub fn record(workspace: &Workspace, command: &str, parts: &str) -> Outcome {
    let mut workload =
        workspace.start_workload(&format!("rm -f done; exec {command} com.shop.Shop 0.15 {parts}"));
    let profiler = workspace.start_profiler(&format!("exec $RECORD -o out.pb.gz --pid {}", workload.pid()));
    workload.release();
    wait_until("the workload is done", || workspace.path("done").exists());
    profiler.interrupt(workspace).expect_no_loss()
}

/// `~` stands for the workload's class.
fn in_shop(pattern: &str) -> String {
    pattern.replace('~', "com.shop.Shop")
}

/// Nearly every sample in the function has the pattern. A few may be cut, in the last instructions of a call.
#[track_caller]
fn expect_usually(stacks: &Stacks, function: &str, pattern: &str) {
    stacks.matching(&in_shop(function)).expect_share(&in_shop(pattern), 0.9);
}

/// `name file:line` is among the places in the pprof file.
#[track_caller]
fn expect_line(workspace: &Workspace, name: &str, comment: &str) {
    let source = workspace.succeed("cat $SRC/Shop.java").stdout;
    let line = 1 + source.lines().position(|line| line.contains(comment)).unwrap();
    let places = workspace.succeed("go tool pprof -raw out.pb.gz").stdout;
    let is_it = |place: &str| place.contains(name) && place.contains(&format!(" com/shop/Shop.java:{line}:"));
    assert!(places.contains("[jvm]") && places.lines().any(is_it), "{places}");
}

pub fn check_native_calls(workspace: &Workspace, command: &str) {
    let stacks = record(workspace, command, "natives").stacks;
    let call_back = "~.callBack Java_com_shop_Shop_callBack jni_CallStaticVoidMethod .. ~.calledBack";
    expect_usually(
        &stacks,
        "~.calledBack",
        &format!("{MAIN} .. ~.natives ~.repeat ~$$Lambda.run {call_back}"),
    );
    stacks.expect_some(&in_shop(&format!(
        "{MAIN} .. ~.readZeros Java_com_shop_Shop_readZeros .. ksys_read_[k]"
    )));
}

pub fn check_frames(workspace: &Workspace, command: &str) {
    let outcome = record(workspace, command, "methods deep calls copy deoptimise");
    let stacks = &outcome.stacks;
    for (lambda, overload) in [(0, "~.pay(int)"), (1, "~.pay(java.lang.String[])")] {
        let chain = format!("~.methods ~.repeat ~$$Lambda.run ~.lambda$methods${lambda} {overload}");
        expect_usually(stacks, overload, &format!("{MAIN} .. {chain}"));
    }
    let recursion = " ~.descend".repeat(1101);
    expect_usually(stacks, "~.descend ~.repeat", &format!("{MAIN} .. ~.deep{recursion} ~.repeat"));
    expect_usually(
        stacks,
        "~.dispatch",
        &format!("{MAIN} .. ~.calls ~.repeat ~$$Lambda.run ~.lambda$calls$* ~.dispatch"),
    );
    stacks
        .matching(&in_shop("~$*.applyAsLong"))
        .without(&in_shop("~.dispatch ~$*.applyAsLong"))
        .expect_none("JavaMain");
    expect_usually(stacks, "~.lambda$copy$*", &format!("{MAIN} .. ~.copy"));
    expect_usually(stacks, "~.outlive ~.burn", &format!("{MAIN} .. ~.relyOnConstant ~.outlive ~.burn"));
    expect_line(workspace, "com.shop.Shop.pay", "The tests look for this line");
    expect_line(workspace, "com.shop.Shop.relyOnConstant", "This frame is deoptimised");
    assert!(outcome.stat("interpreted") > 20 * outcome.stat("unnamed_runtime_frame"), "{}", outcome.stats);
}

/// Classes of one shape take turns at the same addresses.
pub fn check_unloading(workspace: &Workspace, command: &str) {
    let outcome = record(workspace, command, "unload");
    for (own, other) in [("Red", "Tan"), ("Tan", "Red")] {
        outcome.stacks.expect_some(&in_shop(&format!("~.as{own} ~$Code{own}.run")));
        outcome.stacks.expect_none(&in_shop(&format!("~.as{own} .. *{other}*")));
    }
    assert_eq!(outcome.stat("unnamed_runtime_frame"), outcome.stacks.count("[jvm]"));
}

pub fn check_virtual_threads(workspace: &Workspace, command: &str) {
    let stacks = record(workspace, command, "virtual").stacks;
    let carrier =
        "start_thread .. *.ForkJoinWorkerThread.run .. *.Continuation.enterSpecial *.Continuation.enter";
    let chain = format!("{carrier} .. ~.lambda$virtual$*{} ~.burn", " ~.park".repeat(201));
    stacks.expect_some(&in_shop(&chain));
    // One that was unwound from a copy is cut where its frames on the heap begin, and has no names after a collection.
    stacks
        .without("[truncated]")
        .without("[jvm]")
        .without(&in_shop(&chain))
        .expect_none(&in_shop("~.park ~.burn"));
}
