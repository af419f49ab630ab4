//! Pyroscope's limits on labels. They hold for every protocol, since any collector may pass profiles on to it.

use profiler_profiles::{Label, LabelValue};

use super::split::shorten;

/// Of a series, with those that the server adds.
pub const MAX_LABELS: usize = 30;
const MAX_NAME_BYTES: usize = 1024;
const MAX_VALUE_BYTES: usize = 2048;
/// What stays when there are too many.
const OURS: [&str; 20] = [
    "service_name",
    "host",
    "comm",
    "exe",
    "pid",
    "thread",
    "tid",
    "cgroup",
    "systemd_unit",
    "container_id",
    "container_name",
    "k8s_pod",
    "k8s_pod_uid",
    "k8s_namespace",
    "k8s_container",
    "ecs_cluster",
    "ecs_container",
    "ecs_task_family",
    "ecs_task_id",
    "ecs_task_revision",
];

pub fn is_ours(key: &str) -> bool {
    OURS.contains(&key)
}

/// Keeps the first `room` labels that have a value and a name of their own, and cuts what is too long.
pub fn fit(labels: impl Iterator<Item = Label>, room: usize) -> Vec<Label> {
    let mut kept: Vec<Label> = Vec::new();
    for mut label in labels {
        shorten(&mut label.key, MAX_NAME_BYTES);
        match &mut label.value {
            LabelValue::Text(text) if text.is_empty() => continue,
            LabelValue::Text(text) => shorten(text, MAX_VALUE_BYTES),
            LabelValue::Number { .. } => {}
        }
        if kept.len() < room && kept.iter().all(|other| other.key != label.key) {
            kept.push(label);
        } else {
            static ONCE: std::sync::Once = std::sync::Once::new();
            ONCE.call_once(|| {
                log::warn!(
                    "a collector does not get the label {}: it takes {room}, with distinct names",
                    label.key
                );
            });
        }
    }
    kept.sort();
    kept
}
