//! The body of a reply that claims success. A login page or a catch-all route claims it too.

use std::io::Read;

use prost::Message;

use super::call::{Framing, MAX_REPLY_BYTES};

/// Only OTLP's has any fields.
#[derive(Message)]
pub struct Answer {
    #[prost(message, optional, tag = "1")]
    pub partial_success: Option<PartialSuccess>,
}

/// Unlike in `opentelemetry-proto`, both fields are optional, so that encoding it again gives the length that it
/// came with.
#[derive(Message)]
pub struct PartialSuccess {
    #[prost(int64, optional, tag = "1")]
    pub rejected: Option<i64>,
    #[prost(string, optional, tag = "2")]
    pub message: Option<String>,
}

impl Answer {
    /// `None` if it is not the protocol's. A short text such as "hi" can decode as unknown fields, so those
    /// are allowed only in a body that is declared to be protobuf.
    pub fn read(message: &[u8], framing: Framing, is_declared: bool) -> Option<Self> {
        let answer = match framing {
            Framing::OtlpHttp | Framing::OtlpGrpc => Self::decode(message).ok()?,
            Framing::Connect | Framing::Grpc => <()>::decode(message).map(|()| Self::default()).ok()?,
        };
        (is_declared || answer.encoded_len() == message.len()).then_some(answer)
    }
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
