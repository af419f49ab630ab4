//! A protocol's URLs, and whose each credential is.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use profiler_service::export::{Address, Collector, Credentials, Protocol, TlsFiles, parse_header};

pub const COLLECTORS: &str = "Collectors";

/// The flags that every protocol has. Their values are checked later, since clap would quote a bad one.
macro_rules! protocol_flags {
    ($flags:ident, $name:literal, $help:literal) => {
        #[derive(Args)]
        pub struct $flags {
            #[arg(id = $name, long = $name, value_name = "URL", help = $help, help_heading = COLLECTORS)]
            urls: Vec<String>,
            /// Send the bearer token in this file, which is read again when it changes
            #[arg(id = concat!($name, "_token_file"), long = concat!($name, "-token-file"))]
            #[arg(value_name = "FILE", help_heading = COLLECTORS)]
            token_files: Vec<String>,
            /// Send this header; repeatable
            #[arg(id = concat!($name, "_header"), long = concat!($name, "-header"))]
            #[arg(value_name = "NAME=VALUE", help_heading = COLLECTORS)]
            headers: Vec<String>,
            /// Trust the certificates in this PEM file, and not the system's
            #[arg(id = concat!($name, "_ca"), long = concat!($name, "-ca"))]
            #[arg(value_name = "FILE", help_heading = COLLECTORS)]
            cas: Vec<String>,
            /// Present the client certificate in this PEM file
            #[arg(id = concat!($name, "_cert"), long = concat!($name, "-cert"))]
            #[arg(value_name = "FILE", help_heading = COLLECTORS)]
            certs: Vec<String>,
            /// The client certificate's key, if it has a file of its own
            #[arg(id = concat!($name, "_key"), long = concat!($name, "-key"))]
            #[arg(value_name = "FILE", help_heading = COLLECTORS)]
            keys: Vec<String>,
        }

        impl $flags {
            pub fn given(&self) -> Given<'_> {
                let Self { urls, token_files, headers, cas, certs, keys } = self;
                Given { name: $name, urls, token_files, headers, cas, certs, keys }
            }
        }
    };
}

protocol_flags!(OtlpFlags, "otlp", "Send each window to this OpenTelemetry collector; repeatable");
protocol_flags!(PyroscopeFlags, "pyroscope", "Send each window to this Pyroscope server; repeatable");
protocol_flags!(ParcaFlags, "parca", "Send each window to this Parca server; repeatable");

pub struct Given<'a> {
    pub name: &'static str,
    pub urls: &'a [String],
    token_files: &'a [String],
    headers: &'a [String],
    cas: &'a [String],
    certs: &'a [String],
    keys: &'a [String],
}

/// A collector whose files have not been read.
pub struct Planned {
    protocol: Protocol,
    number: usize,
    address: Address,
    credentials: Credentials,
}

impl Planned {
    pub fn open(self) -> Result<Collector> {
        let Self { protocol, number, address, credentials } = self;
        let flag = format!("--{}", protocol.name());
        Collector::new(protocol, number, address, credentials).context(flag)
    }
}

impl Given<'_> {
    /// The values for the URL with this number. With several URLs, each value starts with its URL's number.
    fn values<'a>(&self, ending: &str, values: &'a [String], number: usize) -> Result<Vec<&'a str>> {
        let (name, count) = (self.name, self.urls.len());
        if count <= 1 {
            return Ok(values.iter().map(String::as_str).collect());
        }
        let mut own = Vec::new();
        for value in values {
            let parts = value.split_once(':').and_then(|(owner, rest)| Some((owner.parse().ok()?, rest)));
            let (owner, rest) = parts.filter(|(owner, _)| (1..=count).contains(owner)).with_context(|| {
                format!("with several --{name} URLs, --{name}-{ending} must start with whose it is, 1: to {count}:")
            })?;
            own.extend((owner == number).then_some(rest));
        }
        Ok(own)
    }

    /// The flags win over `inherited`.
    pub fn plan(
        &self,
        protocol: Protocol,
        number: usize,
        address: Address,
        inherited: Credentials,
    ) -> Result<Planned> {
        let name = self.name;
        let file = |ending, values| {
            let own = self.values(ending, values, number)?;
            ensure!(own.len() <= 1, "--{name}-{ending} is given twice for one collector");
            Ok(own.first().map(PathBuf::from))
        };
        let (ca, cert, key) = (file("ca", self.cas)?, file("cert", self.certs)?, file("key", self.keys)?);
        let has_tls_files = ca.is_some() || cert.is_some() || key.is_some();
        ensure!(address.uses_tls || !has_tls_files, "--{name} has certificates, so its URL must be https://");
        let Credentials { mut headers, tls, .. } = inherited;
        let key = if cert.is_some() { key } else { key.or(tls.key) };
        let tls = TlsFiles { ca: ca.or(tls.ca), cert: cert.or(tls.cert), key };
        for header in self.values("header", self.headers, number)? {
            headers.push(parse_header(header).with_context(|| format!("--{name}-header"))?);
        }
        let credentials = Credentials { headers, token_file: file("token-file", self.token_files)?, tls };
        Ok(Planned { protocol, number, address, credentials })
    }

    pub fn require_url(&self) -> Result<()> {
        let Self { name, token_files, headers, cas, certs, keys, .. } = *self;
        let flags =
            [("token-file", token_files), ("header", headers), ("ca", cas), ("cert", certs), ("key", keys)];
        for (ending, values) in flags {
            ensure!(values.is_empty() || !self.urls.is_empty(), "--{name}-{ending} needs --{name}");
        }
        Ok(())
    }
}
