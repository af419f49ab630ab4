//! The servers of `export/go`, which `scripts/build-collector` builds, and what they have received.

use std::collections::BTreeMap;
use std::net::TcpListener;
use std::path::PathBuf;
use std::{env, fs};

use serde_json::{Value, json};

use crate::{Background, Stacks, Workspace};

/// One profile, as a server has it.
pub struct Received {
    pub labels: BTreeMap<String, String>,
    /// The names under which a query finds it.
    pub types: Vec<String>,
    /// From OTLP only.
    pub start_ns: u64,
    pub stacks: Stacks,
}

/// The stacks of all that have these labels.
pub fn stacks_with(all: &[Received], labels: &[(&str, &str)]) -> Stacks {
    let has =
        |it: &&Received| labels.iter().all(|&(key, value)| it.labels.get(key).is_some_and(|it| it == value));
    Stacks(all.iter().filter(has).flat_map(|it| it.stacks.0.clone()).collect())
}

/// The stacks of one type of profile.
pub fn of_type(all: &[Received], name: &str) -> Stacks {
    let has_type = |profile: &&Received| profile.types.iter().any(|it| it == name);
    Stacks(all.iter().filter(has_type).flat_map(|profile| profile.stacks.0.clone()).collect())
}

pub fn program(name: &str) -> String {
    let cache =
        env::var_os("XDG_CACHE_HOME").map_or_else(|| env::home_dir().unwrap().join(".cache"), PathBuf::from);
    let path = cache.join("profiler-dev/servers").join(name);
    assert!(path.exists(), "{} is missing: run scripts/build-collector", path.display());
    path.display().to_string()
}

pub fn free_ports() -> [u16; 2] {
    let listeners = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    listeners.map(|listener| listener.local_addr().unwrap().port())
}

/// Returns once the server listens on both ports.
fn start(workspace: &Workspace, command: &str, [first, second]: [u16; 2]) -> Background {
    workspace.start_workload(&format!(
        "(for _ in $(seq 600); do : </dev/tcp/127.0.0.1/{first} </dev/tcp/127.0.0.1/{second} && echo && break
            [[ -e /proc/$$/cwd ]] || break; sleep 0.05; done 2>/dev/null) &
        exec {command}"
    ))
}

fn lines(workspace: &Workspace, name: &str) -> Vec<Value> {
    // A server that still runs may be in the middle of its last line.
    let text = workspace.read(name);
    let whole = text.split_inclusive('\n').filter(|line| line.ends_with('\n'));
    whole.map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn list(value: &Value) -> &[Value] {
    value.as_array().map_or(&[], Vec::as_slice)
}

fn text(value: &Value) -> String {
    value.as_str().map_or_else(|| value.to_string(), Into::into)
}

/// The real OpenTelemetry Collector.
pub struct Collector {
    pub http: u16,
    pub grpc: u16,
}

impl Collector {
    /// With `tls`, it has `server.pem` and `server.key`, and wants a client certificate from `ca.pem`.
    pub fn configure(workspace: &Workspace, tls: bool) -> Self {
        Self::configure_on(workspace, "127.0.0.1", tls)
    }

    /// In a guest, which has no network, containers reach it at the address `[::]`.
    pub fn configure_on(workspace: &Workspace, address: &str, tls: bool) -> Self {
        let [http, grpc] = free_ports();
        let protocol = |port| {
            let mut protocol = json!({ "endpoint": format!("{address}:{port}") });
            if tls {
                protocol["tls"] = json!({ "cert_file": "server.pem", "key_file": "server.key", "client_ca_file": "ca.pem" });
            }
            protocol
        };
        let config = json!({
            "receivers": { "otlp": { "protocols": { "http": protocol(http), "grpc": protocol(grpc) } } },
            "exporters": { "file": { "path": "otlp.json", "append": true } },
            "service": { "pipelines": { "profiles": { "receivers": ["otlp"], "exporters": ["file"] } } },
        });
        fs::write(workspace.path("otelcol.yaml"), config.to_string()).unwrap();
        Self { http, grpc }
    }

    pub fn start(&self, workspace: &Workspace) -> Background {
        let flags = "--config otelcol.yaml --feature-gates=service.profilesSupport";
        start(workspace, &format!("{} {flags} >&2", program("otelcol")), [self.http, self.grpc])
    }

    /// Stops it, and returns all that it has written in any run.
    pub fn stop(running: Background, workspace: &Workspace) -> Vec<Received> {
        running.interrupt(workspace);
        Self::received(workspace)
    }

    /// What it has written so far. All of it must be CPU time.
    pub fn received(workspace: &Workspace) -> Vec<Received> {
        let received = Self::received_of_any_type(workspace);
        for profile in &received {
            assert_eq!(profile.types, ["samples/count by cpu/nanoseconds"]);
        }
        received
    }

    pub fn received_of_any_type(workspace: &Workspace) -> Vec<Received> {
        let requests = lines(workspace, "otlp.json");
        let resources = requests.iter().flat_map(|request| {
            list(&request["resourceProfiles"])
                .iter()
                .map(|resource| from_otlp(resource, &request["dictionary"]))
        });
        resources.collect()
    }
}

fn from_otlp(resource: &Value, dictionary: &Value) -> Received {
    let row = |table: &str, index: &Value| &dictionary[table][index.as_u64().unwrap_or(0) as usize];
    let string = |index: &Value| text(row("stringTable", index));
    let number = |value: &Value| text(value).parse::<u64>().unwrap();
    // The collector moves a resource's strings into the dictionary.
    let attribute = |pair: &Value| {
        let value = &pair["value"];
        let value = value.get("intValue").map_or_else(|| string(&value["stringValueStrindex"]), text);
        (string(&pair["keyStrindex"]), value)
    };
    let profile = &resource["scopeProfiles"][0]["profiles"][0];
    let kind = |field: &str| {
        string(&profile[field]["typeStrindex"]) + "/" + &string(&profile[field]["unitStrindex"])
    };
    let stacks = list(&profile["samples"]).iter().map(|sample| {
        let locations = list(&row("stackTable", &sample["stackIndex"])["locationIndices"]);
        let lines = locations.iter().flat_map(|index| list(&row("locationTable", index)["lines"]));
        let names = lines.map(|line| string(&row("functionTable", &line["functionIndex"])["nameStrindex"]));
        (names.rev().collect(), number(&sample["values"][0]))
    });
    Received {
        labels: list(&resource["resource"]["attributes"]).iter().map(attribute).collect(),
        types: vec![format!("{} by {}", kind("sampleType"), kind("periodType"))],
        start_ns: number(&profile["timeUnixNano"]),
        stacks: Stacks(stacks.collect()),
    }
}

/// Follows the rules of Parca and of Pyroscope, which wants a tenant.
pub struct StandIn {
    _running: Background,
    /// Its URL, like the next.
    pub parca: String,
    pub pyroscope: String,
}

impl StandIn {
    pub fn start(workspace: &Workspace) -> Self {
        Self::start_with(workspace, "")
    }

    /// Its Pyroscope takes windows of any age.
    pub fn start_ageless(workspace: &Workspace) -> Self {
        Self::start_with(workspace, "STANDIN_ANY_AGE=1")
    }

    fn start_with(workspace: &Workspace, variables: &str) -> Self {
        let ports = free_ports();
        let [parca, pyroscope] = ports.map(|port| format!("127.0.0.1:{port}"));
        let command =
            format!("env {variables} {} serve {parca} {pyroscope} >series.json", program("standin"));
        let [parca, pyroscope] = [parca, pyroscope].map(|address| format!("http://{address}"));
        Self { _running: start(workspace, &command, ports), parca, pyroscope }
    }

    /// Sends to both, without a tenant.
    pub fn flags(&self) -> String {
        format!("--parca {} --pyroscope {}", self.parca, self.pyroscope)
    }

    /// Sends OTLP to Pyroscope, with a tenant.
    pub fn otlp_flags(&self) -> String {
        format!("--otlp {} --otlp-header X-Scope-OrgID=team", self.pyroscope)
    }

    /// By Parca, and by Pyroscope's `Push`.
    pub fn received_by_both(workspace: &Workspace) -> [Vec<Received>; 2] {
        let kinds =
            [("parca", "parca_agent:samples:count:cpu:nanoseconds:delta"), ("pyroscope", "cpu:nanoseconds")];
        kinds.map(|(server, kind)| Self::received(workspace, server, kind))
    }

    /// Fails if the server has refused anything, or lacks this type of profile.
    pub fn received(workspace: &Workspace, server: &str, kind: &str) -> Vec<Received> {
        let received = Self::received_of_any_type(workspace, server);
        for profile in &received {
            assert!(profile.types.iter().any(|it| it == kind), "no {kind} in {:?}", profile.types);
        }
        received
    }

    /// Fails if the server has refused anything.
    pub fn received_of_any_type(workspace: &Workspace, server: &str) -> Vec<Received> {
        let events = lines(workspace, "series.json");
        let series = events.iter().filter(|event| event["server"] == server).map(|event| {
            assert!(event["refused"].is_null(), "{event}");
            let pairs = |field: &str| event[field].as_object().unwrap().iter();
            let stacks = pairs("stacks").map(|(stack, count)| format!("{stack} {count}\n"));
            Received {
                labels: pairs("labels").map(|(key, value)| (key.clone(), text(value))).collect(),
                types: list(&event["types"]).iter().map(text).collect(),
                start_ns: 0,
                stacks: Stacks::parse(&stacks.collect::<String>()),
            }
        });
        series.collect()
    }
}
