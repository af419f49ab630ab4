//! What the profiles specification and the semantic conventions ask of a request.

use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::profiles::v1development::{ProfilesData, ProfilesDictionary};
use profiler_profiles::examples::recording;
use profiler_profiles::{Label, Profile, Sample};

use super::tests::{attributes, request, text};

/// The attributes as `KEY=VALUE`, with texts in quotes.
fn show(tables: &ProfilesDictionary, indices: &[i32]) -> String {
    let pairs = indices.iter().map(|&index| {
        let attribute = &tables.attribute_table[index as usize];
        let key = &tables.string_table[attribute.key_strindex as usize];
        match attribute.value.clone().unwrap().value.unwrap() {
            Value::StringValue(text) => format!("{key}={text:?}"),
            Value::IntValue(number) => format!("{key}={number}"),
            other => panic!("{other:?}"),
        }
    });
    pairs.collect::<Vec<_>>().join(" ")
}

fn without_build_id(window: &mut Profile, path: &str, htlhash: &str) {
    for mapping in window.mappings.iter_mut().filter(|mapping| mapping.path == path) {
        (mapping.build_id, mapping.htlhash) = (String::new(), htlhash.into());
    }
}

#[test]
fn every_mapping_has_a_build_id_and_every_frame_its_most_precise_type() {
    let mut window = recording(&[("a", "main;serve@go;parse;read@[kernel.kallsyms]", 1)]);
    without_build_id(&mut window, "/opt/go", "f00d");
    without_build_id(&mut window, "[kernel.kallsyms]", "");
    for (name, file) in [("main", "main.c"), ("serve", "net/http/server.go"), ("parse", "src/lib.rs")] {
        window.functions.iter_mut().find(|function| function.name == name).unwrap().file = file.into();
    }
    let tables = request(&window, &[]).dictionary.unwrap();
    let frames = tables.stack_table[1].location_indices.iter().map(|&index| {
        let location = &tables.location_table[index as usize];
        let mapping = &tables.mapping_table[location.mapping_index as usize];
        show(&tables, &[&location.attribute_indices[..], &mapping.attribute_indices].concat())
    });
    assert_eq!(
        frames.collect::<Vec<_>>(),
        [
            r#"profile.frame.type="kernel""#,
            r#"profile.frame.type="rust" process.executable.build_id.gnu="ab12""#,
            r#"profile.frame.type="go" process.executable.build_id.htlhash="f00d""#,
            r#"profile.frame.type="native" process.executable.build_id.gnu="ab12""#,
        ]
    );
    assert!(tables.mapping_table[1..].iter().all(|mapping| mapping.attribute_indices.len() == 1));
}

#[test]
fn no_two_samples_have_the_same_stack_and_attributes() {
    let mut window = recording(&[("a", "read@[kernel.kallsyms]", 1), ("a", "read@[kernel.kallsyms]", 2)]);
    without_build_id(&mut window, "[kernel.kallsyms]", "");
    window.locations.iter_mut().zip(1..).for_each(|(location, address)| location.address = address);
    let resources = request(&window, &[]).resource_profiles;
    let samples = &resources[0].scope_profiles[0].profiles[0].samples;
    assert_eq!(samples.iter().map(|sample| &sample.values[..]).collect::<Vec<_>>(), [[3]]);
}

#[test]
fn the_threads_of_a_process_share_its_resource() {
    let mut window = recording(&[("a", "main", 1)]);
    let labels =
        |tid| vec![Label::text("pid", "7"), Label::text("thread", "worker"), Label::text("tid", tid)];
    window.label_sets = vec![labels("8"), labels("9")];
    window.samples.push(Sample { label_set: 1, ..window.samples[0].clone() });
    let ProfilesData { resource_profiles: resources, dictionary } = request(&window, &[]);
    assert_eq!((resources.len(), attributes(&resources[0]).len()), (1, 1));
    let samples = resources[0].scope_profiles[0].profiles[0].samples.iter();
    assert_eq!(
        samples.map(|it| show(dictionary.as_ref().unwrap(), &it.attribute_indices)).collect::<Vec<_>>(),
        [r#"thread.name="worker" thread.id=8"#, r#"thread.name="worker" thread.id=9"#]
    );
}

#[test]
fn a_resource_has_its_schema_its_cgroups_line_and_the_number_of_dropped_attributes() {
    let mut window = recording(&[("a", "main", 1)]);
    let mut labels: Vec<_> = (0..30).map(|number| (format!("a{number}"), "x".into())).collect();
    labels.push(("cgroup".into(), "/web.service".into()));
    window.relabel(&labels, &[]);
    let sent = request(&window, &[]).resource_profiles.remove(0);
    assert!(sent.schema_url.starts_with("https://opentelemetry.io/schemas/"));
    assert_eq!(sent.scope_profiles[0].schema_url, sent.schema_url);
    let resource = sent.resource.unwrap();
    assert_eq!((resource.attributes.len(), resource.dropped_attributes_count), (26, 6));
    let cgroup = resource.attributes.iter().find(|it| it.key == "process.linux.cgroup").unwrap();
    assert_eq!(text(&cgroup.value), Some("0::/web.service"));
}
