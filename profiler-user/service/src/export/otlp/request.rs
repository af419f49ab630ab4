//! Encodes one export request.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::profiles::v1development as otlp;
use opentelemetry_proto::tonic::resource::v1::Resource;
use profiler_profiles::{Label, LabelValue, Profile, Sample};
use prost::Message;

use super::attributes::DROPPED;
use super::tables::Tables;
use crate::export::split::{Part, Piece, distinct_columns, is_of_thread};

/// The version of the semantic conventions that the attributes follow.
const SCHEMA_URL: &str = "https://opentelemetry.io/schemas/1.43.0";

/// Each piece is one process, whose labels have been through [`super::relabel`].
pub fn encode(Part { window, pieces, .. }: &Part, ids: &mut fastrand::Rng) -> Vec<u8> {
    let (mut tables, mut resource_profiles) = (Tables::new(window), Vec::new());
    for piece in pieces {
        let (name, version) = ("profiler".into(), env!("CARGO_PKG_VERSION").into());
        let scope = Some(InstrumentationScope { name, version, ..Default::default() });
        let profiles = profiles(window, piece, &mut tables, ids);
        let label_set = window.samples[piece.rows.start].label_set;
        resource_profiles.push(otlp::ResourceProfiles {
            resource: Some(resource(&window.label_sets[label_set as usize])),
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
fn profiles(
    window: &Profile,
    piece: &Piece,
    tables: &mut Tables,
    ids: &mut fastrand::Rng,
) -> Vec<otlp::Profile> {
    let (metadata, samples) = (&window.metadata, &window.samples[piece.rows.clone()]);
    let mut threads = HashMap::default();
    for &Sample { label_set, .. } in samples {
        threads
            .entry(label_set)
            .or_insert_with(|| thread_attributes(&window.label_sets[label_set as usize], tables));
    }
    let mut profiles = Vec::new();
    for column in distinct_columns(metadata) {
        // Stacks that differ only in what is not sent are one sample.
        let mut sums = IndexMap::<_, i64, RandomState>::default();
        for sample in samples.iter().filter(|sample| sample.values[column] != 0) {
            let sum = sums.entry((tables.stack(&sample.stack), &threads[&sample.label_set])).or_default();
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
            time_unix_nano: piece.start_ns as u64,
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
