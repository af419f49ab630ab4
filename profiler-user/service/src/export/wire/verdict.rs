//! What a server's reply means, by the rules of each protocol.

use std::io::Read;
use std::time::{Duration, SystemTime};

use base64::Engine;
use base64::engine::general_purpose::STANDARD_NO_PAD;
use hyper::{HeaderMap, StatusCode};
use opentelemetry_proto::tonic::collector::profiles::v1development::ExportProfilesServiceResponse as Answer;
use percent_encoding::percent_decode_str;
use prost::Message;

use super::call::{Framing, MAX_REPLY_BYTES};

const LONGEST_WAIT: Duration = Duration::from_secs(3600);
const GRPC_CODES: &str = "OK CANCELLED UNKNOWN INVALID_ARGUMENT DEADLINE_EXCEEDED NOT_FOUND ALREADY_EXISTS \
    PERMISSION_DENIED RESOURCE_EXHAUSTED FAILED_PRECONDITION ABORTED OUT_OF_RANGE UNIMPLEMENTED INTERNAL \
    UNAVAILABLE DATA_LOSS UNAUTHENTICATED";
const NO_PROFILES: &str = "; is this the right port, and has the collector a profiles pipeline?";
const CHECK_URL: &str = "; check the URL";
const CHECK_CREDENTIALS: &str = "; check the credentials";
/// Waiting does not make room for another series in Pyroscope.
const SERIES_LIMIT: &str = "series limit";
/// Over OTLP, Pyroscope gives HTTP 500 or gRPC's UNKNOWN for every failure. These words mark one that passes.
const PASSING: [&str; 4] =
    ["push rate limit", "resource_exhausted: ", "unavailable: ", "deadline_exceeded: "];

#[derive(Debug, PartialEq)]
pub enum Verdict {
    Accepted {
        warning: Option<String>,
    },
    /// The data itself is refused, in whole or in part.
    Refused(String),
    Retry {
        words: String,
        after: Option<Duration>,
    },
    /// It says nothing about the data: the URL or the credentials are wrong, or something is in the way.
    Blocked(String),
    /// A refusal of the data, unless an empty request fails too.
    Doubtful(String),
}

impl Verdict {
    pub(super) fn words(&mut self) -> Option<&mut String> {
        match self {
            Self::Accepted { warning } => warning.as_mut(),
            Self::Refused(words)
            | Self::Retry { words, .. }
            | Self::Blocked(words)
            | Self::Doubtful(words) => Some(words),
        }
    }
}

pub struct Reply {
    pub status: StatusCode,
    /// With the trailers.
    pub headers: HeaderMap,
    pub body: Vec<u8>,
    /// Whether the body was read to its end.
    pub is_whole: bool,
}

impl Reply {
    fn header(&self, name: &str) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    fn has_type(&self, word: &str) -> bool {
        self.header("content-type").is_some_and(|kind| kind.contains(word))
    }

    fn is_page(&self) -> bool {
        self.body.trim_ascii_start().starts_with(b"<")
    }

    pub fn judge(&self, framing: Framing) -> Verdict {
        match self.header("grpc-status").filter(|_| framing.is_grpc()) {
            Some(code) => self.judge_grpc(code, framing),
            None if !self.status.is_success() => self.judge_failure(framing),
            None if framing.is_grpc() && !self.has_type("grpc") => self.foreign(),
            None if framing.is_grpc() || !self.is_whole => {
                Verdict::Retry { words: "its answer broke off".into(), after: None }
            }
            None => self.judge_success(framing),
        }
    }

    /// For a success that is not the protocol's.
    fn foreign(&self) -> Verdict {
        let kind =
            if self.is_page() { "a web page" } else { self.header("content-type").unwrap_or("of no type") };
        Verdict::Blocked(format!(
            "its answer is {kind}, and not the protocol's; check the URL and the credentials"
        ))
    }

    /// `None` if the body is not the protocol's: a login page or a catch-all route claims success too.
    fn answer(&self, framing: Framing) -> Option<Answer> {
        let message = if framing.is_grpc() {
            unframe(&self.body)?
        } else if self.header("content-encoding") == Some("gzip") && !self.body.is_empty() {
            gunzip(&self.body)?
        } else {
            self.body.clone()
        };
        // Only OTLP's answer has any fields.
        let answer = match framing {
            Framing::OtlpHttp | Framing::OtlpGrpc => Answer::decode(&*message).ok()?,
            Framing::Connect | Framing::Grpc => <()>::decode(&*message).map(|()| Answer::default()).ok()?,
        };
        // A short text such as "hi" can decode as unknown fields, so those need a body that is declared as protobuf.
        let is_declared = framing.is_grpc() || self.has_type("proto");
        (is_declared || answer.encoded_len() == message.len()).then_some(answer)
    }

    /// OTLP's partial success is never tried again.
    fn judge_success(&self, framing: Framing) -> Verdict {
        let Some(answer) = self.answer(framing) else { return self.foreign() };
        let partial = answer.partial_success.unwrap_or_default();
        if partial.rejected_profiles > 0 {
            let words = format!("{} of its profiles were rejected", partial.rejected_profiles);
            return Verdict::Refused(with_message(&words, &partial.error_message));
        }
        Verdict::Accepted { warning: Some(partial.error_message).filter(|message| !message.is_empty()) }
    }

    fn judge_failure(&self, framing: Framing) -> Verdict {
        let message = if self.has_type("proto") {
            Status::decode(&*self.body).ok().map(|status| status.message)
        } else {
            let json = serde_json::from_slice::<serde_json::Value>(&self.body).unwrap_or_default();
            json["message"].as_str().map(Into::into)
        };
        let message = message.unwrap_or_else(|| String::from_utf8_lossy(&self.body).into());
        let words = with_message(&format!("HTTP {}", self.status), &message);
        match self.status.as_u16() {
            429 | 500 if message.contains(SERIES_LIMIT) => Verdict::Refused(words),
            429 | 502..=504 => Verdict::Retry { words, after: self.retry_after() },
            500 if is_passing(&message) => Verdict::Retry { words, after: None },
            500 if framing == Framing::OtlpHttp => Verdict::Doubtful(words),
            // These come from a server's TLS layer or from a proxy, and not from the protocol's handler.
            400 if message.contains("to an HTTPS server") => Verdict::Blocked(words + "; use https://"),
            400 if self.is_page() || framing.is_grpc() => Verdict::Doubtful(words),
            400 | 409 | 413 | 422 => Verdict::Refused(words),
            401 | 403 | 407 | 511 => Verdict::Blocked(words + CHECK_CREDENTIALS),
            404 if framing == Framing::OtlpHttp => Verdict::Blocked(words + NO_PROFILES),
            404 | 405 | 410 | 415 | 501 => Verdict::Blocked(words + CHECK_URL),
            300..400 => Verdict::Blocked(words + "; redirects are not followed"),
            _ => Verdict::Blocked(words),
        }
    }

    fn retry_after(&self) -> Option<Duration> {
        let text = self.header("retry-after")?.trim();
        let until_date = || httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok();
        text.parse().ok().map(Duration::from_secs).or_else(until_date).map(|wait| wait.min(LONGEST_WAIT))
    }

    fn judge_grpc(&self, code: &str, framing: Framing) -> Verdict {
        let name = code.parse().ok().and_then(|code| GRPC_CODES.split(' ').nth(code)).unwrap_or("UNKNOWN");
        let message = percent_decode_str(self.header("grpc-message").unwrap_or_default()).decode_utf8_lossy();
        let (words, after) = (with_message(&format!("gRPC {name}"), &message), self.retry_info());
        match name {
            "OK" => self.judge_success(framing),
            "CANCELLED" | "DEADLINE_EXCEEDED" | "ABORTED" | "OUT_OF_RANGE" | "UNAVAILABLE" | "DATA_LOSS" => {
                Verdict::Retry { words, after }
            }
            "INVALID_ARGUMENT" | "ALREADY_EXISTS" => Verdict::Refused(words),
            "UNAUTHENTICATED" | "PERMISSION_DENIED" => Verdict::Blocked(words + CHECK_CREDENTIALS),
            "UNIMPLEMENTED" if framing == Framing::OtlpGrpc => Verdict::Blocked(words + NO_PROFILES),
            "UNIMPLEMENTED" | "NOT_FOUND" => Verdict::Blocked(words + CHECK_URL),
            _ if message.contains(SERIES_LIMIT) => Verdict::Refused(words),
            "RESOURCE_EXHAUSTED" if after.is_some() => Verdict::Retry { words, after },
            _ if is_passing(&message) => Verdict::Retry { words, after },
            // Parca says so when its storage fails.
            "INTERNAL" if framing == Framing::Grpc => Verdict::Blocked(words),
            _ => Verdict::Doubtful(words),
        }
    }

    fn retry_info(&self) -> Option<Duration> {
        let bytes =
            STANDARD_NO_PAD.decode(self.header("grpc-status-details-bin")?.trim_end_matches('=')).ok()?;
        let details = Status::decode(&*bytes).ok()?.details;
        let info = details.iter().find(|detail| detail.type_url.ends_with("/google.rpc.RetryInfo"))?;
        let delay = RetryInfo::decode(&*info.value).ok()?.delay;
        Some(Duration::try_from(delay).unwrap_or_default().min(LONGEST_WAIT))
    }
}

/// The one message in a gRPC body. A server may compress it when the request was.
fn unframe(body: &[u8]) -> Option<Vec<u8>> {
    match body.split_first_chunk::<5>() {
        Some(([0, ..], message)) => Some(message.into()),
        Some(([1, ..], message)) => gunzip(message),
        _ => body.is_empty().then(Vec::new),
    }
}

fn gunzip(bytes: &[u8]) -> Option<Vec<u8>> {
    let mut plain = Vec::new();
    flate2::read::GzDecoder::new(bytes).take(MAX_REPLY_BYTES as u64).read_to_end(&mut plain).ok()?;
    Some(plain)
}

fn with_message(status: &str, message: &str) -> String {
    if message.trim().is_empty() { status.into() } else { format!("{status}: {}", message.trim()) }
}

fn is_passing(message: &str) -> bool {
    PASSING.iter().any(|words| message.contains(words))
}

/// `google.rpc.Status`
#[derive(Message)]
struct Status {
    #[prost(string, tag = "2")]
    message: String,
    #[prost(message, repeated, tag = "3")]
    details: Vec<prost_types::Any>,
}

/// `google.rpc.RetryInfo`
#[derive(Message)]
struct RetryInfo {
    #[prost(message, required, tag = "1")]
    delay: prost_types::Duration,
}
