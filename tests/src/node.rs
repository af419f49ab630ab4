//! What `engine.js` must look like under every Node.

use crate::{Outcome, Workspace};

pub const EVERY_PART: &str = "methods builtins reviver patterns addOn assembly names mapped deep worker";

/// With the add-on, and a minified script whose source map leads to `src/basket.ts`.
pub fn workspace() -> Workspace {
    Workspace::built(
        r#"$CC -shared -fPIC $SRC/add_on.c -o add_on.node; mkdir dist; cd dist
        echo 'function a(b){let c=0;for(let d=0;d<50;d++)c^=b(d);return c}exports.a=a;' >small.js
        echo '//# sourceMappingURL=small.js.map' >>small.js
        echo '{"sources": ["../src/basket.ts"], "names": ["sumBasket"], "mappings": "AAIA,SAASA,CAAC,iCAEV"}' >small.js.map"#,
    )
}

/// `node` may have flags. The parts start once the kernel reads V8's frames, and Node outlives their naming.
pub fn record(workspace: &Workspace, node: &str, parts: &str) -> Outcome {
    let mut profiler = workspace.start_profiler(&format!(
        "exec $RECORD -v -o out.pb.gz --store store --interval 300ms -- {node} $SRC/engine.js 0.15 gate {parts}"
    ));
    profiler.wait_for_line("debug: samples now reach on_v8");
    profiler.release();
    workspace.wait_for_window("afterAllParts");
    profiler.release();
    profiler.wait(workspace).expect_status(0).expect_no_loss()
}

/// Maglev keeps less exact positions than the other tiers. Node 18 has no flag for it.
pub fn without_maglev(node: &str) -> String {
    let has_flag = Workspace::empty().run(&format!("{node} --no-maglev --eval 0")).status.success();
    if has_flag { format!("{node} --no-maglev") } else { node.into() }
}

#[track_caller]
pub fn expect_methods(outcome: &Outcome) {
    let pattern = "_start .. <module·engine.js> methods repeat <anonymous·engine.js:*> total tax burn";
    outcome.stacks.expect_some(pattern);
    outcome.stacks.matching("methods .. burn").without("[v8]").expect_share(pattern, 0.95);
    outcome.stacks.expect_none("Builtins_Interpreter* .. burn");
}

#[track_caller]
pub fn expect_every_part(workspace: &Workspace, outcome: &Outcome) {
    expect_methods(outcome);
    for pattern in [
        "_start .. builtins repeat * *ort .. calledBack burn",
        "_start .. reviver repeat .. calledBack burn",
        "_start .. patterns repeat .. RegExp",
        "_start .. addOn repeat .. add_on_call napi_call_function .. calledBack burn",
        "_start .. assembly repeat .. calledBack burn",
        "_start .. names repeat 计算 burn",
        "_start .. mapped repeat * sumBasket burn",
        &format!("_start .. deep repeat *{} burn", " descend".repeat(1101)),
        "start_thread .. <module·engine.js> inWorker repeat calledBack burn",
    ] {
        outcome.stacks.expect_some(pattern);
    }
    let in_parts = outcome.stacks.matching("repeat");
    // All of this code stays, so only a copy of a stack can be too old for a name.
    assert!(in_parts.count("[v8]") <= outcome.stat("stack_copies"), "{}", in_parts.matching("[v8]"));
    assert!(in_parts.count("[truncated]") < in_parts.total() / 50, "{in_parts}");
    expect_lines(workspace);
    assert_eq!(most_common_place(workspace, "sumBasket").rsplit_once("/src/").unwrap().1, "basket.ts:7");
}

/// The calls in `tax` and in `total`, where the optimising compilers inline the first.
#[track_caller]
pub fn expect_lines(workspace: &Workspace) {
    let source = workspace.succeed("cat $SRC/engine.js").stdout;
    for (function, mark) in [("tax", "this inner call"), ("total", "this outer call")] {
        let line = 1 + source.lines().position(|line| line.contains(mark)).unwrap();
        let place = most_common_place(workspace, function);
        assert!(place.ends_with(&format!("/workloads/engine.js:{line}")), "{function} is at {place}");
    }
}

fn most_common_place(workspace: &Workspace, function: &str) -> String {
    let table =
        workspace.succeed(&format!("go tool pprof -top -cum -lines -show='^{function}$' out.pb.gz")).stdout;
    let place = table.lines().find_map(|row| row.split_once(&format!("%  {function} ")));
    place.unwrap_or_else(|| panic!("no {function} in:\n{table}")).1.into()
}

/// The interpreter alone, and the baseline compiler alone. Other runs end up in optimised code.
pub fn check_lower_tiers(node: &str) {
    for flags in ["--jitless", "--sparkplug --always-sparkplug --no-opt"] {
        let workspace = Workspace::empty();
        expect_methods(&record(&workspace, &format!("{node} {flags}"), "methods"));
        expect_lines(&workspace);
    }
}

/// Functions of one shape are made, optimised, deoptimised and collected in turn, so they reuse addresses.
pub fn check_churn(node: &str) {
    let stacks = record(&Workspace::empty(), &format!("{node} --expose-gc"), "churn").stacks;
    for (caller, own, other) in [("asRed", "redCode", "tanCode"), ("asTan", "tanCode", "redCode")] {
        // A stack that was unwound from a copy lacks the name of a caller that has moved meanwhile.
        stacks.without("[v8]").expect_whole(&format!("churn .. {caller} runNew {own}"));
        stacks.matching(own).expect_share(&format!("churn .. {caller} runNew {own}"), 0.95);
        stacks.expect_none(&format!("{caller} .. {other}"));
    }
}
