//! Turns a sample's labels into the attributes of its resource.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use profiler_profiles::{Label, LabelValue};

use crate::export::labels::{MAX_LABELS, fit, is_ours};

/// Labels that the semantic conventions have a name for. Any other keeps its own.
const CONVENTIONS: [(&str, &str); 11] = [
    ("service_name", "service.name"),
    ("host", "host.name"),
    ("pid", "process.pid"),
    ("exe", "process.executable.name"),
    ("cgroup", "process.linux.cgroup"),
    ("container_id", "container.id"),
    ("container_name", "container.name"),
    ("k8s_pod", "k8s.pod.name"),
    ("k8s_pod_uid", "k8s.pod.uid"),
    ("k8s_namespace", "k8s.namespace.name"),
    ("k8s_container", "k8s.container.name"),
];
/// For all others a sample's own label wins: in a pod, the environment often describes the profiler's pod.
const ENVIRONMENT_WINS: [&str; 2] = ["service.name", "host.name"];
/// Pyroscope adds these to a resource's attributes, and refuses a name that comes twice.
const ADDED: [&str; 4] = ["__name__", "__delta__", "__otel__", "service_name"];

/// `common` comes from the environment. The label `thread` stays as it is, since it goes on the sample.
pub fn relabel(labels: &mut Vec<Label>, common: &[(String, String)]) {
    labels.sort_by_key(|label| !is_ours(&label.key));
    let mut attributes = IndexMap::<&str, _, RandomState>::default();
    for label in labels.iter() {
        // A label that is given by its conventional name is the user's own, and wins.
        match CONVENTIONS.iter().find(|(key, _)| *key == label.key) {
            Some(&(_, name)) => _ = attributes.entry(name).or_insert(label.value.text()),
            None => _ = attributes.insert(&label.key, label.value.text()),
        }
    }
    for (key, value) in common {
        let is_own = |label: &Label| label.key == *key;
        if !attributes.contains_key(&**key)
            || ENVIRONMENT_WINS.contains(&&**key) && !labels.iter().any(is_own)
        {
            attributes.insert(key, value.into());
        }
    }
    let attributes = attributes.into_iter().map(|(key, text)| match text.parse() {
        Ok(value) if key == "process.pid" => {
            Label { key: key.into(), value: LabelValue::Number { value, unit: String::new() } }
        }
        _ if ADDED.contains(&key) => Label::text(format!("label_{key}"), text),
        _ => Label::text(key, text),
    });
    *labels = fit(attributes, MAX_LABELS - ADDED.len());
}
