use std::time::Duration;

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, KeyValue};
use opentelemetry_proto::tonic::profiles::v1development::{ProfilesData, ResourceProfiles};
use profiler_profiles::examples::recording;
use profiler_profiles::{Label, Profile, ValueType};
use prost::Message;

use super::*;
use crate::export::{Address, Protocol};

/// A request has the fields of `ProfilesData`.
fn requests(window: &Profile, common: &[(&str, &str)], done: usize) -> Vec<ProfilesData> {
    let resource = common.iter().map(|&(key, value)| (key.into(), value.into())).collect();
    let protocol = Protocol::Otlp(OtlpOptions { resource, ..OtlpOptions::default() });
    let parts = protocol.split(window.clone(), done);
    parts.map(|part| Message::decode(&*protocol.encode(part, 1)).unwrap()).collect()
}

pub(super) fn request(window: &Profile, common: &[(&str, &str)]) -> ProfilesData {
    requests(window, common, 0).remove(0)
}

pub(super) fn attributes(resource: &ResourceProfiles) -> Vec<KeyValue> {
    resource.resource.clone().unwrap().attributes
}

pub(super) fn text(value: &Option<AnyValue>) -> Option<&str> {
    if let Value::StringValue(text) = value.as_ref()?.value.as_ref()? { Some(text) } else { None }
}

/// So many processes of one program, each with the same stacks.
fn workers(count: u32, stacks: &[String]) -> Profile {
    let mut window = recording(&stacks.iter().map(|stack| ("app", &**stack, 1)).collect::<Vec<_>>());
    window.compact();
    let samples = std::mem::take(&mut window.samples);
    window.label_sets.clear();
    for pid in 0..count {
        window.label_sets.push(vec![Label::text("comm", "app"), Label::text("pid", pid.to_string())]);
        window
            .samples
            .extend(samples.iter().map(|it| profiler_profiles::Sample { label_set: pid, ..it.clone() }));
    }
    window
}

/// How many milliseconds late each profile is dated, and its number of stacks.
fn dated(window: &Profile, done: usize) -> Vec<Vec<(i64, usize)>> {
    let date = |resource: &ResourceProfiles| {
        let profile = &resource.scope_profiles[0].profiles[0];
        ((profile.time_unix_nano as i64 - window.metadata.start_ns) / 1_000_000, profile.samples.len())
    };
    requests(window, &[], done)
        .iter()
        .map(|request| request.resource_profiles.iter().map(date).collect())
        .collect()
}

fn with_variables<T>(variables: &[(&str, &str)], work: impl FnOnce(OtlpEnvironment) -> T) -> T {
    let short = |name: &str| name.trim_start_matches("OTEL_").replace("EXPORTER_OTLP_", "");
    work(OtlpEnvironment(&|name| variables.iter().find(|(key, _)| *key == short(name)).map(|it| it.1.into())))
}

#[test]
fn a_function_has_its_start_line() {
    let mut window = recording(&[("a", "main", 1)]);
    window.functions[0].start_line = 5;
    assert_eq!(request(&window, &[]).dictionary.unwrap().function_table[1].start_line, 5);
}

#[test]
fn every_table_starts_with_zero_and_has_no_row_twice() {
    let window =
        recording(&[("a", "main;read@[kernel.kallsyms]", 1), ("b", "main;read@[kernel.kallsyms]", 2)]);
    let ProfilesData { resource_profiles: resources, dictionary } = request(&window, &[]);
    let tables = dictionary.unwrap();
    let firsts = [
        tables.mapping_table[0].encoded_len(),
        tables.location_table[0].encoded_len(),
        tables.function_table[0].encoded_len(),
        tables.attribute_table[0].encoded_len(),
        tables.stack_table[0].encoded_len(),
        tables.string_table[0].len(),
    ];
    assert_eq!((firsts, tables.link_table.len()), ([0; 6], 1));
    assert_eq!(
        [tables.mapping_table.len(), tables.location_table.len(), tables.function_table.len()],
        [3; 3]
    );
    let [first, second] = [0, 1].map(|index| &resources[index].scope_profiles[0].profiles[0]);
    assert_eq!(
        (first.samples[0].stack_index, second.samples[0].stack_index, tables.stack_table.len()),
        (1, 1, 2)
    );
    assert_eq!((first.profile_id.len(), first.profile_id == second.profile_id), (16, false));
    let leaf = &tables.location_table[tables.stack_table[1].location_indices[0] as usize];
    let frame_type = tables.attribute_table[leaf.attribute_indices[0] as usize].value.clone();
    assert_eq!(text(&frame_type), Some("kernel"));
}

#[test]
fn each_sample_type_that_the_period_does_not_imply_is_a_profile() {
    let sent = |window: &Profile| {
        let ProfilesData { resource_profiles, dictionary } = request(window, &[]);
        let strings = dictionary.unwrap().string_table;
        let profiles = resource_profiles[0].scope_profiles[0].profiles.iter().map(|profile| {
            let [kind, period] = [profile.sample_type, profile.period_type].map(Option::unwrap).map(|kind| {
                format!("{}/{}", strings[kind.type_strindex as usize], strings[kind.unit_strindex as usize])
            });
            format!("{kind} {:?} by {period}", profile.samples[0].values)
        });
        profiles.collect::<Vec<_>>()
    };
    let mut window = recording(&[("a", "main", 3)]);
    assert_eq!(sent(&window), ["samples/count [3] by cpu/nanoseconds"]);
    window.metadata.sample_types =
        vec![ValueType::wall(), ValueType::new("inuse_space", "bytes"), ValueType::samples()];
    window.metadata.period_type = Some(ValueType::wall());
    window.samples[0].values = vec![30, 4096, 3];
    let expected = ["inuse_space/bytes [4096] by wall/nanoseconds", "samples/count [3] by wall/nanoseconds"];
    assert_eq!(sent(&window), expected);
}

#[test]
fn the_environment_names_the_service_but_not_another_pod() {
    let mut window = recording(&[("a", "main", 1)]);
    let labels =
        [("k8s_pod", "web-1"), ("service_name", "web"), ("pid", "7"), ("thread", "t"), ("team", "x")];
    window.relabel(&labels.map(|(key, value)| (key.into(), value.into())), &[]);
    let common = [("k8s.pod.name", "profiler-1"), ("service.name", "shop"), ("team", "y"), ("zone", "z")];
    let attributes = attributes(&request(&window, &common).resource_profiles[0]);
    let show = |it: &KeyValue| match it.value.as_ref().and_then(|value| value.value.as_ref()) {
        Some(Value::StringValue(text)) => format!("{}={text:?} ", it.key),
        Some(Value::IntValue(number)) => format!("{}={number} ", it.key),
        other => panic!("{other:?}"),
    };
    assert_eq!(
        attributes.iter().map(show).collect::<String>(),
        r#"comm="a" k8s.pod.name="web-1" process.pid=7 service.name="shop" team="x" zone="z" "#
    );
}

#[test]
fn a_request_has_16000_stacks_and_no_two_profiles_of_a_series_share_a_millisecond() {
    let stacks: Vec<_> = (0..10_000).map(|it| format!("a{};b{}", it / 100, it % 100)).collect();
    let window = workers(2, &stacks);
    assert_eq!(dated(&window, 0), [vec![(0, 10_000), (1, 6000)], vec![(2, 4000)]]);
    assert_eq!(dated(&window, 16_000), [[(2, 4000)]]);
    // An earlier run may have had other limits.
    assert_eq!(dated(&window, 19_504), [[(3, 496)]]);
    assert_eq!(dated(&recording(&[("a", "main", 1), ("b", "main", 1)]), 0), [[(0, 1), (0, 1)]]);
}

#[test]
fn names_count_once_for_each_process_as_they_do_in_pyroscope() {
    let window = workers(50, &["x".repeat(50_000)]);
    assert_eq!(dated(&window, 0).iter().map(Vec::len).collect::<Vec<_>>(), [41, 9]);
}

#[test]
fn a_storm_of_processes_is_not_dated_into_the_next_window() {
    let mut window = workers(500, &["main".into()]);
    window.metadata.duration_ns = 400_000_000;
    let resources = request(&window, &[]).resource_profiles;
    let profiles = || resources.iter().map(|resource| &resource.scope_profiles[0].profiles[0]);
    assert_eq!(profiles().flat_map(|it| &it.samples).map(|it| it.values[0]).sum::<i64>(), 500);
    assert_eq!(dated(&window, 0), [(0..=200).map(|delay| (delay, 1)).collect::<Vec<_>>()]);
    assert_eq!([199, 200].map(|index| attributes(&resources[index]).len()), [2, 1]);
}

#[test]
fn attributes_leave_room_for_pyroscopes_own_and_ours_stay() {
    let mut window = recording(&[("a", "main", 1)]);
    let mut labels: Vec<_> = (0..40).map(|number| (format!("a{number}"), "é".repeat(2000))).collect();
    labels.extend(["systemd_unit", "__delta__"].map(|key| (key.into(), "x".into())));
    window.relabel(&labels, &[]);
    let attributes = attributes(&request(&window, &[]).resource_profiles[0]);
    let has = |key| attributes.iter().any(|it| it.key == key);
    assert!(attributes.len() == 26 && has("systemd_unit") && has("comm") && !has("__delta__"));
    assert_eq!(attributes.iter().filter_map(|it| text(&it.value)).map(str::len).max(), Some(2048));
}

#[test]
fn the_endpoint_follows_the_specification() {
    let uri = |variables: &[(&str, &str)], flag| {
        with_variables(variables, |environment| {
            let options = environment.options(None).unwrap();
            let address: Address = environment.address(flag, &options).unwrap();
            address.uri(if options.uses_grpc { "/grpc" } else { options.call().path }).unwrap().to_string()
        })
    };
    let (base, whole) = (("ENDPOINT", "http://a/b/"), ("PROFILES_ENDPOINT", "http://c/d"));
    assert_eq!(uri(&[base, ("PROFILES_ENDPOINT", "")], None), "http://a/b/v1development/profiles");
    assert_eq!(uri(&[base, whole], None), "http://c/d");
    assert_eq!(uri(&[base, whole], Some("http://e")), "http://e/v1development/profiles");
    let (grpc, bare) = (("PROTOCOL", "GRPC"), ("ENDPOINT", "a:1"));
    assert_eq!(uri(&[grpc], None), "http://localhost:4317/grpc");
    assert_eq!(uri(&[grpc, bare], None), "https://a:1/grpc");
    assert_eq!(uri(&[grpc, bare, ("INSECURE", "true")], None), "http://a:1/grpc");
}

#[test]
fn an_endpoint_alone_turns_export_on_unless_that_is_turned_off() {
    let is_on = |variables: &[(&str, &str)]| with_variables(variables, |it| it.names_collector());
    let endpoint = ("ENDPOINT", "http://a");
    assert!(is_on(&[endpoint]) && is_on(&[("PROFILES_EXPORTER", "otlp")]));
    assert!(!is_on(&[("SERVICE_NAME", "a")]) && !is_on(&[("ENDPOINT", " ")]));
    assert!(
        !is_on(&[endpoint, ("PROFILES_EXPORTER", "none")]) && !is_on(&[endpoint, ("SDK_DISABLED", "TRUE")])
    );
}

#[test]
fn lists_are_decoded_and_a_bad_value_names_its_variable() {
    let variables = [
        ("RESOURCE_ATTRIBUTES", "service.name=a, zone = x%2Cy=1,"),
        ("SERVICE_NAME", "b"),
        ("HEADERS", "Authorization=Basic%20YQ==,x-a=1"),
        ("TIMEOUT", "1500"),
        ("COMPRESSION", "none"),
    ];
    with_variables(&variables, |environment| {
        let options = environment.options(None).unwrap();
        assert_eq!(options.resource, [("service.name".into(), "b".into()), ("zone".into(), "x,y=1".into())]);
        assert_eq!((options.call().gzip, options.call().timeout), (false, Duration::from_millis(1500)));
        assert_eq!(environment.credentials().unwrap().headers[0].1, "Basic YQ==");
    });
    for (name, value) in
        [("PROTOCOL", "http/json"), ("TIMEOUT", "5s"), ("HEADERS", "a=b,hush"), ("HEADERS", "a=hush%0Ab")]
    {
        let outcome = with_variables(&[(name, value)], |it| it.options(None).and(it.credentials()).map(drop));
        let message = format!("{:#}", outcome.unwrap_err());
        assert!(
            message.starts_with(&format!("OTEL_EXPORTER_OTLP_{name}")) && !message.contains("hush"),
            "{message}"
        );
    }
}
