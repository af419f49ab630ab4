//! How OTLP is spoken to one collector.

use std::time::Duration;

use crate::export::wire::{Call, Framing};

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
    pub(in crate::export) fn call(&self) -> Call {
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
