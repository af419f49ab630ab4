//! A request's parameters, and responses with the headers that all of them get.

use std::str::FromStr;

use bytes::Bytes;
use http_body_util::Full;
use hyper::StatusCode;
use hyper::header::{self, HeaderName, HeaderValue};
use profiler_profiles::printable;

use crate::store::is_over_budget;

pub(super) type Reply = hyper::Response<Full<Bytes>>;

pub(super) const TEXT: &str = "text/plain; charset=utf-8";

#[derive(Debug)]
pub(super) struct Refusal {
    status: StatusCode,
    reason: String,
}

impl Refusal {
    pub fn new(status: StatusCode, reason: impl Into<String>) -> Self {
        Self { status, reason: reason.into() }
    }

    pub fn bad_request(reason: impl Into<String>) -> Self {
        Self::new(StatusCode::BAD_REQUEST, reason)
    }

    pub fn with_status(self, status: StatusCode) -> Self {
        Self { status, ..self }
    }

    pub fn into_reply(self) -> Reply {
        let mut reply = reply(TEXT, format!("{}\n", printable(&self.reason)));
        *reply.status_mut() = self.status;
        // With this, `go tool pprof` shows the reason.
        set(&mut reply, HeaderName::from_static("x-go-pprof"), "1");
        match self.status {
            StatusCode::UNAUTHORIZED => {
                set(&mut reply, header::WWW_AUTHENTICATE, r#"Basic realm="profiler""#)
            }
            StatusCode::METHOD_NOT_ALLOWED => set(&mut reply, header::ALLOW, "GET, HEAD"),
            StatusCode::TOO_MANY_REQUESTS => set(&mut reply, header::RETRY_AFTER, "5"),
            _ => {}
        }
        reply
    }
}

impl From<anyhow::Error> for Refusal {
    fn from(error: anyhow::Error) -> Self {
        let status = if is_over_budget(&error) {
            StatusCode::SERVICE_UNAVAILABLE
        } else {
            StatusCode::INTERNAL_SERVER_ERROR
        };
        Self::new(status, format!("{error:#}"))
    }
}

pub(super) fn reply(content_type: &str, body: impl Into<Bytes>) -> Reply {
    let mut reply = Reply::new(Full::new(body.into()));
    for (name, value) in [
        (header::CONTENT_TYPE, content_type),
        (header::CONTENT_SECURITY_POLICY, "default-src 'none'; frame-ancestors 'none'"),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ] {
        set(&mut reply, name, value);
    }
    reply
}

pub(super) fn attachment(file_name: &str, body: impl Into<Bytes>) -> Reply {
    let mut reply = reply("application/octet-stream", body);
    set(&mut reply, header::CONTENT_DISPOSITION, &format!("attachment; filename=\"{file_name}\""));
    reply
}

pub(super) fn set(reply: &mut Reply, name: HeaderName, value: &str) {
    if let Ok(value) = HeaderValue::from_str(value) {
        reply.headers_mut().insert(name, value);
    }
}

pub(super) struct Parameters(Vec<(String, String)>);

impl Parameters {
    pub fn of(query: Option<&str>) -> Self {
        Self(form_urlencoded::parse(query.unwrap_or_default().as_bytes()).into_owned().collect())
    }

    pub fn all(&self, key: &str) -> impl Iterator<Item = &str> {
        self.0.iter().filter(move |(name, _)| name == key).map(|(_, value)| value.as_str())
    }

    pub fn first(&self, key: &str) -> Option<&str> {
        self.all(key).next()
    }

    pub fn number<T: FromStr>(&self, key: &str) -> Result<Option<T>, Refusal> {
        let parsed = self.first(key).map(str::parse).transpose();
        parsed.map_err(|_| Refusal::bad_request(format!("{key} is not a number in range")))
    }
}
