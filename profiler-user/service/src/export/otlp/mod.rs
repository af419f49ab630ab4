//! OTLP profiles: one resource for each process, and one dictionary for a request.

mod attributes;
mod environment;
mod messages;
mod tables;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub(super) use attributes::shape;
pub use environment::OtlpEnvironment;
use profiler_profiles::{Label, LabelValue, Profile};
use prost::Message;

use self::messages::AnyValue;
use self::tables::Tables;
use super::split::text_of;
use super::wire::{Call, Framing};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OtlpOptions {
    pub uses_grpc: bool,
    /// By default HTTP is compressed, and gRPC, where not every server can take it, is not.
    pub gzip: Option<bool>,
    pub timeout: Option<Duration>,
    /// Attributes for every resource.
    pub resource: Vec<(String, String)>,
}

impl OtlpOptions {
    pub(super) fn call(&self) -> Call {
        let call = if self.uses_grpc {
            let path = "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export";
            Call::plain(Framing::OtlpGrpc, path)
        } else {
            Call::plain(Framing::OtlpHttp, "/v1development/profiles")
        };
        let (gzip, timeout) = (self.gzip.unwrap_or(!self.uses_grpc), self.timeout.unwrap_or(call.timeout));
        Call { gzip, timeout, ..call }
    }
}

/// Each piece is one process, whose labels have been through [`shape`].
pub(super) fn encode(pieces: &[Profile], ids: &mut fastrand::Rng) -> Vec<u8> {
    let mut tables = Tables::default();
    let resources = pieces.iter().map(|piece| {
        let scope = messages::Scope { name: "profiler".into(), version: env!("CARGO_PKG_VERSION").into() };
        let scopes =
            vec![messages::ScopeProfiles { scope, profiles: vec![profile(piece, &mut tables, ids)] }];
        let attributes = piece.label_sets[0].iter().filter(|label| label.key != "thread").map(attribute);
        messages::ResourceProfiles {
            resource: messages::Resource { attributes: attributes.collect() },
            scopes,
        }
    });
    messages::ExportRequest { resources: resources.collect(), dictionary: tables.finish() }.encode_to_vec()
}

fn profile(piece: &Profile, tables: &mut Tables, ids: &mut fastrand::Rng) -> messages::Profile {
    let locations: Vec<_> = piece.locations.iter().map(|location| tables.location(piece, location)).collect();
    let threads = piece.label_sets.iter().map(|set| {
        let thread = set.iter().find(|label| label.key == "thread");
        thread.map(|label| tables.attribute("thread.name", &text_of(label)))
    });
    let threads: Vec<_> = threads.collect();
    let samples = piece.samples.iter().map(|sample| messages::Sample {
        stack: tables.stack(sample.stack.iter().map(|&location| locations[location as usize]).collect()),
        attributes: threads[sample.label_set as usize].into_iter().collect(),
        values: sample.values.iter().take(1).copied().collect(),
    });
    let samples = samples.collect();
    let [sample_type, period_type] = [("samples", "count"), ("cpu", "nanoseconds")]
        .map(|(name, unit)| messages::ValueType { name: tables.string(name), unit: tables.string(unit) });
    messages::Profile {
        sample_type,
        samples,
        time_unix_nano: piece.metadata.start_ns as u64,
        duration_nano: piece.metadata.duration_ns as u64,
        period_type,
        period: piece.metadata.period,
        id: ids.u128(1..).to_le_bytes().into(),
    }
}

fn attribute(label: &Label) -> messages::KeyValue {
    let value = match &label.value {
        LabelValue::Text(text) => AnyValue { text: Some(text.clone()), number: None },
        LabelValue::Number { value, .. } => AnyValue { text: None, number: Some(*value) },
    };
    messages::KeyValue { key: label.key.clone(), value }
}
