//! Sends requests to one server, and keeps the connection to it.

use std::io::Write;
use std::time::Duration;

use anyhow::{Result, anyhow};
use bytes::Bytes;
use flate2::write::GzEncoder;
use http_body_util::{BodyExt, Full};
use hyper::header::{AUTHORIZATION, CONTENT_ENCODING, CONTENT_LENGTH, CONTENT_TYPE, TE, USER_AGENT};
use hyper::{Request, Uri};
use hyper_rustls::HttpsConnectorBuilder;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::{self, Client, ResponseFuture};
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::ClientConfig;
use tokio::time::{Instant, timeout_at};

use super::address::{self, Address};
use super::call::{Call, Framing, MAX_REPLY_BYTES};
use super::credentials::{Credentials, Identity};
use super::tls::{self, TlsFiles};
use super::verdict::{Reply, Verdict};
use crate::export::split::shorten;

const MAX_WORDS_BYTES: usize = 500;

type Sender = Box<dyn Fn(Request<Full<Bytes>>) -> ResponseFuture + Send>;

pub struct Transport {
    uri: Uri,
    call: Call,
    identity: Identity,
    uses_tls: bool,
    files: TlsFiles,
    stamp: tls::Stamp,
    tls: ClientConfig,
    /// Holds the connection.
    sender: Option<Sender>,
    /// Until then, a failure may come from a wrong URL.
    has_answered: bool,
}

impl Transport {
    pub fn new(address: Address, call: Call, credentials: Credentials) -> Result<Self> {
        let (uri, identity) = (address.uri(call.path)?, Identity::new(&address, &credentials)?);
        let (uses_tls, files) = (address.uses_tls, credentials.tls);
        if !uses_tls && identity.headers.contains_key(AUTHORIZATION) && !address::is_loopback(&uri) {
            log::warn!("the credentials for {address} are sent without TLS");
        }
        let (stamp, tls) = (files.stamp(), files.config(uses_tls)?);
        Ok(Self { uri, call, identity, uses_tls, files, stamp, tls, sender: None, has_answered: false })
    }

    /// Sends all at once, and returns their verdicts in the same order.
    pub async fn send(&mut self, messages: impl Iterator<Item = &[u8]>) -> Vec<Verdict> {
        self.identity.refresh();
        let stamp = self.files.stamp();
        // While a certificate and its key are being replaced, they do not match.
        if stamp != self.stamp
            && let Ok(tls) = self.files.config(self.uses_tls)
        {
            (self.stamp, self.tls, self.sender) = (stamp, tls, None);
        }
        let sender = self.sender.take().unwrap_or_else(|| self.connect());
        let start = |message| tokio::spawn(exchange(self.request(message).map(&sender), self.call.timeout));
        let mut verdicts = Vec::new();
        for exchange in messages.map(start).collect::<Vec<_>>() {
            let reply = exchange.await.unwrap_or_else(|error| Err(error.into()));
            self.has_answered |= reply.is_ok();
            verdicts.push(self.judge(reply));
        }
        // Otherwise the connection may be dead, or lead to a server that is being drained or replaced.
        if !verdicts.iter().any(|verdict| matches!(verdict, Verdict::Retry { .. } | Verdict::Blocked(_))) {
            self.sender = Some(sender);
        }
        verdicts
    }

    fn judge(&self, reply: Result<Reply>) -> Verdict {
        let mut verdict = match reply {
            Ok(reply) => reply.judge(self.call.framing),
            Err(error) => Verdict::Retry { words: self.explain(&error), after: None },
        };
        if let Some(words) = verdict.words() {
            *words = self.identity.redact(words).split_whitespace().collect::<Vec<_>>().join(" ");
            shorten(words, MAX_WORDS_BYTES);
        }
        verdict
    }

    /// The usual mistakes, such as one of OTLP's two ports for the other, end in obscure errors.
    fn explain(&self, error: &anyhow::Error) -> String {
        let cause = error.root_cause().to_string();
        let was_connected = error.downcast_ref::<legacy::Error>().is_some_and(|error| !error.is_connect());
        let hint = match self.call.framing {
            _ if self.has_answered => "",
            _ if cause.contains("InvalidContentType") => "; if the server has no TLS, use http://",
            _ if !was_connected => "",
            Framing::OtlpHttp => "; if this is a gRPC port, add --otlp-protocol grpc",
            Framing::OtlpGrpc | Framing::Grpc => "; is this a gRPC port?",
            Framing::Connect => "",
        };
        cause + hint
    }

    fn request(&self, message: &[u8]) -> Result<Request<Full<Bytes>>> {
        let Call { framing, gzip, timeout, .. } = self.call;
        let mut body = if gzip {
            let mut encoder = GzEncoder::new(Vec::new(), flate2::Compression::new(2));
            encoder.write_all(message).and_then(|()| encoder.finish())?
        } else {
            message.to_vec()
        };
        let request =
            Request::post(&self.uri).header(USER_AGENT, concat!("profiler/", env!("CARGO_PKG_VERSION")));
        let mut request = match framing {
            Framing::OtlpHttp => request.header(CONTENT_TYPE, "application/x-protobuf"),
            Framing::Connect => {
                request.header(CONTENT_TYPE, "application/proto").header("connect-protocol-version", "1")
            }
            Framing::OtlpGrpc | Framing::Grpc => {
                let length = (body.len() as u32).to_be_bytes();
                body.splice(..0, [u8::from(gzip)].into_iter().chain(length));
                let request = request.header(CONTENT_TYPE, "application/grpc").header(TE, "trailers");
                request.header("grpc-timeout", format!("{}m", timeout.as_millis()))
            }
        };
        if !framing.is_grpc() {
            // hyper leaves it out for an empty body, which some proxies answer with 411.
            request = request.header(CONTENT_LENGTH, body.len());
        }
        if gzip {
            request = request
                .header(if framing.is_grpc() { "grpc-encoding" } else { CONTENT_ENCODING.as_str() }, "gzip");
        }
        let mut request = request.body(Full::from(body))?;
        request.headers_mut().extend(self.identity.headers.clone());
        Ok(request)
    }

    /// Connects at the first request.
    fn connect(&self) -> Sender {
        let mut tcp = HttpConnector::new();
        tcp.enforce_http(false);
        tcp.set_nodelay(true);
        // It is shared among the host's addresses, so that a dead one leaves time for the next.
        tcp.set_connect_timeout(Some(self.call.timeout));
        let is_grpc = self.call.framing.is_grpc();
        let tls = HttpsConnectorBuilder::new().with_tls_config(self.tls.clone()).https_or_http();
        let mut builder = Client::builder(TokioExecutor::new());
        builder.http2_only(is_grpc).pool_timer(TokioTimer::new());
        macro_rules! sender {
            ($connector:expr) => {{
                let client = builder.build(if is_grpc {
                    tls.enable_http2().wrap_connector($connector)
                } else {
                    tls.enable_http1().wrap_connector($connector)
                });
                Box::new(move |request| client.request(request))
            }};
        }
        let may_use_proxy = self.uses_tls && !address::is_loopback(&self.uri);
        match Matcher::from_env().intercept(&self.uri).filter(|_| may_use_proxy) {
            Some(proxy) => {
                let mut tunnel = Tunnel::new(proxy.uri().clone(), tcp);
                if let Some(login) = proxy.basic_auth() {
                    tunnel = tunnel.with_auth(login.clone());
                }
                sender!(tunnel)
            }
            None => sender!(tcp),
        }
    }
}

async fn exchange(response: Result<ResponseFuture>, timeout: Duration) -> Result<Reply> {
    let deadline = Instant::now() + timeout;
    let response = timeout_at(deadline, response?).await.map_err(|_| anyhow!("no answer in {timeout:?}"))?;
    let (head, mut body) = response?.into_parts();
    let mut reply = Reply { status: head.status, headers: head.headers, body: Vec::new(), is_whole: false };
    while reply.body.len() < MAX_REPLY_BYTES && !reply.is_whole {
        match timeout_at(deadline, body.frame()).await {
            Ok(Some(Ok(frame))) => match frame.into_data() {
                Ok(data) => reply.body.extend(data),
                Err(frame) => reply.headers.extend(frame.into_trailers().unwrap_or_default()),
            },
            Ok(None) => reply.is_whole = true,
            // The status of a failure counts, whatever becomes of its body.
            Ok(Some(Err(_))) | Err(_) => break,
        }
    }
    Ok(reply)
}
