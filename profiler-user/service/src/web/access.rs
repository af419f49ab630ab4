//! Who may ask: profiles show what a machine runs, and any web page can make a browser send requests.

use std::net::IpAddr;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use hyper::StatusCode;
use hyper::header::{AUTHORIZATION, HOST, HeaderMap};
use hyper::http::uri::Authority;
use subtle::ConstantTimeEq;

use super::reply::Refusal;
use crate::source::SourceFiles;

const STRANGER: &str = "only root, the profiler's own user and the user who called sudo may read profiles here; \
    connect as one of them, directly or with `ssh -L`, or start the profiler with --listen-token-file FILE \
    and send that token";

/// Who may read profiles.
pub enum Audience {
    /// Whoever sends this token.
    Token(String),
    /// The processes of these users, on this machine.
    Users(Vec<u32>),
    Anybody,
}

pub struct Access {
    pub audience: Audience,
    /// Names that the server goes by, besides `localhost` and its addresses.
    pub hosts: Vec<String>,
    /// The source files that the audience may be shown.
    pub sources: SourceFiles,
}

impl Access {
    /// `peer_user` finds who owns the client's socket.
    pub(super) fn check(
        &self,
        path: &str,
        headers: &HeaderMap,
        peer_user: impl FnOnce() -> Option<u32>,
    ) -> Result<(), Refusal> {
        let header = |name: &str| headers.get(name).map(|value| value.to_str().unwrap_or("?"));
        // Another site may link to the page, but must not start recordings or queries.
        if path != "/" && matches!(header("sec-fetch-site"), Some("cross-site" | "same-site")) {
            return Err(Refusal::new(StatusCode::FORBIDDEN, "requests from other sites are refused"));
        }
        if let Audience::Token(token) = &self.audience {
            return match header(AUTHORIZATION.as_str()).and_then(offered_token) {
                Some(offered) if offered.ct_eq(token.as_bytes()).into() => Ok(()),
                _ => Err(Refusal::new(
                    StatusCode::UNAUTHORIZED,
                    "send the token as `Authorization: Bearer TOKEN`, or as the password of any user name",
                )),
            };
        }
        // A site whose name has been pointed at this address would count as the page's own origin.
        if header(HOST.as_str()).is_some_and(|host| !self.is_our_host(host)) {
            return Err(Refusal::new(
                StatusCode::FORBIDDEN,
                "this server does not go by that name; use its address, or add the name with --listen-host",
            ));
        }
        // Metrics hold no names, and whatever scrapes them runs as a user of its own.
        if let Audience::Users(users) = &self.audience
            && path != "/metrics"
            && !peer_user().is_some_and(|user| users.contains(&user))
        {
            return Err(Refusal::new(StatusCode::FORBIDDEN, STRANGER));
        }
        Ok(())
    }

    fn is_our_host(&self, header: &str) -> bool {
        let Ok(authority) = header.parse::<Authority>() else { return false };
        let host = authority.host().trim_end_matches('.');
        let mut names = self.hosts.iter().map(String::as_str).chain(["localhost"]);
        !header.contains('@')
            && (host.trim_matches(['[', ']']).parse::<IpAddr>().is_ok()
                || names.any(|name| name.eq_ignore_ascii_case(host)))
    }
}

/// A browser cannot send a bearer token, but asks for a password by itself.
fn offered_token(header: &str) -> Option<Vec<u8>> {
    let (scheme, credentials) = header.split_once(' ')?;
    match scheme.to_ascii_lowercase().as_str() {
        "bearer" => Some(credentials.trim().into()),
        "basic" => {
            let pair = BASE64_STANDARD.decode(credentials.trim()).ok()?;
            Some(pair[memchr::memchr(b':', &pair)? + 1..].to_vec())
        }
        _ => None,
    }
}
