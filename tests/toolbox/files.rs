use crate::{expect_failure, json, printed, with_files};

const FOLDED: &str = "web;main;operator new 2\nweb;main;read_[k] 1\n";

#[test]
fn every_format_reads_back_under_any_name_and_without_root() {
    let workspace = with_files(&[("in", FOLDED)]);
    workspace.succeed("cp $PROFILER profiler");
    for format in ["pprof", "folded", "dtrace"] {
        let nobody = "setpriv --reuid 65534 --regid 65534 --clear-groups ./profiler";
        workspace.succeed(&format!("{nobody} convert in -o {format}:saved.svg"));
        for script in
            [format!("{nobody} convert saved.svg -o -"), format!("gzip <saved.svg | {nobody} convert - -o -")]
        {
            assert_eq!(workspace.succeed(&script).stdout, FOLDED, "{format}");
        }
    }
    printed(&workspace, "convert in -o a.svg -o a.html --title 'A <title>'");
    assert!(workspace.read("a.svg").contains("A &lt;title&gt;"));
    assert!(workspace.read("a.html").to_lowercase().starts_with("<!doctype html>"));
}

#[test]
fn a_bad_input_is_named_and_leaves_the_output_alone() {
    let workspace = with_files(&[("good", FOLDED), ("cut", "a;b 1\na;c"), ("kept.svg", "earlier")]);
    workspace.succeed("$PROFILER convert good -o pprof:- | head -c 40 >cut.pb.gz");
    expect_failure(&workspace, "merge good cut -o kept.svg", 1, "cannot read cut: line 2: ");
    expect_failure(
        &workspace,
        "diff good cut.pb.gz -o kept.svg",
        1,
        "cut.pb.gz: the gzip data is cut short at offset 40",
    );
    expect_failure(&workspace, "convert missing -o kept.svg", 1, "cannot read missing: No such file");
    expect_failure(&workspace, "convert good -o kept.txt", 2, "cannot tell the format");
    assert_eq!(workspace.read("kept.svg"), "earlier");
    assert_eq!(workspace.succeed("ls -A").stdout, "cut\ncut.pb.gz\ngood\nkept.svg\n");
}

#[test]
fn merge_weighs_by_time_and_asks_for_a_missing_rate() {
    let workspace =
        with_files(&[("slow", "a;slow 19\n"), ("fast", "a;fast 999\n"), ("plain", "a;plain 50\n")]);
    workspace.succeed("$PROFILER convert slow -F 19 -o 19.pb.gz; $PROFILER convert fast -F 999 -o 999.pb.gz");
    assert_eq!(printed(&workspace, "merge 19.pb.gz 999.pb.gz -o -"), "a;fast 999\na;slow 999\n");
    expect_failure(&workspace, "merge 999.pb.gz plain -o -", 1, "--freq");
    assert_eq!(printed(&workspace, "merge 999.pb.gz plain -F 50 -o -"), "a;fast 999\na;plain 999\n");
    assert_eq!(printed(&workspace, "merge slow plain -o -"), "a;plain 50\na;slow 19\n");
}

#[test]
fn a_folder_offers_each_profile_once() {
    let workspace = with_files(&[("runs/a.folded", FOLDED), ("runs/notes.txt", "Run number 7\n")]);
    workspace.succeed("cd runs; $PROFILER convert a.folded -o a.pb.gz -o a.svg; mkdir more");
    workspace.succeed("for run in {1..20}; do cp runs/a.folded runs/more/$run.txt; done");
    for _ in 0..2 {
        workspace.succeed("$PROFILER merge runs -o runs/sum.folded").expect_said("a copy of runs/a.pb.gz");
        assert_eq!(json(&workspace, "info runs/sum.folded")["samples/count"], 21 * 3);
    }
}

#[test]
fn flags_that_contradict_each_other_are_wrong_usage() {
    let workspace = with_files(&[("in", FOLDED)]);
    for command in ["top in", "diff in in", "history missing --function f"] {
        expect_failure(&workspace, &format!("{command} --since 1m --until 2m"), 2, "must be earlier");
    }
    expect_failure(&workspace, "top - -", 2, "stdin can be read only once");
}

#[test]
fn a_difference_is_summed_only_with_others() {
    let workspace = with_files(&[("old", "a;f 1\n"), ("new", "a;f 3\n")]);
    printed(&workspace, "diff old new -o d.pb.gz");
    for command in ["top d.pb.gz new", "merge new d.pb.gz -o -", "merge new d.pb.gz -o a.spall"] {
        expect_failure(&workspace, command, 1, "d.pb.gz is a difference and new is not");
    }
    assert_eq!(json(&workspace, "top d.pb.gz d.pb.gz")["total"], 4);
}

#[test]
fn a_sum_that_is_larger_than_its_parts_reads_back() {
    let workspace = with_files(&[]);
    // Long names make 144 MiB of pprof in a second or two.
    workspace.succeed(
        "for name in a b c d e f g h i j k l; do
            { printf 'main;'; head -c 12M /dev/zero | tr '\\0' $name; echo ' 1'; } >$name.folded
        done
        $PROFILER merge *.folded -o sum.pb.gz; (($(gunzip <sum.pb.gz | wc -c) > 140 << 20))",
    );
    assert_eq!(
        workspace.succeed("$PROFILER convert sum.pb.gz --blocklist '?????*' -o -").stdout,
        "main 12\n"
    );
}

#[test]
fn a_file_that_could_not_be_read_back_is_not_written() {
    let deep = format!("web 7 1.0: cycles:\n{}\n", "\t1f f (/a)\n".repeat(65_536));
    let workspace = with_files(&[("deep", &deep), ("kept.folded", "earlier")]);
    printed(&workspace, "convert deep -o deep.pb.gz");
    // With the process at its root, the stack is one frame over the limit.
    expect_failure(&workspace, "convert deep.pb.gz -o kept.folded", 1, "65537 frames in a stack");
    assert_eq!(workspace.read("kept.folded"), "earlier");
}

#[test]
fn the_text_of_a_difference_and_of_an_idle_run_is_read() {
    let workspace = with_files(&[("old", "web;main;read_[k] 5\n"), ("new", FOLDED)]);
    printed(&workspace, "diff old new -o d.folded");
    assert_eq!(printed(&workspace, "convert d.folded -o -"), FOLDED);
    printed(&workspace, "convert new --where comm=idle -o idle.folded -o idle.stacks");
    assert_eq!(printed(&workspace, "merge idle.folded new idle.stacks -o -"), FOLDED);
}

#[test]
fn a_scaled_file_says_so() {
    let workspace = with_files(&[("in", "a;b 3\n")]);
    workspace.succeed(
        "$PROFILER convert in --scale 2 --redact -o a.pb.gz -o a.svg -o a.html; $PROFILER convert in --scale 1 -o b.svg",
    );
    assert_eq!(json(&workspace, "info a.pb.gz")["scaled"], "by 2");
    assert!(["a.svg", "a.html"].iter().all(|name| workspace.read(name).contains("scaled: by 2")));
    assert!(!workspace.read("b.svg").contains("scaled"));
}
