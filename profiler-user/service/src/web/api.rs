//! The page's queries. They take turns, on threads that give way to sampling.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use flate2::Compression;
use flate2::write::GzEncoder;
use hyper::StatusCode;
use hyper::header::CONTENT_ENCODING;
use profiler_profiles::Symbol;
use profiler_profiles::formats::Format;
use profiler_support::clock::{self, MILLISECOND_NS};
use serde::Serialize;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::body::{Body, ProfileSum};
use super::config::ServerConfig;
use super::reply::{Parameters, Refusal, Reply, attachment, reply, set};
use crate::store::{ALL_TIME, Deadline, Filter, Selection, lower_priority};

const MAX_QUERIES: usize = 2;
/// Running or waiting. Each holds a connection, and some must be left for `/healthz` and `/metrics`.
pub(super) const MAX_ADMITTED: usize = MAX_QUERIES + 16;
const MAX_FILTERS: usize = 64;
/// For a turn, and then again for the work.
const QUERY_TIME: Duration = Duration::from_secs(60);
/// A download reads every window, and a day has thousands.
const DOWNLOAD_TIME: Duration = Duration::from_secs(300);
pub(super) const MAX_DOWNLOAD_STACKS: usize = 400_000;

pub(super) struct Api {
    config: Arc<ServerConfig>,
    admitted: Semaphore,
    turns: Arc<Semaphore>,
}

struct Query {
    config: Arc<ServerConfig>,
    parameters: Parameters,
    selection: Selection,
    takes_gzip: bool,
}

type Work = fn(&Query) -> Result<Reply, Refusal>;

/// Ends the work when the client leaves.
struct Waiting(Deadline);

impl Drop for Waiting {
    fn drop(&mut self) {
        self.0.cancel();
    }
}

impl Api {
    pub fn new(config: Arc<ServerConfig>) -> Self {
        Self { config, admitted: Semaphore::new(MAX_ADMITTED), turns: Arc::new(Semaphore::new(MAX_QUERIES)) }
    }

    pub async fn answer(
        &self,
        path: &str,
        parameters: Parameters,
        takes_gzip: bool,
    ) -> Result<Reply, Refusal> {
        let (work, time): (Work, _) = match path {
            "/api/overview" => (Query::overview, QUERY_TIME),
            "/api/timeline" => (Query::timeline, QUERY_TIME),
            "/api/graph" => (Query::graph, QUERY_TIME),
            "/api/history" => (Query::history, QUERY_TIME),
            "/api/labels" => (Query::labels, QUERY_TIME),
            "/download" => (Query::download, DOWNLOAD_TIME),
            _ => return Err(Refusal::new(StatusCode::NOT_FOUND, "there is nothing at this path")),
        };
        let selection = selection(&parameters)?;
        let crowded = || Refusal::new(StatusCode::TOO_MANY_REQUESTS, "too many queries are waiting");
        let _admitted = self.admitted.try_acquire().map_err(|_| crowded())?;
        let turn = timeout(QUERY_TIME, self.turns.clone().acquire_owned()).await;
        let turn = turn.map_err(|_| crowded())?;
        let waiting = Waiting(Deadline::after(time));
        let selection = Selection { deadline: waiting.0.clone(), ..selection };
        let query = Query { config: self.config.clone(), parameters, selection, takes_gzip };
        let answer = spawn_blocking(move || {
            let _turn = turn;
            if query.config.recorder.is_some() {
                lower_priority();
            }
            let _memory_turn = query.config.archive.budget.turn(&query.selection.deadline)?;
            work(&query)
        });
        match answer.await.context("the query failed")? {
            Err(refusal) if waiting.0.has_passed() => {
                Err(refusal.with_status(StatusCode::SERVICE_UNAVAILABLE))
            }
            answer => answer,
        }
    }
}

fn selection(parameters: &Parameters) -> Result<Selection, Refusal> {
    let time = |key| parameters.number::<i64>(key).map(|ms| ms.map(|ms| ms.saturating_mul(MILLISECOND_NS)));
    let range = time("from")?.unwrap_or(ALL_TIME.start)..time("to")?.unwrap_or(ALL_TIME.end);
    let filters = parameters.all("where").map(|text| {
        let (key, value) = text.split_once('=')?;
        let is_negated = key.ends_with('!');
        Some(Filter { key: key.strip_suffix('!').unwrap_or(key).into(), value: value.into(), is_negated })
    });
    match filters.collect::<Option<Vec<_>>>() {
        _ if range.is_empty() => Err(Refusal::bad_request("from must be before to")),
        None => Err(Refusal::bad_request("where takes KEY=VALUE or KEY!=VALUE")),
        Some(filters) if filters.len() > MAX_FILTERS => {
            Err(Refusal::bad_request(format!("at most {MAX_FILTERS} filters are allowed")))
        }
        Some(filters) => Ok(Selection { range, filters, ..Selection::default() }),
    }
}

impl Query {
    fn overview(&self) -> Result<Reply, Refusal> {
        let ServerConfig { archive, host, .. } = &*self.config;
        let extent = archive.extent()?.map(|it| [it.start / MILLISECOND_NS, it.end / MILLISECOND_NS]);
        self.json(&json!({
            "sources": archive.source_names(),
            "host": host,
            "can_grow": archive.can_grow(),
            "extent": extent,
            "now_ms": clock::unix_ns() / MILLISECOND_NS,
        }))
    }

    fn timeline(&self) -> Result<Reply, Refusal> {
        self.json(&self.config.archive.timeline(&self.selection, self.parameters.all("by").next())?)
    }

    fn graph(&self) -> Result<Reply, Refusal> {
        self.json(&self.config.archive.graph(&self.selection)?)
    }

    fn history(&self) -> Result<Reply, Refusal> {
        let (kind, binary, name) = (self.required("kind")?, self.required("binary")?, self.required("name")?);
        let is_wanted = |it: Symbol| (it.kind, it.binary) == (kind, binary) && it.is_called(name);
        self.json(&self.config.archive.chart(&self.selection, is_wanted)?)
    }

    fn labels(&self) -> Result<Reply, Refusal> {
        self.json(&self.config.archive.label_values(&self.selection, self.required("key")?)?)
    }

    fn download(&self) -> Result<Reply, Refusal> {
        let name = self.parameters.all("format").next().unwrap_or("pprof");
        let format =
            [Format::Pprof, Format::Folded, Format::Svg].into_iter().find(|format| format.name() == name);
        let format = format.ok_or(Refusal::bad_request("format must be pprof, folded or svg"))?;
        Ok(attachment(&format!("profile{}", format.endings()[0]), self.merged(format)?))
    }

    fn merged(&self, format: Format) -> Result<Body, Refusal> {
        let mut sum =
            ProfileSum::new(self.config.archive.is_filtered(&self.selection), &self.config.archive.budget);
        let outcome = self.config.archive.each_window(&self.selection, |window| {
            sum.add(window)?;
            ensure!(
                sum.stacks() <= MAX_DOWNLOAD_STACKS,
                "that is too large to download; use `profiler merge`"
            );
            Ok(())
        });
        match (outcome, sum.stacks()) {
            (Err(error), stacks) if stacks > MAX_DOWNLOAD_STACKS => {
                return Err(Refusal::bad_request(error.to_string()));
            }
            (Ok(()), 0) => return Err(Refusal::new(StatusCode::NOT_FOUND, "the selection has no samples")),
            (outcome, _) => outcome?,
        }
        Ok(sum.into_body(format).context("cannot write the download")?)
    }

    fn required(&self, key: &str) -> Result<&str, Refusal> {
        self.parameters.all(key).next().ok_or_else(|| Refusal::bad_request(format!("{key} is missing")))
    }

    fn json(&self, value: &impl Serialize) -> Result<Reply, Refusal> {
        let mut body = Body::within(&self.config.archive.budget);
        if !self.takes_gzip {
            write_json(value, &mut body)?;
            return Ok(reply("application/json", body));
        }
        let mut gzip = GzEncoder::new(body, Compression::fast());
        write_json(value, &mut gzip)?;
        let mut reply = reply("application/json", gzip.finish().map_err(anyhow::Error::from)?);
        set(&mut reply, CONTENT_ENCODING, "gzip");
        Ok(reply)
    }
}

fn write_json(value: &impl Serialize, out: impl Write) -> Result<()> {
    let mut out = BufWriter::with_capacity(64 << 10, out);
    // As an I/O error, a refusal by the budget keeps its kind.
    serde_json::to_writer(&mut out, value).map_err(io::Error::from)?;
    Ok(out.flush()?)
}
