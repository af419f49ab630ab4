use clap::Parser;
use profiler_profiles::examples::recording;
use profiler_service::web::Metrics;
use profiler_testing::receiver::Receiver;

use super::*;

#[derive(Parser)]
struct Line {
    #[command(flatten)]
    arguments: CollectorArguments,
}

fn collectors(line: &str, headers_variable: &str) -> Result<Vec<Collector>> {
    let arguments = Line::try_parse_from(["profiler"].into_iter().chain(line.split_whitespace()))?.arguments;
    let variable = |name: &str| (name == "OTEL_EXPORTER_OTLP_HEADERS").then(|| headers_variable.into());
    arguments.collectors(&OtlpEnvironment(&variable))
}

#[test]
fn a_credential_reaches_only_its_own_collector() {
    let receivers = [(); 3].map(|()| Receiver::start());
    let [first, second, third] = receivers.each_ref().map(|receiver| &receiver.url);
    let line = format!(
        "--otlp {first} --otlp {second} --otlp-header 1:x-flag=one --otlp-header 2:x-flag=two,2 \
         --pyroscope {third} --pyroscope-header x-flag=three --pyroscope-max-age 3650d"
    );
    let exporter = Exporter::start(collectors(&line, "x-flag=lost,x-variable=1").unwrap(), None).unwrap();
    let mut window = recording(&[("app", "main", 1)]);
    window.metadata.duration_ns = 1;
    window.metadata.start_ns = profiler_support::clock::unix_ns();
    exporter.submit(&window);
    let sent = receivers.each_ref().map(|receiver| {
        let head = receiver.next().accept().head;
        head.lines().filter(|line| line.starts_with("x-")).collect::<Vec<_>>().join(" ")
    });
    assert_eq!(sent, ["x-flag: one x-variable: 1", "x-flag: two,2", "x-flag: three"]);

    exporter.finish(Duration::from_secs(30));
    let mut metrics = Metrics::default();
    exporter.counts().iter().for_each(|counts| counts.write_metrics(&mut metrics));
    assert!(
        metrics
            .into_text()
            .contains("profiler_export_windows_total{collector=\"otlp2\",result=\"sent\"} 1\n")
    );
}

#[test]
fn a_mistake_is_named_without_its_secret() {
    for (line, message) in [
        ("--parca me:hush@a:7070", "--parca: the URL must start with http:// or https://"),
        ("--otlp http://a --otlp-header hush", "--otlp-header: expected NAME=VALUE"),
        ("--otlp http://a --otlp-header content-type=hush", "the header content-type cannot be set"),
        ("--otlp http://a --otlp http://b --otlp-header a=hush", "must start with whose it is, 1: to 2:"),
        ("--otlp http://a --parca-header a=hush", "--parca-header needs --parca"),
        ("--otlp-token-file /dev/null", "--otlp-token-file needs --otlp"),
        ("--pyroscope http://a --pyroscope-token-file /dev/null", "the token in /dev/null: it is empty"),
        ("--parca http://a --parca-ca /dev/null", "its URL must be https://"),
        ("--parca https://a --parca-ca /dev/null", "/dev/null holds no PEM certificate"),
        ("--parca https://a --parca-ca /dev/zero", "larger than the limit of 4 MiB"),
    ] {
        let error = format!("{:#}", collectors(line, "").err().unwrap());
        assert!(error.ends_with(message) && !error.contains("hush"), "{error}");
    }
    assert!(collectors("--spool unused", "").unwrap().is_empty());
}

#[test]
fn a_store_brings_a_spool_unless_a_flag_says_otherwise() {
    let spool = |line: &str, store: Option<&str>| {
        let arguments = Line::parse_from(["profiler"].into_iter().chain(line.split_whitespace())).arguments;
        arguments.spool_folder(store.map(Path::new))
    };
    assert!(matches!(spool("", Some("store")), Some(SpoolFolder::InStore { .. })));
    assert_eq!([spool("", None), spool("--no-spool", Some("store"))], [None, None]);
    // The later flag wins, so that the command line overrides a settings file.
    assert_eq!(spool("--spool a --no-spool", Some("store")), None);
    assert_eq!(spool("--no-spool --spool a", Some("store")), Some(SpoolFolder::Given("a".into())));
}
