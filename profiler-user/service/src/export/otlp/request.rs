//! Encodes one export request.

use foldhash::fast::RandomState;
use indexmap::IndexMap;
use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::profiles::v1development as otlp;
use opentelemetry_proto::tonic::resource::v1::Resource;
use profiler_profiles::{Label, LabelValue, Profile};
use prost::Message;

use super::attributes::DROPPED;
use super::tables::Tables;
use crate::export::split::{distinct_columns, is_of_thread};

/// The version of the semantic conventions that the attributes follow.
const SCHEMA_URL: &str = "https://opentelemetry.io/schemas/1.43.0";

/// Each piece is one process, whose labels have been through [`super::relabel`].
pub fn encode(pieces: &[Profile], ids: &mut fastrand::Rng) -> Vec<u8> {
    let (mut tables, mut resource_profiles) = (Tables::default(), Vec::new());
    for piece in pieces {
        let (name, version) = ("profiler".into(), env!("CARGO_PKG_VERSION").into());
        let scope = Some(InstrumentationScope { name, version, ..Default::default() });
        let profiles = profiles(piece, &mut tables, ids);
        resource_profiles.push(otlp::ResourceProfiles {
            resource: Some(resource(&piece.label_sets[0])),
            scope_profiles: vec![otlp::ScopeProfiles { scope, profiles, schema_url: SCHEMA_URL.into() }],
            schema_url: SCHEMA_URL.into(),
        });
    }
    ExportProfilesServiceRequest { resource_profiles, dictionary: Some(tables.finish()) }.encode_to_vec()
}

fn resource(labels: &[Label]) -> Resource {
    let mut resource = Resource::default();
    for label in labels.iter().filter(|label| !is_of_thread(label)) {
        if label.key == DROPPED {
            resource.dropped_attributes_count = label.value.text().parse().unwrap_or(0);
        } else {
            resource.attributes.push(attribute(label));
        }
    }
    resource
}

/// An OTLP profile has one sample type, so each column of the piece makes one.
fn profiles(piece: &Profile, tables: &mut Tables, ids: &mut fastrand::Rng) -> Vec<otlp::Profile> {
    let metadata = &piece.metadata;
    let locations: Vec<_> = piece.locations.iter().map(|location| tables.location(piece, location)).collect();
    let threads: Vec<_> = piece.label_sets.iter().map(|labels| thread_attributes(labels, tables)).collect();
    let mut profiles = Vec::new();
    for column in distinct_columns(metadata) {
        // Stacks that differ only in what is not sent are one sample.
        let mut sums = IndexMap::<_, i64, RandomState>::default();
        for sample in piece.samples.iter().filter(|sample| sample.values[column] != 0) {
            let stack = tables.stack(sample.stack.iter().map(|&index| locations[index as usize]).collect());
            let sum = sums.entry((stack, &threads[sample.label_set as usize])).or_default();
            *sum = sum.saturating_add(sample.values[column]);
        }
        if sums.is_empty() {
            continue;
        }
        let samples = sums.into_iter().map(|((stack_index, thread), sum)| otlp::Sample {
            stack_index,
            attribute_indices: thread.clone(),
            values: vec![sum],
            ..Default::default()
        });
        profiles.push(otlp::Profile {
            samples: samples.collect(),
            sample_type: Some(tables.value_type(&metadata.sample_types[column])),
            period_type: metadata.period_type.as_ref().map(|kind| tables.value_type(kind)),
            period: metadata.period,
            time_unix_nano: metadata.start_ns as u64,
            duration_nano: metadata.duration_ns as u64,
            profile_id: ids.u128(1..).to_le_bytes().into(),
            ..Default::default()
        });
    }
    profiles
}

fn thread_attributes(labels: &[Label], tables: &mut Tables) -> Vec<i32> {
    let text_of = |key| labels.iter().find(|label| label.key == key).map(|label| label.value.text());
    let name = text_of("thread").map(|name| tables.attribute("thread.name", &name));
    let id =
        text_of("tid").and_then(|id| id.parse().ok()).map(|id| tables.integer_attribute("thread.id", id));
    name.into_iter().chain(id).collect()
}

fn attribute(label: &Label) -> KeyValue {
    let value = match &label.value {
        LabelValue::Text(text) => Value::StringValue(text.clone()),
        LabelValue::Number { value, .. } => Value::IntValue(*value),
    };
    KeyValue { key: label.key.clone(), value: Some(AnyValue { value: Some(value) }), ..Default::default() }
}
