//! A protocol's URLs, and whose each credential is.

use std::path::PathBuf;

use anyhow::{Context, Result, ensure};
use clap::Args;
use profiler_service::export::{Address, Collector, Credentials, Protocol, TlsFiles, parse_header};

pub const COLLECTORS: &str = "Collectors";

/// Each protocol's flag for a URL, and its help.
const PROTOCOLS: [(&str, &str); 3] = [
    ("otlp", "Send each window to this OpenTelemetry collector; repeatable"),
    ("pyroscope", "Send each window to this Pyroscope server; repeatable"),
    ("parca", "Send each window to this Parca server; repeatable"),
];
pub type OtlpFlags = ProtocolFlags<0>;
pub type PyroscopeFlags = ProtocolFlags<1>;
pub type ParcaFlags = ProtocolFlags<2>;

/// The flags that every protocol has. Their values are checked later, since clap would quote a bad one.
#[derive(Args)]
#[group(skip)]
pub struct ProtocolFlags<const INDEX: usize> {
    #[arg(id = Self::NAME, long = Self::NAME)]
    #[arg(value_name = "URL", help = PROTOCOLS[INDEX].1, help_heading = COLLECTORS)]
    pub urls: Vec<String>,
    /// Send the bearer token in this file, which is read again when it changes
    #[arg(id = &Self::flag("token-file"), long = Self::flag("token-file"))]
    #[arg(value_name = "FILE", help_heading = COLLECTORS)]
    token_files: Vec<String>,
    /// Send this header; repeatable
    #[arg(id = &Self::flag("header"), long = Self::flag("header"))]
    #[arg(value_name = "NAME=VALUE", help_heading = COLLECTORS)]
    headers: Vec<String>,
    /// Trust the certificates in this PEM file, and not the system's
    #[arg(id = &Self::flag("ca"), long = Self::flag("ca"), value_name = "FILE", help_heading = COLLECTORS)]
    cas: Vec<String>,
    /// Present the client certificate in this PEM file
    #[arg(id = &Self::flag("cert"), long = Self::flag("cert"))]
    #[arg(value_name = "FILE", help_heading = COLLECTORS)]
    certs: Vec<String>,
    /// The client certificate's key, if it has a file of its own
    #[arg(id = &Self::flag("key"), long = Self::flag("key"), value_name = "FILE", help_heading = COLLECTORS)]
    keys: Vec<String>,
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

impl<const INDEX: usize> ProtocolFlags<INDEX> {
    const NAME: &str = PROTOCOLS[INDEX].0;

    fn flag(ending: &str) -> String {
        format!("{}-{ending}", Self::NAME)
    }

    /// The values for the URL with this number. With several URLs, each value starts with its URL's number.
    fn values<'a>(&self, ending: &str, values: &'a [String], number: usize) -> Result<Vec<&'a str>> {
        let (name, count) = (Self::NAME, self.urls.len());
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
        let name = Self::NAME;
        let file = |ending, values| {
            let own = self.values(ending, values, number)?;
            ensure!(own.len() <= 1, "--{name}-{ending} is given twice for one collector");
            Ok(own.first().map(PathBuf::from))
        };
        let (ca, cert, key) = (file("ca", &self.cas)?, file("cert", &self.certs)?, file("key", &self.keys)?);
        let has_tls_files = ca.is_some() || cert.is_some() || key.is_some();
        ensure!(address.uses_tls || !has_tls_files, "--{name} has certificates, so its URL must be https://");
        let Credentials { mut headers, tls, .. } = inherited;
        let key = if cert.is_some() { key } else { key.or(tls.key) };
        let tls = TlsFiles { ca: ca.or(tls.ca), cert: cert.or(tls.cert), key };
        for header in self.values("header", &self.headers, number)? {
            headers.push(parse_header(header).with_context(|| format!("--{name}-header"))?);
        }
        let credentials = Credentials { headers, token_file: file("token-file", &self.token_files)?, tls };
        Ok(Planned { protocol, number, address, credentials })
    }

    /// One for each URL, with no credentials but those of the flags.
    pub fn plan_each(&self, protocol: impl Fn() -> Protocol) -> Result<Vec<Planned>> {
        self.require_url()?;
        let plan = |(url, number): (&String, usize)| {
            let address = Address::parse(url).with_context(|| format!("--{}", Self::NAME))?;
            self.plan(protocol(), number, address, Credentials::default())
        };
        self.urls.iter().zip(1..).map(plan).collect()
    }

    pub fn require_url(&self) -> Result<()> {
        let (name, Self { urls, token_files, headers, cas, certs, keys }) = (Self::NAME, self);
        let flags =
            [("token-file", token_files), ("header", headers), ("ca", cas), ("cert", certs), ("key", keys)];
        for (ending, values) in flags {
            ensure!(values.is_empty() || !urls.is_empty(), "--{name}-{ending} needs --{name}");
        }
        Ok(())
    }
}
