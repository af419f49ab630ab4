//! How OTLP is spoken to one collector, and the standard `OTEL_*` variables that choose it.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use percent_encoding::percent_decode_str;

use crate::export::wire::{Address, Call, Credentials, Framing, TlsFiles, parse_header};

const LONGEST_TIMEOUT: Duration = Duration::from_secs(3600);

#[derive(Clone, Debug, Default, PartialEq)]
pub struct OtlpOptions {
    pub uses_grpc: bool,
    /// By default HTTP is compressed, and gRPC, where not every server can take it, is not.
    pub gzip: Option<bool>,
    pub timeout: Option<Duration>,
    /// Attributes for every resource.
    pub resource: Vec<(String, String)>,
    /// What comes before a cgroup's path in this machine's `/proc/PID/cgroup`. The default is that of cgroup v2.
    pub cgroup_line_start: Option<String>,
}

impl OtlpOptions {
    pub(in crate::export) fn call(&self) -> Call {
        let call = if self.uses_grpc {
            let path = "/opentelemetry.proto.collector.profiles.v1development.ProfilesService/Export";
            Call::plain(Framing::OtlpGrpc, path)
        } else {
            Call::plain(Framing::OtlpHttp, "/v1development/profiles")
        };
        let (gzip, timeout) = (self.gzip.unwrap_or(!self.uses_grpc), self.timeout.unwrap_or(call.timeout));
        Call { gzip, timeout, ..call }
    }
}

/// Looks a variable up.
pub struct OtlpEnvironment<'a>(pub &'a dyn Fn(&str) -> Option<String>);

impl OtlpEnvironment<'_> {
    /// An empty variable counts as unset.
    fn get(&self, name: &str) -> Option<String> {
        (self.0)(name).map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
    }

    /// The name and value of the variable for profiles, or else of the one for all signals.
    fn setting(&self, ending: &str) -> Option<(String, String)> {
        let names =
            ["OTEL_EXPORTER_OTLP_PROFILES_", "OTEL_EXPORTER_OTLP_"].map(|start| start.to_owned() + ending);
        names.into_iter().find_map(|name| self.get(&name).map(|value| (name, value)))
    }

    fn choice<T: Copy>(&self, ending: &str, choices: [(&str, T); 2]) -> Result<Option<T>> {
        let Some((name, value)) = self.setting(ending) else { return Ok(None) };
        match choices.iter().find(|(word, _)| value.eq_ignore_ascii_case(word)) {
            Some(&(_, choice)) => Ok(Some(choice)),
            None => bail!("{name} is {value:?}; expected {} or {}", choices[0].0, choices[1].0),
        }
    }

    /// Whether the variables ask for an export by themselves.
    pub fn names_collector(&self) -> bool {
        let exporters = self.get("OTEL_PROFILES_EXPORTER");
        let is_listed =
            exporters.map(|list| list.split(',').any(|it| it.trim().eq_ignore_ascii_case("otlp")));
        let is_disabled = self.get("OTEL_SDK_DISABLED").is_some_and(|it| it.eq_ignore_ascii_case("true"));
        is_listed.unwrap_or(self.setting("ENDPOINT").is_some()) && !is_disabled
    }

    /// `uses_grpc` is what the command line says.
    pub fn options(&self, uses_grpc: Option<bool>) -> Result<OtlpOptions> {
        let uses_grpc = match uses_grpc {
            Some(given) => given,
            None => self.choice("PROTOCOL", [("http/protobuf", false), ("grpc", true)])?.unwrap_or(false),
        };
        let timeout = self.setting("TIMEOUT").map(|(name, value)| {
            let limit = value.parse().map(Duration::from_millis).ok();
            let limit = limit.with_context(|| format!("{name} is {value:?}; expected milliseconds"))?;
            anyhow::Ok(if limit.is_zero() { LONGEST_TIMEOUT } else { limit.min(LONGEST_TIMEOUT) })
        });
        let list = self.get("OTEL_RESOURCE_ATTRIBUTES").unwrap_or_default();
        let mut resource = pairs(&list).context("OTEL_RESOURCE_ATTRIBUTES")?;
        resource.extend(self.get("OTEL_SERVICE_NAME").map(|name| ("service.name".into(), name)));
        // The last value of a key wins.
        let resource = resource.into_iter().collect::<BTreeMap<_, _>>().into_iter().collect();
        let gzip = self.choice("COMPRESSION", [("gzip", true), ("none", false)])?;
        Ok(OtlpOptions { uses_grpc, gzip, timeout: timeout.transpose()?, resource, cgroup_line_start: None })
    }

    /// `flag` is the URL on the command line, if there is one.
    pub fn address(&self, flag: Option<&str>, options: &OtlpOptions) -> Result<Address> {
        let default = format!("http://localhost:{}", if options.uses_grpc { 4317 } else { 4318 });
        let given = flag.map(|url| ("--otlp".into(), url.into())).or_else(|| self.setting("ENDPOINT"));
        let (name, mut url) = given.unwrap_or_else(|| (String::new(), default));
        if options.uses_grpc && !url.contains("://") {
            let is_insecure = self.choice("INSECURE", [("true", true), ("false", false)])?.unwrap_or(false);
            url.insert_str(0, if is_insecure { "http://" } else { "https://" });
        }
        let mut address = Address::parse(&url).with_context(|| name.clone())?;
        address.is_whole = name.contains("_PROFILES_") && !options.uses_grpc;
        Ok(address)
    }

    pub fn credentials(&self) -> Result<Credentials> {
        let path = |ending| self.setting(ending).map(|(_, path)| path.into());
        let tls =
            TlsFiles { ca: path("CERTIFICATE"), cert: path("CLIENT_CERTIFICATE"), key: path("CLIENT_KEY") };
        let (name, list) = self.setting("HEADERS").unwrap_or_default();
        let headers = pairs(&list).and_then(|pairs| {
            pairs.iter().map(|(key, value)| parse_header(&format!("{key}={value}"))).collect()
        });
        Ok(Credentials { headers: headers.context(name)?, token_file: None, tls })
    }
}

/// `key=value,key=value`, percent-encoded. An error does not quote it, as it may hold secrets.
fn pairs(list: &str) -> Result<Vec<(String, String)>> {
    let decode = |text: &str| percent_decode_str(text.trim()).decode_utf8_lossy().into_owned();
    let entries = list.split(',').zip(1..).filter(|(entry, _)| !entry.trim().is_empty());
    let pair = |(entry, number): (&str, u32)| {
        let (key, value) = entry.split_once('=').unwrap_or_default();
        ensure!(!key.trim().is_empty(), "entry {number} is not KEY=VALUE");
        Ok((decode(key), decode(value)))
    };
    entries.map(pair).collect()
}
