//! What proves who we are, and keeping it out of every message.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hyper::HeaderMap;
use hyper::header::{AUTHORIZATION, HeaderName, HeaderValue};
use profiler_profiles::read_text;

use super::address::Address;
use super::tls::TlsFiles;

/// Hiding anything shorter would garble a server's words.
const SHORTEST_SECRET: usize = 4;
const OURS: [&str; 9] = [
    "connection",
    "content-encoding",
    "content-length",
    "content-type",
    "grpc-encoding",
    "grpc-timeout",
    "te",
    "transfer-encoding",
    "upgrade",
];

#[derive(Default)]
pub struct Credentials {
    pub headers: Vec<(HeaderName, HeaderValue)>,
    pub token_file: Option<PathBuf>,
    pub tls: TlsFiles,
}

/// `NAME=VALUE` or `NAME: VALUE`. An error quotes none of it.
pub fn parse_header(text: &str) -> Result<(HeaderName, HeaderValue)> {
    let (name, value) = text.split_once(['=', ':']).context("expected NAME=VALUE")?;
    let name: HeaderName =
        name.trim().parse().ok().context("a header's name has a character that it may not")?;
    ensure!(!OURS.contains(&name.as_str()), "the header {name} cannot be set");
    Ok((name, sensitive(value.trim()).context("a header's value has a control character")?))
}

fn sensitive(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}

fn read_token(path: &Path) -> Result<HeaderValue> {
    let text = read_text(path, 1)?;
    let token = text.trim().trim_start_matches("Bearer ").trim_start();
    ensure!(!token.is_empty(), "it is empty");
    let value =
        sensitive(&format!("Bearer {token}")).filter(|_| token.bytes().all(|it| it.is_ascii_graphic()));
    value.context("expected one line of ASCII without spaces")
}

/// The headers of every request.
pub struct Identity {
    pub headers: HeaderMap,
    token_file: Option<PathBuf>,
    in_url: Vec<String>,
}

impl Identity {
    /// A token wins over a header, and a header over a login in the URL.
    pub fn new(address: &Address, credentials: &Credentials) -> Result<Self> {
        let mut headers = HeaderMap::new();
        let basic =
            address.login.as_ref().and_then(|it| sensitive(&format!("Basic {}", STANDARD.encode(it))));
        let token = credentials.token_file.as_ref().map(|path| {
            read_token(path).with_context(|| format!("cannot read the token in {}", path.display()))
        });
        let authorization = |value: Option<HeaderValue>| value.map(|value| (AUTHORIZATION, value));
        let all = authorization(basic).into_iter().chain(credentials.headers.iter().cloned());
        for (name, value) in all.chain(authorization(token.transpose()?)) {
            headers.try_insert(name, value).context("too many headers")?;
        }
        let in_query = address.query.iter().flat_map(|query| query.split('&'));
        let in_query = in_query.map(|pair| pair.split_once('=').map_or(pair, |(_, value)| value));
        let in_url = address.login.iter().flat_map(|login| login.splitn(2, ':')).chain(in_query);
        let in_url = in_url.map(Into::into).collect();
        Ok(Self { headers, token_file: credentials.token_file.clone(), in_url })
    }

    /// Reads the token again. One that is being replaced, or that came from a pipe, stays as it was.
    pub fn refresh(&mut self) {
        let path = self.token_file.as_deref().filter(|path| path.is_file());
        if let Some(token) = path.and_then(|path| read_token(path).ok()) {
            self.headers.insert(AUTHORIZATION, token);
        }
    }

    /// A server may quote what it was sent.
    pub fn redact(&self, words: &str) -> String {
        let values: Vec<_> = self.headers.values().map(|it| String::from_utf8_lossy(it.as_bytes())).collect();
        // Of `Bearer TOKEN`, the token too.
        let in_headers =
            values.iter().flat_map(|value| [&**value, value.split_once(' ').unwrap_or_default().1]);
        let mut secrets: Vec<_> = in_headers.chain(self.in_url.iter().map(String::as_str)).collect();
        secrets.retain(|secret| secret.len() >= SHORTEST_SECRET);
        secrets.sort_by_key(|secret| std::cmp::Reverse(secret.len()));
        secrets.into_iter().fold(words.into(), |words, secret| words.replace(secret, "***"))
    }
}
