//! Encodes one export request.

use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceRequest;
use opentelemetry_proto::tonic::common::v1::any_value::Value;
use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue};
use opentelemetry_proto::tonic::profiles::v1development as otlp;
use opentelemetry_proto::tonic::resource::v1::Resource;
use profiler_profiles::{Label, LabelValue, Profile};
use prost::Message;

use super::tables::Tables;
use crate::export::split::distinct_columns;

/// Each piece is one process, whose labels have been through [`super::relabel`].
pub fn encode(pieces: &[Profile], ids: &mut fastrand::Rng) -> Vec<u8> {
    let (mut tables, mut resource_profiles) = (Tables::default(), Vec::new());
    for piece in pieces {
        let (name, version) = ("profiler".into(), env!("CARGO_PKG_VERSION").into());
        let scope = Some(InstrumentationScope { name, version, ..Default::default() });
        let profiles = profiles(piece, &mut tables, ids);
        let attributes = piece.label_sets[0].iter().filter(|label| label.key != "thread").map(attribute);
        resource_profiles.push(otlp::ResourceProfiles {
            resource: Some(Resource { attributes: attributes.collect(), ..Default::default() }),
            scope_profiles: vec![otlp::ScopeProfiles { scope, profiles, ..Default::default() }],
            ..Default::default()
        });
    }
    ExportProfilesServiceRequest { resource_profiles, dictionary: Some(tables.finish()) }.encode_to_vec()
}

/// An OTLP profile has one sample type, so each column of the piece makes one.
fn profiles(piece: &Profile, tables: &mut Tables, ids: &mut fastrand::Rng) -> Vec<otlp::Profile> {
    let metadata = &piece.metadata;
    let locations: Vec<_> = piece.locations.iter().map(|location| tables.location(piece, location)).collect();
    let threads = piece.label_sets.iter().map(|set| {
        let thread = set.iter().find(|label| label.key == "thread");
        thread.map(|label| tables.attribute("thread.name", &label.value.text()))
    });
    let threads: Vec<_> = threads.collect();
    let profile = |column: usize| {
        let samples =
            piece.samples.iter().filter(|sample| sample.values[column] != 0).map(|sample| otlp::Sample {
                stack_index: tables
                    .stack(sample.stack.iter().map(|&index| locations[index as usize]).collect()),
                attribute_indices: threads[sample.label_set as usize].into_iter().collect(),
                values: vec![sample.values[column]],
                ..Default::default()
            });
        otlp::Profile {
            samples: samples.collect(),
            sample_type: Some(tables.value_type(&metadata.sample_types[column])),
            period_type: metadata.period_type.as_ref().map(|kind| tables.value_type(kind)),
            period: metadata.period,
            time_unix_nano: metadata.start_ns as u64,
            duration_nano: metadata.duration_ns as u64,
            profile_id: ids.u128(1..).to_le_bytes().into(),
            ..Default::default()
        }
    };
    distinct_columns(metadata).map(profile).filter(|profile| !profile.samples.is_empty()).collect()
}

fn attribute(label: &Label) -> KeyValue {
    let value = match &label.value {
        LabelValue::Text(text) => Value::StringValue(text.clone()),
        LabelValue::Number { value, .. } => Value::IntValue(*value),
    };
    KeyValue { key: label.key.clone(), value: Some(AnyValue { value: Some(value) }), ..Default::default() }
}
