//! The body of a reply that claims success. A login page or a catch-all route claims it too.

use std::io::Read;

pub use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceResponse as Answer;
use prost::Message;

use super::call::{Framing, MAX_REPLY_BYTES};

/// `None` if it is not the protocol's. Only OTLP's has any fields. A short text such as "hi" can decode as unknown
/// fields, so those are allowed only in a body that is declared to be protobuf.
pub fn read(message: &[u8], framing: Framing, is_declared: bool) -> Option<Answer> {
    let answer = match framing {
        Framing::OtlpHttp | Framing::OtlpGrpc => Answer::decode(message).ok()?,
        Framing::Connect | Framing::Grpc => <()>::decode(message).map(|()| Answer::default()).ok()?,
    };
    (is_declared || answer.encoded_len() == message.len()).then_some(answer)
}

/// The one message in a gRPC body. A server may compress it when the request was.
pub fn unframe(body: &[u8]) -> Option<Vec<u8>> {
    match body.split_first_chunk::<5>() {
        Some(([0, ..], message)) => Some(message.into()),
        Some(([1, ..], message)) => gunzip(message),
        _ => body.is_empty().then(Vec::new),
    }
}

pub fn gunzip(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(bytes).take(MAX_REPLY_BYTES as u64).read_to_end(&mut plain).ok()?;
    Some(plain)
}
