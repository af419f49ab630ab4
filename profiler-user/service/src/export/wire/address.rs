//! A collector's URL. It may hold secrets, so no error quotes it.

use std::fmt;
use std::net::IpAddr;

use anyhow::{Context, Result, bail, ensure};
use hyper::Uri;
use percent_encoding::percent_decode_str;

pub struct Address {
    pub uses_tls: bool,
    /// With the port, if one is given.
    host: String,
    path: String,
    pub(super) query: Option<String>,
    /// `USER:PASSWORD`
    pub(super) login: Option<String>,
    /// Whether the path is all of it, and not a base.
    pub(in crate::export) is_whole: bool,
}

impl Address {
    pub fn parse(url: &str) -> Result<Self> {
        let (scheme, rest) = url.trim().split_once("://").unwrap_or_default();
        let uses_tls = match &*scheme.to_ascii_lowercase() {
            "http" => false,
            "https" => true,
            _ => bail!("the URL must start with http:// or https://"),
        };
        let (authority, rest) = rest.split_at(rest.find(['/', '?', '#']).unwrap_or(rest.len()));
        // Otherwise the start of such a password would be taken for the host, and the rest shown as the path.
        ensure!(!rest.contains('@'), "write an @ in the URL's path, or a /, ? or # in its password, with %");
        let (login, host) =
            authority.rsplit_once('@').map_or((None, authority), |(login, host)| (Some(login), host));
        let uri: Uri = format!("http://{host}{rest}").parse().ok().context("the URL is malformed")?;
        let name = uri.host().filter(|name| !name.is_empty()).context("the URL has no host")?;
        let has_port = uri.port_u16().is_some_and(|port| port > 0);
        ensure!(name == host || has_port, "the URL's port must be from 1 to 65535");
        let login = login.map(|login| {
            let colon = if login.contains(':') { "" } else { ":" };
            format!("{}{colon}", percent_decode_str(login).decode_utf8_lossy())
        });
        let (path, query) = (uri.path().into(), uri.query().map(Into::into));
        Ok(Self { uses_tls, host: host.to_ascii_lowercase(), path, query, login, is_whole: false })
    }

    fn origin(&self) -> String {
        format!("{}://{}", if self.uses_tls { "https" } else { "http" }, self.host)
    }

    /// `method` is added to the path, unless that ends with it already.
    pub(in crate::export) fn uri(&self, method: &str) -> Result<Uri> {
        let base = self.path.trim_end_matches('/').trim_end_matches(method);
        let path = if self.is_whole { self.path.clone() } else { format!("{base}{method}") };
        let query = self.query.as_ref().map_or(String::new(), |query| format!("?{query}"));
        format!("{}{path}{query}", self.origin()).parse().ok().context("the URL is malformed")
    }
}

pub fn is_loopback(uri: &Uri) -> bool {
    let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

/// Without the login and the query.
impl fmt::Display for Address {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}{}", self.origin(), self.path.trim_end_matches('/'))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_method_follows_the_base_once() {
        for (url, uri) in [
            ("http://a", "http://a/v/p"),
            ("HTTPS://A:1/x/", "https://a:1/x/v/p"),
            ("http://[::1]:2/v/p", "http://[::1]:2/v/p"),
            ("http://u:p@a?key=k#f", "http://a/v/p?key=k"),
        ] {
            assert_eq!(Address::parse(url).unwrap().uri("/v/p").unwrap(), uri);
        }
    }

    #[test]
    fn neither_a_good_url_nor_a_bad_one_shows_its_secret() {
        let address = Address::parse("https://me:hush%21@x@a/b/?key=hush").unwrap();
        assert_eq!((&*address.to_string(), address.login.as_deref()), ("https://a/b", Some("me:hush!@x")));
        let ends =
            ["a:0", "a:65536", "a:x", "", "a b", ":1", "a/\n/"].map(|end| format!("http://me:hush@{end}"));
        let others = ["me:hush@a:1", "ftp://me:hush@a", "http://me:1/hush@a", ""].map(String::from);
        for url in ends.iter().chain(&others) {
            let error = Address::parse(url).err().unwrap_or_else(|| panic!("{url} was accepted"));
            assert!(!format!("{error:#}").contains("hush"), "{error:#}");
        }
    }
}
