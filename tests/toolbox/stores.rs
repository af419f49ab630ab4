//! Stores as inputs. Their windows are written here, so that every figure is known.

use profiler_tests::Workspace;

use crate::{json, printed};

const HOUR: &str = "1970-01-01T01";
const FIRST: &str = "1970-01-01T01/19700101T010000.000Z_10000ms.pb.gz";
const SECOND: u64 = 1_000_000_000;

fn varint(number: u64) -> Vec<u8> {
    if number < 128 { vec![number as u8] } else { [vec![number as u8 | 128], varint(number >> 7)].concat() }
}

/// A pprof profile of one function, `f`, sampled at 1,000 Hz.
fn window(host: &str, start: u64, seconds: u64, cores: u64) -> Vec<u8> {
    let number = |field: u64, value| [varint(field << 3), varint(value)].concat();
    let bytes =
        |field: u64, body: &[u8]| [&varint(field << 3 | 2), &varint(body.len() as u64), body].concat();
    let pair = |field, first, second| bytes(field, &[number(1, first), number(2, second)].concat());
    let strings = ["", "cpu", "nanoseconds", "f", "host", host, &format!("host: {host}")]
        .map(|text| bytes(6, text.as_bytes()));
    [
        pair(1, 1, 2),
        bytes(2, &[number(1, 1), number(2, seconds * cores * SECOND), pair(3, 4, 5)].concat()),
        bytes(4, &[number(1, 1), pair(4, 1, 1)].concat()),
        pair(5, 1, 3),
        strings.concat(),
        number(9, (3600 + start) * SECOND),
        number(10, seconds * SECOND),
        pair(11, 1, 2),
        number(12, SECOND / 1000),
        number(13, 6),
    ]
    .concat()
}

/// Each store has a name, which is also its host's, its windows' seconds, and its busy cores.
fn with_stores(stores: &[(&str, &[u64], u64)]) -> Workspace {
    let workspace = Workspace::empty();
    for &(name, lengths, cores) in stores {
        workspace.succeed(&format!("mkdir -p {name}/{HOUR}; echo 1 >{name}/profiler-store"));
        for (at, &seconds) in lengths.iter().enumerate() {
            let start: u64 = lengths[..at].iter().sum();
            let file = format!("{name}/{HOUR}/19700101T0100{start:02}.000Z_{seconds}000ms.pb.gz");
            std::fs::write(workspace.path(&file), window(name, start, seconds, cores)).unwrap();
        }
    }
    workspace
}

fn history_seconds(workspace: &Workspace, arguments: &str) -> u64 {
    let rows = json(workspace, &format!("history {arguments} --function f"));
    rows.as_array().unwrap().iter().map(|row| row["total_ns"].as_u64().unwrap()).sum::<u64>() / SECOND
}

#[test]
fn a_sum_names_its_hosts_and_only_those() {
    let workspace = with_stores(&[("a", &[10, 10], 1), ("b", &[10, 10], 1)]);
    let top = printed(&workspace, "top a b -n 1");
    assert!(top.contains("40.00 s of wall time summed over 2 hosts (1.00 cores per host)"), "{top}");
    let top = printed(&workspace, "top a b --where host=b");
    assert!(top.contains("20.00 s of wall time (1.00 cores)"), "{top}");
    printed(&workspace, "merge a b -o sum.pb.gz");
    assert_eq!(json(&workspace, "info sum.pb.gz --where host=b")["host"], "b");
    assert_eq!(json(&workspace, "top a b --where host=c")["total"], 0);
}

#[test]
fn hosts_that_only_a_label_tells_apart_keep_their_own_wall_time() {
    let workspace = with_stores(&[("a", &[10, 10], 1), ("b", &[10, 10, 10], 1)]);
    // The notes of both now name one machine, and the second window of `a` is idle.
    workspace.succeed(&format!(
        "LC_ALL=C sed -i 's/host: [ab]/host: m/' */{HOUR}/*
         $PROFILER convert a/{HOUR}/*T010010* --scale 1e-12 -o idle.pb.gz
         mv idle.pb.gz a/{HOUR}/*T010010*"
    ));
    for (host, expected) in
        [("a", "20.00 s of wall time (0.50 cores)"), ("b", "30.00 s of wall time (1.00 cores)")]
    {
        let top = printed(&workspace, &format!("top a b --where host={host}"));
        assert!(top.contains(expected), "{top}");
    }
}

#[test]
fn inputs_that_overlap_count_once() {
    let workspace = with_stores(&[("all/a", &[10, 20], 1)]);
    workspace.succeed("touch all/notes.md");
    let (hour, file) = (&format!("all/a/{HOUR}"), &format!("all/a/{FIRST}"));
    for [one, other] in [["all/a", hour], ["all/a", file], [hour, file], ["all", "all/a"], ["all", hour]] {
        for inputs in [format!("{one} {other}"), format!("{other} ./{one}")] {
            assert_eq!(json(&workspace, &format!("top {inputs}"))["total"], 30 * SECOND, "{inputs}");
            assert_eq!(history_seconds(&workspace, &inputs), 30, "{inputs}");
        }
    }
    assert_eq!(json(&workspace, &format!("top {file} {file}"))["total"], 20 * SECOND);
}

#[test]
fn a_pipe_under_a_windows_name_is_passed_over() {
    let workspace = with_stores(&[("a", &[10, 20], 1)]);
    workspace.succeed(&format!("rm a/{FIRST}; mkfifo a/{FIRST}"));
    for command in ["top a", "info a", "merge a -o -", "diff a a", "history a --function f --scale 2"] {
        workspace.succeed(&format!("timeout 60 $PROFILER {command}")).expect_said("not a regular file");
    }
    assert_eq!(json(&workspace, "top <(echo 'a;b 3')")["total"], 3);
}

#[test]
fn where_chooses_among_files_and_stores_by_source() {
    let workspace = with_stores(&[("a", &[10], 1), ("b", &[10], 2)]);
    workspace.succeed(&format!("cp a/{FIRST} a.pb; cp b/{FIRST} b.pb"));
    for (arguments, seconds) in [
        ("a.pb b.pb --where source=b.pb", 20),
        ("a.pb --where source=a.pb", 10),
        ("a.pb --where source=b.pb", 0),
        ("a b --where source=a --scale 3", 30),
    ] {
        assert_eq!(history_seconds(&workspace, arguments), seconds, "{arguments}");
    }
}

#[test]
fn diff_takes_a_store_for_one_run_and_compares_it_per_second() {
    let workspace = with_stores(&[
        ("tens", &[10; 6], 1),
        ("thirties", &[30; 2], 1),
        ("cut", &[10, 10, 1], 1),
        ("busier", &[10], 2),
        ("hosts/a", &[10, 10], 1),
        ("hosts/b", &[5], 1),
    ]);
    for (sides, runs) in
        [("tens thirties", 1), ("cut tens", 1), (&format!("cut/{HOUR} tens"), 1), ("hosts tens", 2)]
    {
        let report = json(&workspace, &format!("diff {sides} --fail-above 5"));
        let (gate, row) = (&report["gates"][0], &report["rows"][0]);
        assert!(report["base"]["runs"] == runs && row["delta_self"] == 0, "{report}");
        assert!(gate["verdict"] == "passed" && gate["change_percent"] == 0.0, "{report}");
    }
    let outcome = workspace.run("$PROFILER diff tens busier --fail-above 5 --function f").expect_status(3);
    outcome.expect_said("compared per second");
    outcome.expect_said("(+100");
}
