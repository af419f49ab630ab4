use profiler_tests::Workspace;
use serde_json::{Value, json};

use crate::{expect_failure, json, printed, with_files};

#[test]
fn two_builds_line_up_and_keep_what_only_one_has() {
    let workspace = with_files(&[
        ("base", "v1;main;parse.isra.0 500\nv1;main;gone 100\n"),
        ("new", "v2;main;parse.constprop.1 800\nv2;main;came 50\n"),
        ("other", "v1;start;run 600\n"),
    ]);
    assert_eq!(
        printed(&workspace, "diff base new -o -"),
        "v2;main;came 0 50\nv2;main;gone 100 0\nv2;main;parse 500 800\n"
    );
    let report = json(&workspace, "diff base new -o d.svg -o d.html -o d.pb.gz");
    assert_eq!([&report["delta"], &report["rows"][0]["function"]], [&json!(250), &json!("parse")]);
    assert!(workspace.read("d.svg").contains("gone (100 samples → 0 samples, gone)"));
    assert!(workspace.read("d.html").contains("<script"));
    assert_eq!(json(&workspace, "top d.pb.gz")["rows"][0]["self"], 300);
    workspace.succeed("$PROFILER diff base other").expect_said("few stacks match");
}

#[test]
fn recordings_of_two_builds_line_up_and_show_their_wall_times() {
    let workspace =
        Workspace::built("$CC $SRC/chain.c -o v1; $CC -O1 -g -no-pie $SRC/chain.c -o v2 -fno-pie");
    workspace.succeed("$PROFILER -F 499 -o 1.pb.gz -- ./v1 0.3; $PROFILER -F 999 -o 2.pb.gz -- ./v2 0.9");
    let outcome =
        workspace.run("$PROFILER diff 1.pb.gz 2.pb.gz --fail-above 50 --function middle").expect_status(3);
    assert_eq!(outcome.stdout.matches("of wall time").count(), 2, "{}", outcome.stdout);
    assert!(outcome.stdout.contains("'v1' and 'v2' are taken for one program"), "{}", outcome.stdout);
    let report =
        json(&workspace, "diff 1.pb.gz 2.pb.gz --blocklist inlined --blocklist burn --blocklist spin");
    assert!(report["base"]["matching_percent"].as_f64().unwrap() > 80.0, "{report}");
}

#[test]
fn the_gate_fails_only_beyond_both_kinds_of_noise() {
    let workspace = Workspace::empty();
    for (side, counts) in [
        ("base", [10_000, 10_100, 9_900]),
        ("same", [10_050, 9_950, 10_100]),
        ("slower", [11_000, 11_100, 10_900]),
        ("noisy", [8_000, 11_000, 14_000]),
        ("few", [10, 10, 10]),
        ("few_more", [13, 13, 13]),
    ] {
        for (run, count) in counts.iter().enumerate() {
            workspace.succeed(&format!(
                "mkdir -p {side}; printf 'main;f {count}\nmain;g 9\n' >{side}/{run}.folded"
            ));
        }
    }
    let gate = |sides: &str, status, said| {
        workspace
            .run(&format!("$PROFILER diff {sides} --fail-above 5"))
            .expect_status(status)
            .expect_said(said);
    };
    gate("base same", 0, "Gate passed");
    gate("slower base", 0, "Gate passed");
    gate("base slower", 3, "Gate failed");
    gate("base slower --function g --function f", 3, "Gate failed: 'f'");
    gate("base slower --function f --normalize", 0, "Gate passed");
    gate("base noisy", 4, "Too much run-to-run noise");
    gate("few few_more", 4, "Too few samples");
    gate("few few_more --scale 1000", 4, "Too few samples");
    gate("base slower --function typo", 1, "no function matches 'typo'");
    expect_failure(&workspace, "diff base slower --fail-above 5 --normalize", 2, "needs --function");
}

/// A pprof file with this many samples in `f` and in `g`, and with a recording's note on what it lost.
fn write_with_loss(workspace: &Workspace, name: &str, [f, g]: [u32; 2], lost: u32) {
    workspace.succeed(&format!(
        "printf 'main;f {f}\nmain;g {g}\n' | $PROFILER convert - -F 99 -o pprof:- | gunzip >{name}"
    ));
    let (mut bytes, note) = (std::fs::read(workspace.path(name)).unwrap(), format!("lost: {lost}"));
    // Two more fields: a string, and a comment with its index. The file has eight strings so far.
    bytes.extend([&[0x32, note.len() as u8], note.as_bytes(), &[0x68, 8]].concat());
    std::fs::write(workspace.path(name), bytes).unwrap();
    assert_eq!(json(workspace, &format!("info {name}"))["lost"], lost);
}

#[test]
fn a_gate_that_is_blind_exits_with_4_and_says_so_on_stdout() {
    let workspace = with_files(&[
        ("named", "main;parse 9000\nmain;g 9000\n"),
        ("renamed", "main;parse_all 9000\nmain;g 9000\n"),
        ("renamed_slower", "main;parse_all 9000\nmain;g 18000\n"),
        ("few", "main;f 10\n"),
        ("few_more", "main;f 13\n"),
    ]);
    write_with_loss(&workspace, "whole", [19_000, 1000], 0);
    write_with_loss(&workspace, "lost_5", [18_050, 950], 1000);
    write_with_loss(&workspace, "lost_80", [3800, 200], 16_000);
    write_with_loss(&workspace, "slower_lost_20", [38_000, 2000], 10_000);
    for (arguments, status, verdict, said) in [
        ("whole lost_80", 4, "lost_samples", "The new side has lost 80.0%"),
        ("whole lost_80 --scale 100", 4, "lost_samples", "The new side has lost 80.0%"),
        ("whole lost_80 --function f --normalize", 4, "lost_samples", "The new side has lost 80.0%"),
        ("lost_80 whole", 4, "lost_samples", "The base has lost 80.0%"),
        ("lost_80 slower_lost_20", 3, "failed", "Gate failed"),
        ("whole slower_lost_20", 3, "failed", "Gate failed"),
        ("whole lost_5", 0, "passed", "Gate passed"),
        ("named renamed --function parse", 4, "only_in_base", "matches only the base"),
        ("named renamed_slower --function g --function parse", 3, "failed", "Gate failed: 'g'"),
        ("few few_more", 4, "too_few_samples", "Too few samples to tell"),
        ("few few", 0, "too_few_samples", "Gate passed"),
    ] {
        let run = |more: &str| workspace.run(&format!("$PROFILER diff {arguments} --fail-above 5 {more}"));
        let report = run("2>&1").expect_status(status).stdout;
        assert_eq!(report.matches(said).count(), 1, "{arguments}:\n{report}");
        assert!(run("").stdout.contains(said), "{arguments}");
        let report: Value = serde_json::from_str(&run("--format json").expect_status(status).stdout).unwrap();
        assert_eq!(
            [&report["gates"][0]["verdict"], &report["gates"][0]["status"]],
            [&json!(verdict), &json!(status)]
        );
        run("--unsure pass").expect_status(if status == 4 { 0 } else { status });
    }
    for (flags, last_line) in [("--format csv", "0,,0,0,3,10,13,main,count"), ("-o -", "main;f 10 13")] {
        let outcome =
            workspace.run(&format!("$PROFILER diff few few_more --fail-above 5 {flags}")).expect_status(4);
        assert_eq!(outcome.stdout.lines().last(), Some(last_line));
        outcome.expect_said("Too few samples to tell");
    }
    expect_failure(&workspace, "diff few few --unsure pass", 2, "--fail-above");
}

#[test]
fn the_gate_refuses_a_side_without_samples() {
    let workspace = with_files(&[("web", "web;f 900\n"), ("db", "db;f 900\n")]);
    for arguments in ["web db --where comm=web", "db web --where comm=web", "db db --where comm=typo"] {
        expect_failure(&workspace, &format!("diff {arguments} --fail-above 5"), 1, "db has no samples");
        printed(&workspace, &format!("diff {arguments}"));
    }
}

#[test]
fn scale_keeps_fractions_and_applies_to_every_figure() {
    let workspace = with_files(&[("base", "a;x 0.6\na;y 20.4\n"), ("new", "a;x 1.4\na;y 20.4\n")]);
    let outcome = workspace.succeed("$PROFILER diff base new --scale 1000 -o -");
    assert_eq!(
        (&*outcome.stdout, outcome.stderr.contains("--scale")),
        ("a;x 600 1400\na;y 20400 20400\n", false)
    );
    let report = json(&workspace, "diff base new --scale 1000 --fail-above 5");
    assert_eq!(
        [&report["delta"], &report["base"]["total"], &report["gates"][0]["new"]],
        [800, 21_000, 21_800]
    );
    let report = json(&workspace, "diff base base --scale 1/3 --fail-above 5");
    assert_eq!([&report["base"]["total"], &report["gates"][0]["base"]], [7, 7]);
    expect_failure(&workspace, "diff base new --scale -1 --fail-above 5", 2, "negative --scale");
}
