//! Turns a sample's labels into the attributes of its resource.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use profiler_profiles::{Label, LabelValue};

use super::OtlpOptions;
use crate::export::labels::{MAX_LABELS, fit, is_ours};

/// Labels that the semantic conventions have a name for. Any other keeps its own.
const CONVENTIONS: [(&str, &str); 14] = [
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
    ("ecs_task_family", "aws.ecs.task.family"),
    ("ecs_task_id", "aws.ecs.task.id"),
    ("ecs_task_revision", "aws.ecs.task.revision"),
];
/// For all others a sample's own label wins: in a pod, the environment often describes the profiler's pod.
const ENVIRONMENT_WINS: [&str; 2] = ["service.name", "host.name"];
/// Pyroscope adds these to a resource's attributes, and refuses a name that comes twice.
const ADDED: [&str; 4] = ["__name__", "__delta__", "__otel__", "service_name"];
/// The label that counts those for which there was no room. No attribute may have an empty key.
pub const DROPPED: &str = "";

/// The labels `thread` and `tid` stay as they are, since they go on the sample.
pub fn relabel(labels: &mut Vec<Label>, options: &OtlpOptions) {
    labels.sort_by_key(|label| !is_ours(&label.key));
    let mut attributes = IndexMap::<&str, _, RandomState>::default();
    for label in labels.iter() {
        // A label that is given by its conventional name is the user's own, and wins.
        match CONVENTIONS.iter().find(|(key, _)| *key == label.key) {
            // The conventions want the cgroup as `/proc/PID/cgroup` has it.
            Some(&("cgroup", name)) => {
                let start = options.cgroup_line_start.as_deref().unwrap_or("0::");
                attributes.entry(name).or_insert(format!("{start}{}", label.value.text()).into());
            }
            Some(&(_, name)) => _ = attributes.entry(name).or_insert(label.value.text()),
            None => _ = attributes.insert(&label.key, label.value.text()),
        }
    }
    for (key, value) in &options.resource {
        let is_own = |label: &Label| label.key == *key;
        if !attributes.contains_key(&**key)
            || ENVIRONMENT_WINS.contains(&&**key) && !labels.iter().any(is_own)
        {
            attributes.insert(key, value.into());
        }
    }
    attributes.retain(|key, text| !key.is_empty() && !text.is_empty());
    let count = attributes.len();
    let attributes = attributes.into_iter().map(|(key, text)| match text.parse() {
        Ok(value) if key == "process.pid" => {
            Label { key: key.into(), value: LabelValue::Number { value, unit: String::new() } }
        }
        _ if ADDED.contains(&key) => Label::text(format!("label_{key}"), text),
        _ => Label::text(key, text),
    });
    *labels = fit(attributes, MAX_LABELS - ADDED.len());
    if labels.len() < count {
        labels.insert(0, Label::text(DROPPED, (count - labels.len()).to_string()));
    }
}
