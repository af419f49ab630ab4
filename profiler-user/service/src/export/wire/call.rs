//! How a protocol's requests are sent.

use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(10);
pub const MAX_REPLY_BYTES: usize = 1 << 20;

/// How a message is wrapped, and so which rules its reply follows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Framing {
    OtlpHttp,
    OtlpGrpc,
    Connect,
    Grpc,
}

impl Framing {
    pub fn is_grpc(self) -> bool {
        matches!(self, Self::OtlpGrpc | Self::Grpc)
    }
}

pub struct Call {
    pub framing: Framing,
    pub path: &'static str,
    pub gzip: bool,
    pub timeout: Duration,
}

impl Call {
    pub fn plain(framing: Framing, path: &'static str) -> Self {
        Self { framing, path, gzip: false, timeout: TIMEOUT }
    }
}
