//! The timelines in JSON, as their viewers' own code reads them.

use profiler_tests::{Background, Stacks, Workspace, wait_until};
use serde_json::Value;

const ROOT: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/..");

/// The stacks in microseconds, each under its lane's name.
fn in_speedscope(workspace: &Workspace, file: &str) -> Stacks {
    Stacks::parse(&workspace.succeed(&format!("node '{ROOT}/tests/timeline/speedscope.mjs' {file}")).stdout)
}

/// The Firefox Profiler's command line, with a file loaded.
struct FirefoxProfiler<'a> {
    workspace: &'a Workspace,
    _daemon: Background,
}

impl<'a> FirefoxProfiler<'a> {
    /// Its own `load` gives the daemon only half a second to start.
    fn load(workspace: &'a Workspace, file: &str) -> Self {
        let daemon =
            workspace.start_workload(&format!("echo; {}", Self::command(&format!("--daemon {file}"))));
        let log = || std::fs::read_to_string(workspace.path("sessions/test.log")).unwrap_or_default();
        wait_until("the Firefox Profiler has read the file", || {
            assert!(!log().contains("[ERROR]"), "{}", log());
            log().contains("Profile loaded")
        });
        Self { workspace, _daemon: daemon }
    }

    fn ask(&self, query: &str) -> Value {
        serde_json::from_str(&self.workspace.succeed(&Self::command(&format!("{query} --json"))).stdout)
            .unwrap()
    }

    fn command(words: &str) -> String {
        format!(
            "PROFILER_CLI_SESSION_DIR=$PWD/sessions exec node '{ROOT}/node_modules/.bin/profiler-cli' {words} --session test"
        )
    }
}

#[test]
fn both_viewers_have_a_recordings_threads_stacks_and_times() {
    let workspace = Workspace::built("$CC $SRC/pool.c -o pool");
    let outcome = workspace.succeed("$RECORD -o firefox:f.json -o chrome:c.json -o run.pb.gz -- ./pool");
    let busy = outcome.stdout.lines().find_map(|line| line.strip_prefix("3 ")).unwrap();
    let script = format!("$PROFILER convert run.pb.gz --where tid={busy} --sample-type cpu -o -");
    let busy_ns = Stacks::parse(&workspace.succeed(&script).stdout).count("work");
    assert!(busy_ns > 200_000_000, "{busy_ns}");

    let spans = in_speedscope(&workspace, "c.json");
    let drawn_ns = 1000 * spans.count(&format!("pool·(pid·*),·pool·(tid·{busy}) .. start_thread work"));
    // Spans close small gaps between ticks, and never overlap.
    assert!(drawn_ns.abs_diff(busy_ns) < busy_ns / 10, "{busy_ns} ns:\n{spans}");

    let firefox = FirefoxProfiler::load(&workspace, "f.json");
    let threads = firefox.ask("thread list");
    let thread = &threads["threads"][0];
    assert_eq!(
        (thread["tid"].to_string().as_str(), thread["name"].as_str()),
        (busy, Some("pool")),
        "{threads}"
    );
    let query = format!("thread functions --thread {}", thread["threadHandle"].as_str().unwrap());
    let functions = firefox.ask(&query);
    let work = functions["functions"].as_array().unwrap().iter().find(|it| it["name"] == "work").unwrap();
    assert_eq!((&functions["weightType"], &work["library"]), (&"tracing-ms".into(), &"pool".into()));
    assert!(
        (work["totalSamples"].as_f64().unwrap() * 1e6 - busy_ns as f64).abs() < 1.0,
        "{busy_ns} ns: {work}"
    );
}

#[test]
fn converted_stacks_keep_their_shape_where_one_name_ends_and_begins_at_once() {
    let workspace = Workspace::empty();
    let folded = "main;a;f 3\nmain;f 2\nmain;f;f 1\nmain;say \"<b>\" 4\n";
    std::fs::write(workspace.path("in.folded"), folded).unwrap();
    workspace.succeed("$PROFILER convert in.folded -F 1000 -o chrome:c.json -o firefox:f.json");

    let spans = in_speedscope(&workspace, "c.json").0;
    let lines = spans
        .iter()
        .map(|(frames, time_us)| format!("{} {}\n", frames[1..].join(";"), *time_us as f64 / 1e3));
    assert_eq!(lines.collect::<String>(), folded);

    let answer = FirefoxProfiler::load(&workspace, "f.json").ask("thread functions --thread t-0");
    let times =
        |it: &Value| format!("{} {} {}", it["name"].as_str().unwrap(), it["selfSamples"], it["totalSamples"]);
    let mut functions: Vec<_> = answer["functions"].as_array().unwrap().iter().map(times).collect();
    functions.sort();
    assert_eq!(functions, ["a 0 3", "f 6 6", "main 0 10", "say \"<b>\" 4 4"]);
}

#[test]
fn a_wait_has_its_length_in_both_viewers_and_takes_no_cpu() {
    let workspace = Workspace::empty();
    workspace.succeed("$RECORD --wall -o firefox:f.json -o chrome:c.json -o run.pb.gz -- sleep 0.4");
    let folded = workspace.succeed("$PROFILER convert run.pb.gz --sample-type wall -o -").stdout;
    let asleep_ns = Stacks::parse(&folded).count("[sleeping]");
    assert!(asleep_ns > 300_000_000, "{folded}");

    let spans = in_speedscope(&workspace, "c.json");
    assert!(
        (1000 * spans.count("[sleeping]")).abs_diff(asleep_ns) < asleep_ns / 20,
        "{asleep_ns} ns:\n{spans}"
    );

    let firefox = FirefoxProfiler::load(&workspace, "f.json");
    let (threads, functions) = (firefox.ask("thread list"), firefox.ask("thread functions --thread t-0"));
    let wait =
        functions["functions"].as_array().unwrap().iter().find(|it| it["name"] == "[sleeping]").unwrap();
    assert!(
        (wait["selfSamples"].as_f64().unwrap() * 1e6 - asleep_ns as f64).abs() < 1.0,
        "{asleep_ns} ns: {wait}"
    );
    assert!(threads["threads"][0]["cpuMs"].as_f64().unwrap() < 100.0, "{threads}");
}
