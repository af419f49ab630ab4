//! Pyroscope's `Push` and Parca's `WriteRaw`. Both carry pprof files under the labels of a series.

use bytes::Bytes;
use profiler_profiles::{Label, Metadata, Profile, ValueType};
use prost::Message;

use super::labels::{MAX_LABELS, fit, is_ours};
use super::split::Part;
use crate::encoded::encode;

/// Each value of these makes a series, so they are sent only when asked for.
const OPTIONAL_LABELS: [&str; 3] = ["pid", "thread", "tid"];
/// `__name__` and `service_name` may still be to come.
const ROOM: usize = MAX_LABELS - 2;

/// Leaves only labels that both servers accept.
pub fn relabel(labels: &mut Vec<Label>, wanted: &[String]) {
    labels.retain(|label| !OPTIONAL_LABELS.contains(&&*label.key) || wanted.contains(&label.key));
    // Where two names become one, the one that was so already wins.
    labels.sort_by_cached_key(|it| (!is_ours(&it.key), strict_name(&it.key) != it.key));
    *labels = fit(labels.iter().map(|label| Label::text(strict_name(&label.key), label.value.text())), ROOM);
}

/// `[a-zA-Z_][a-zA-Z0-9_]*`, and not one of the servers' own, which start with `__`.
fn strict_name(key: &str) -> String {
    let mut name: String = key.chars().map(|it| if it.is_ascii_alphanumeric() { it } else { '_' }).collect();
    if name.is_empty() || name.starts_with("__") || name.starts_with(|first: char| first.is_ascii_digit()) {
        name.insert_str(0, "label_");
    }
    name
}

/// Moves the labels that all samples have to the series, and adds `defaults` where there is no such label.
fn series(mut profile: Profile, defaults: &[(&str, &str)]) -> (Vec<Pair>, Bytes) {
    let mut shared = profile.label_sets.first().cloned().unwrap_or_default();
    shared.retain(|label| profile.label_sets.iter().all(|set| set.contains(label)));
    profile.label_sets.iter_mut().for_each(|set| set.retain(|label| !shared.contains(label)));
    for &(name, value) in defaults {
        if !value.is_empty() && shared.iter().all(|label| label.key != name) {
            shared.push(Label::text(name, value));
        }
    }
    shared.sort();
    let file = encode(&profile);
    (shared.iter().map(|it| Pair { name: it.key.clone(), value: it.value.text().into() }).collect(), file)
}

/// The first part of Pyroscope's profile type. Its page knows CPU time as `process_cpu`, and knows `memory`.
fn pyroscope_name(metadata: &Metadata) -> String {
    let measured =
        metadata.default_type().filter(|kind| !kind.is_samples()).or(metadata.period_type.as_ref());
    match measured {
        Some(kind) if kind.is_cpu() => "process_cpu".into(),
        Some(kind) if kind.is_bytes() => "memory".into(),
        Some(kind) => strict_name(&kind.name),
        None => "samples".into(),
    }
}

pub fn encode_push(part: Part, ids: &mut fastrand::Rng) -> Vec<u8> {
    let series = part.profiles().map(|profile| {
        let name = pyroscope_name(&profile.metadata);
        let mut defaults = vec![("__name__", &*name), ("service_name", "unknown_service")];
        // Pyroscope would take it for a running total, as Go's is, and subtract the previous profile.
        if profile.metadata.default_type() == Some(&ValueType::alloc_space()) {
            defaults.push(("__delta__", "false"));
        }
        let (labels, file) = series(profile, &defaults);
        PushSeries { labels, samples: vec![RawSample { file, id: uuid(ids) }] }
    });
    PushRequest { series: series.collect() }.encode_to_vec()
}

pub fn encode_write_raw(part: Part) -> Vec<u8> {
    let series = part.profiles().map(|profile| {
        let host = profile.text_label(&profile.samples[0], "host").unwrap_or_default().to_owned();
        // The names for which Parca's page has presets.
        let is_memory = profile.metadata.default_type().is_some_and(ValueType::is_bytes);
        let name = if is_memory { "memory" } else { "parca_agent" };
        let (labels, file) = series(profile, &[("__name__", name), ("node", &host)]);
        let samples = vec![RawSample { file, id: String::new() }];
        WriteRawSeries { labels: Some(LabelSet { labels }), samples }
    });
    WriteRawRequest { series: series.collect() }.encode_to_vec()
}

fn uuid(ids: &mut fastrand::Rng) -> String {
    let (first, last) = (ids.u32(..), ids.u64(..1 << 48));
    let (second, third, fourth) = (ids.u16(..), ids.u16(0x4000..0x5000), ids.u16(0x8000..0xc000));
    format!("{first:08x}-{second:04x}-{third:04x}-{fourth:04x}-{last:012x}")
}

#[derive(Message)]
struct PushRequest {
    #[prost(message, repeated, tag = "1")]
    series: Vec<PushSeries>,
}

#[derive(Message)]
struct PushSeries {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Pair>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<RawSample>,
}

#[derive(Message)]
struct WriteRawRequest {
    #[prost(message, repeated, tag = "2")]
    series: Vec<WriteRawSeries>,
}

#[derive(Message)]
struct WriteRawSeries {
    #[prost(message, optional, tag = "1")]
    labels: Option<LabelSet>,
    #[prost(message, repeated, tag = "2")]
    samples: Vec<RawSample>,
}

#[derive(Message)]
struct LabelSet {
    #[prost(message, repeated, tag = "1")]
    labels: Vec<Pair>,
}

#[derive(Message)]
struct Pair {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(string, tag = "2")]
    value: String,
}

#[derive(Message)]
struct RawSample {
    #[prost(bytes = "bytes", tag = "1")]
    file: Bytes,
    /// Empty for Parca, whose second field is another.
    #[prost(string, tag = "2")]
    id: String,
}

#[cfg(test)]
mod tests {
    use super::*;

    fn relabelled(labels: &[(&str, &str)], wanted: &[String]) -> String {
        let mut labels = labels.iter().map(|&(key, value)| Label::text(key, value)).collect();
        relabel(&mut labels, wanted);
        labels.iter().map(|label| format!("{}={} ", label.key, label.value.text())).collect()
    }

    #[test]
    fn pyroscope_gets_the_name_of_what_is_measured() {
        let mut metadata = profiler_profiles::examples::recording(&[]).metadata;
        assert_eq!(pyroscope_name(&metadata), "process_cpu");
        metadata.sample_types.push(profiler_profiles::ValueType::new("cache-misses", "count"));
        assert_eq!(pyroscope_name(&metadata), "cache_misses");
    }

    #[test]
    fn pid_and_thread_go_only_when_asked_for() {
        let labels = [("comm", "a"), ("pid", "1"), ("thread", "t"), ("tid", "2")];
        assert_eq!(relabelled(&labels, &[]), "comm=a ");
        assert_eq!(relabelled(&labels, &["thread".into()]), "comm=a thread=t ");
    }

    #[test]
    fn names_become_strict_and_distinct_and_ours_stay() {
        let odd = [("a.b", "1"), ("a_b", "2"), ("__name__", "3"), ("9ö", "4"), ("empty", "")];
        assert_eq!(relabelled(&odd, &[]), "a_b=2 label_9_=4 label___name__=3 ");
        let keys: Vec<_> =
            (0..40).map(|number| format!("a{number}")).chain(["systemd_unit".into()]).collect();
        let many = relabelled(&keys.iter().map(|key| (&**key, "x")).collect::<Vec<_>>(), &[]);
        assert_eq!((many.matches('=').count(), many.contains("systemd_unit")), (28, true));
    }
}
