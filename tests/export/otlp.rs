//! The real OpenTelemetry Collector.

use profiler_tests::{CHAIN, Cgroup, Container, Workspace};

use crate::servers::{Collector, Received, stacks_with};

#[test]
fn a_container_arrives_with_its_names_attributes_and_total_over_both_protocols() {
    let (workspace, cgroup) = (Workspace::with_chain(), Cgroup::create());
    let collector = Collector::configure(&workspace, false);
    let running = collector.start(&workspace);
    let container = Container::new(&cgroup, 'a', "app", &["0.5"]).in_pod("prod", "shop-1", "web");
    let grpc = format!("--otlp http://127.0.0.1:{} --otlp-protocol grpc", collector.grpc);
    let runs = [
        ("http", format!("OTEL_EXPORTER_OTLP_ENDPOINT=http://127.0.0.1:{}", collector.http), ""),
        ("grpc", String::new(), &grpc),
        ("gzip", "OTEL_EXPORTER_OTLP_COMPRESSION=gzip".into(), &grpc),
    ];
    let recorded = runs.map(|(run, variable, flags)| {
        let profiler = workspace.start_profiler(&format!(
            "exec env {variable} OTEL_RESOURCE_ATTRIBUTES=run={run} $RECORD -o out.pb.gz {flags} \
             --interval 400ms --cgroup {} --label zone=west",
            cgroup.path
        ));
        workspace.succeed(&container.script(&workspace));
        profiler.signal(libc::SIGTERM);
        let total = profiler.wait(&workspace).expect_status(0).expect_no_loss().stat("recorded");
        (run, total, workspace.stacks_where("out.pb.gz", "exe=app").total())
    });

    let received = Collector::stop(running, &workspace);
    for (run, total, of_app) in recorded {
        assert_eq!(stacks_with(&received, &[("run", run)]).total(), total, "{run}");
        let attributes = [
            ("run", run),
            ("zone", "west"),
            ("host.name", workspace.succeed("uname -n").stdout.leak().trim()),
            ("service.name", "web"),
            ("container.id", &container.id),
            ("container.name", "web"),
            ("k8s.pod.name", "shop-1"),
            ("k8s.namespace.name", "prod"),
            ("k8s.container.name", "web"),
            ("process.executable.name", "app"),
        ];
        let stacks = stacks_with(&received, &attributes);
        stacks.expect_whole(CHAIN);
        assert_eq!(stacks.total(), of_app, "{run}");
    }
    let has_pid = |it: &Received| it.labels["process.pid"].parse::<u32>().is_ok();
    assert!(received.iter().all(has_pid));
}

#[test]
fn a_wrong_url_is_explained_and_its_windows_go_to_the_right_one() {
    let workspace = Workspace::with_chain();
    let collector = Collector::configure(&workspace, false);
    let (running, Collector { http, grpc }) = (collector.start(&workspace), collector);
    let record = |url: String| format!("$RECORD --spool spool --otlp {url} -- ./app 0.05");
    workspace.run(&record(format!("127.0.0.1:{http}"))).expect_status(2).expect_said("start with http://");
    let mut recorded = 0;
    for (url, words) in [
        (format!("http://127.0.0.1:{grpc}"), "add --otlp-protocol grpc"),
        (format!("http://127.0.0.1:{http} --otlp-protocol grpc"), "is this a gRPC port?"),
        (format!("https://127.0.0.1:{http}"), "use http://"),
        (format!("http://127.0.0.1:{http}"), "Sending to otlp"),
    ] {
        let outcome = workspace.succeed(&record(url));
        outcome.expect_said(words);
        recorded += outcome.stat("recorded");
    }
    assert_eq!(stacks_with(&Collector::stop(running, &workspace), &[]).total(), recorded);
}

const CERTIFICATES: &str = r#"
    make() { openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 \
        -subj "/CN=$1" -keyout "$1.key" -out "$1.pem" "${@:2}" 2>/dev/null; }
    make ca; make stranger
    signed=(-CA ca.pem -CAkey ca.key -addext basicConstraints=CA:FALSE)
    make server "${signed[@]}" -addext subjectAltName=IP:127.0.0.1; make client "${signed[@]}""#;

#[test]
fn a_self_signed_server_is_trusted_only_by_its_own_certificate_and_name() {
    let workspace = Workspace::with_chain();
    workspace.succeed(&format!("{CERTIFICATES}; make server -addext subjectAltName=IP:127.0.0.1"));
    let collector = Collector::configure(&workspace, true);
    let _running = collector.start(&workspace);
    let flags = [(1, "127.0.0.1", "server"), (2, "127.0.0.1", "stranger"), (3, "localhost", "server")].map(
        |(number, host, ca)| {
            format!(
                "--otlp https://{host}:{} --otlp-ca {number}:{ca}.pem --otlp-cert {number}:both.pem",
                collector.http
            )
        },
    );
    let outcome = workspace.succeed(&format!(
        "cat client.pem client.key > both.pem; $RECORD {} --spool spool -- ./app 0.1",
        flags.join(" ")
    ));
    assert_eq!([0, 1, 2].map(|index| outcome.stats["collectors"][index]["sent"].clone()), [1, 0, 0]);
    outcome.expect_said("invalid peer certificate: UnknownIssuer");
    outcome.expect_said("certificate not valid for name \"localhost\"");
}

#[test]
fn tls_trusts_only_its_ca_presents_a_certificate_and_follows_replaced_files() {
    let workspace = Workspace::with_chain();
    workspace.succeed(CERTIFICATES);
    let collector = Collector::configure(&workspace, true);
    let running = collector.start(&workspace);
    let identity = "--otlp-cert client.pem --otlp-key client.key";
    let flags = format!("--otlp https://127.0.0.1:{} {identity}", collector.http);
    let by_system = workspace.succeed(&format!("SSL_CERT_FILE=ca.pem $RECORD {flags} -- ./app 0.2"));

    let mut workload = workspace.start_workload("cp stranger.pem trusted.pem; exec ./app 600 gate");
    let mut profiler = workspace.start_profiler(&format!(
        "OTEL_SERVICE_NAME=shop exec $RECORD --interval 200ms --pid {} --otlp-protocol grpc \
         --otlp 127.0.0.1:{} --otlp-ca trusted.pem {identity}",
        workload.pid(),
        collector.grpc
    ));
    workload.release();
    let warning = format!("warning: otlp at https://127.0.0.1:{}", collector.grpc);
    profiler.wait_for_line(&format!("{warning} failed, and will be tried again: invalid peer certificate"));
    workspace.succeed("cp ca.pem new.pem; mv new.pem trusted.pem");
    profiler.wait_for_line(&format!("{warning} works again"));
    let by_flag = profiler.interrupt(&workspace);

    let received = Collector::stop(running, &workspace);
    assert_eq!(stacks_with(&received, &[]).total(), by_system.stat("recorded") + by_flag.stat("recorded"));
    assert_eq!(stacks_with(&received, &[("service.name", "shop")]).total(), by_flag.stat("recorded"));
}

#[test]
fn a_binary_without_a_build_id_is_known_by_its_hash_after_a_stay_in_the_spool() {
    let workspace = Workspace::built("$CC $SRC/chain.c -Wl,--build-id=none -o app");
    let collector = Collector::configure(&workspace, false);
    let running = collector.start(&workspace);
    workspace
        .succeed(&format!("$RECORD --spool spool --otlp http://127.0.0.1:{} -- ./app 0.2", collector.http));
    stacks_with(&Collector::stop(running, &workspace), &[]).expect_whole(CHAIN);
    let file = std::fs::read(workspace.path("app")).unwrap();
    let hashed = [&file[..4096], &file[file.len() - 4096..], &(file.len() as u64).to_be_bytes()].concat();
    std::fs::write(workspace.path("hashed"), hashed).unwrap();
    let hash = workspace.succeed("sha256sum hashed | head -c 32").stdout;
    let received = workspace.read("otlp.json");
    assert!(
        received.contains("process.executable.build_id.htlhash") && received.contains(&hash),
        "{received}"
    );
}
