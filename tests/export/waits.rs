//! With `--wall`, each server gets the waits under the name that it knows.

use profiler_tests::Workspace;

use crate::servers::{Collector, Received, StandIn, of_type};

const PERIOD_NS: u64 = 1_000_000_000 / 499;

#[test]
fn every_server_gets_all_cpu_time_and_all_waits_under_its_own_names() {
    let workspace = Workspace::with_chain();
    let (stand_in, collector) = (StandIn::start(&workspace), Collector::configure(&workspace, false));
    let running = collector.start(&workspace);
    workspace.succeed(&format!(
        "$PROFILER --wall -F 499 -o out.pb.gz --stats stats.json --interval 300ms --otlp http://127.0.0.1:{} {} \
         --pyroscope-header X-Scope-OrgID=team -- sh -c './app 0.2; sleep 0.5'",
        collector.http,
        stand_in.flags()
    ));
    running.interrupt(&workspace);
    let [cpu, off_cpu, wall] = ["cpu", "off_cpu", "wall"].map(|name| {
        let printed =
            workspace.succeed(&format!("$PROFILER top out.pb.gz --idle --sample-type {name} --format json"));
        serde_json::from_str::<serde_json::Value>(&printed.stdout).unwrap()["total"].as_u64().unwrap()
    });
    assert!(cpu > 0 && wall > off_cpu && off_cpu >= 400_000_000, "{cpu} {off_cpu} {wall}");
    let stats: serde_json::Value = serde_json::from_str(&workspace.read("stats.json")).unwrap();
    let windows = stats["collectors"][0]["sent"].as_u64().unwrap();

    let otlp = Collector::received_of_any_type(&workspace);
    let [parca, pyroscope] =
        ["parca", "pyroscope"].map(|name| StandIn::received_of_any_type(&workspace, name));
    for (received, cpu_type, wait_type, wait_total) in [
        // Pyroscope takes waits over OTLP only without a period.
        (&otlp, "samples/count by cpu/nanoseconds", "off_cpu/nanoseconds by /", off_cpu),
        (
            &parca,
            "parca_agent:samples:count:cpu:nanoseconds:delta",
            "parca_agent:wallclock:nanoseconds:samples:count:delta",
            off_cpu,
        ),
        (&pyroscope, "cpu:nanoseconds", "wall:nanoseconds", wall),
    ] {
        let (running, waiting) = (of_type(received, cpu_type), of_type(received, wait_type));
        // Each window's CPU time is rounded to whole samples.
        let sent_cpu = running.total() * PERIOD_NS;
        assert!(sent_cpu.abs_diff(cpu) <= windows * PERIOD_NS, "{cpu_type}: {sent_cpu} of {cpu}");
        assert_eq!(waiting.total(), wait_total, "{wait_type}");
        running.expect_none("[sleeping]");
        waiting.expect_some("*nanosleep* .. [sleeping]");
    }
    for Received { types, labels, .. } in &pyroscope {
        assert_eq!(labels["__name__"], if types == &["wall:nanoseconds"] { "wall" } else { "process_cpu" });
    }
}
