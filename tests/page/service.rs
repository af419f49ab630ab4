//! `--store` and `--listen` on a running recording, and `history` on what it leaves.

use profiler_tests::Workspace;
use serde_json::Value;

use crate::server::{get, listening};

fn sum_of(metrics: &str, name: &str) -> f64 {
    let lines = metrics.lines().filter(|line| line.starts_with(name));
    let values = lines.map(|line| line.rsplit(' ').next().unwrap().parse::<f64>().unwrap());
    values.reduce(|a, b| a + b).unwrap_or_else(|| panic!("no {name} in:\n{metrics}"))
}

fn history(workspace: &Workspace, flags: &str) -> Vec<Value> {
    serde_json::from_str(&workspace.succeed(&format!("$PROFILER history store --format json {flags}")).stdout)
        .unwrap()
}

#[test]
fn a_token_guards_metrics_and_profiles_which_pprof_reads() {
    let workspace = Workspace::with_chain();
    workspace.succeed("printf '\\xef\\xbb\\xbfsesame\\r\\n' >token");
    let busy = workspace.start_workload("echo; exec ./app 600");
    let flags = format!("--listen-token-file token --store store --interval 200ms --pid {}", busy.pid());
    let profiler = listening(&workspace, "", &flags);
    assert!(workspace.read("url").starts_with("http://127.0.0.1:"));
    assert_eq!(get(&workspace, "/healthz", ""), (200, "ok\n".into()));
    for path in ["/", "/metrics", "/api/graph", "/download", "/debug/pprof/profile?seconds=1"] {
        assert_eq!(get(&workspace, path, "-u me:guess").0, 401, "{path}");
    }

    let url = workspace.read("url").trim().replace("//", "//me:sesame@");
    let top = workspace
        .succeed(&format!("PPROF_TMPDIR=. go tool pprof -top '{url}/debug/pprof/profile?seconds=1'"));
    let hottest = top.stdout.lines().skip_while(|line| !line.contains("flat%")).nth(1);
    assert!(hottest.is_some_and(|line| line.ends_with(" leaf")), "{}", top.stdout);

    let (status, metrics) = get(&workspace, "/metrics", "-H 'Authorization: Bearer sesame'");
    assert_eq!(status, 200);
    for name in [
        "profiler_ticks_total{outcome=\"recorded\"}",
        "profiler_store_writes_total{result=\"written\"}",
        "profiler_store_bytes",
        "process_cpu_seconds_total",
        "process_resident_memory_bytes",
    ] {
        assert!(sum_of(&metrics, name) > 0.0, "{name}");
    }
    assert_eq!(sum_of(&metrics, "profiler_ticks_total{outcome=\"lost\"}"), 0.0);
    let outcome = profiler.interrupt(&workspace).expect_no_loss();
    outcome.expect_said("ssh -L ");
    assert!(!outcome.stderr.contains("sesame"));
    // Taking a profile in between costs the windows nothing.
    assert_eq!(workspace.stacks_where("store", "").0, outcome.stacks.0);
}

#[test]
fn without_a_store_the_server_keeps_windows_in_memory() {
    let workspace = Workspace::with_chain();
    let busy = workspace.start_workload("echo; exec ./app 600");
    let profiler = listening(&workspace, "", &format!("--interval 100ms --pid {}", busy.pid()));
    assert_eq!(get(&workspace, "/debug/pprof/profile?seconds=0.5", "-o taken.pb.gz").0, 200);
    assert!(get(&workspace, "/download?format=folded", "").1.contains("main;outer;middle;leaf"));
    assert_eq!(get(&workspace, "/", "-H 'Host: localhost:9'").0, 200);
    assert_eq!(get(&workspace, "/", "-H 'Host: other.test'").0, 403);
    profiler.interrupt(&workspace).expect_no_loss();
}

#[test]
fn an_open_address_needs_a_token_or_a_waiver() {
    let workspace = Workspace::empty();
    workspace.succeed("echo 'main;f 1' >a.folded; touch empty");
    // In a network of its own, nobody can reach it.
    let serve = "exec unshare --net $PROFILER serve a.folded --listen 0.0.0.0:7100";
    workspace
        .run(serve)
        .expect_status(2)
        .expect_said("add --listen-token-file FILE or --listen-without-token");
    workspace
        .run(&format!("{serve} --listen-token-file empty"))
        .expect_status(1)
        .expect_said("the file is empty");
    let mut waived = workspace.start_profiler(&format!("echo Profiling >&2; {serve} --listen-without-token"));
    waived.wait_for_line("Listening on http://0.0.0.0:7100");
    waived.interrupt(&workspace);
}

#[test]
fn history_has_a_row_for_every_window_and_passes_over_a_damaged_one() {
    let workspace = Workspace::with_chain();
    let outcome = workspace.succeed("$RECORD --store store --interval 200ms -- ./app 1").expect_no_loss();
    let files = workspace.succeed("find store -name '*.pb.gz' | sort").stdout;
    let rows = history(&workspace, "--function 'mid*'");
    assert_eq!(rows.len(), files.lines().count());
    assert!(rows.is_sorted_by_key(|row| row["start_ns"].as_i64()));
    let sum = |rows: &[Value], key| rows.iter().map(|row| row[key].as_u64().unwrap()).sum::<u64>();
    assert_eq!(sum(&history(&workspace, "--function '*'"), "self_ns"), outcome.stat("cpu_ns"));
    assert!(
        sum(&rows, "total_ns") > outcome.stat("cpu_ns") / 10 * 9 && sum(&rows, "self_ns") == 0,
        "{rows:?}"
    );
    assert_eq!(sum(&history(&workspace, "--function middle --where comm=other"), "total_ns"), 0);
    let blocked = history(&workspace, "--function middle --blocklist leaf");
    assert!(sum(&blocked, "self_ns") > outcome.stat("cpu_ns") / 2);

    let table = workspace.succeed("$PROFILER history store --function leaf").stdout;
    assert!(table.contains('█') && table.ends_with(&format!("in {} windows\n", rows.len())), "{table}");
    let first = files.lines().next().unwrap();
    let csv = workspace
        .succeed(&format!("truncate -s 40 {first}; $PROFILER history store --function leaf --format csv"));
    csv.expect_said(&format!("skipped {first}"));
    assert!(csv.stdout.starts_with("start,start_ns,duration_ns,host,self_ns,total_ns\n"));
    assert_eq!(csv.stdout.lines().count(), rows.len());
}

#[test]
fn retention_keeps_the_newest_windows_by_size_and_by_age() {
    for limit in ["--retain-size 4KiB", "--retain 300ms"] {
        let workspace = Workspace::with_chain();
        let outcome =
            workspace.succeed(&format!("$RECORD --store store --interval 100ms {limit} -- ./app 1.5"));
        let kept = workspace.stacks_where("store", "").total();
        assert!(0 < kept && kept < outcome.stat("recorded") * 3 / 4, "{limit}: {kept} of {}", outcome.stats);
        assert_eq!(workspace.read("store/profiler-store"), "1\n");
    }
}
