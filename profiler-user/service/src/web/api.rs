//! The page's queries. They take turns, on threads that give way to sampling.

use std::io::{self, BufWriter, Write};
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use flate2::Compression;
use flate2::write::GzEncoder;
use hyper::StatusCode;
use hyper::header::CONTENT_ENCODING;
use profiler_profiles::Symbol;
use profiler_support::clock::{self, MILLISECOND_NS};
use regex_lite::RegexBuilder;
use serde::Serialize;
use serde_json::json;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;
use tokio::time::timeout;

use super::body::Body;
use super::config::ServerConfig;
use super::download::Download;
use super::reply::{Parameters, Refusal, Reply, reply, set};
use crate::store::{ALL_TIME, Deadline, Direction, Filter, Selection, lower_priority};

const MAX_QUERIES: usize = 2;
/// Running or waiting. Each holds a connection, and some must be left for `/healthz` and `/metrics`.
pub(super) const MAX_ADMITTED: usize = MAX_QUERIES + 16;
const MAX_FILTERS: usize = 64;
/// For a turn, and then again for the work.
const QUERY_TIME: Duration = Duration::from_secs(60);
/// A download reads every window, and a day has thousands.
const DOWNLOAD_TIME: Duration = Duration::from_secs(300);
/// For a search, once it is compiled.
const MAX_PATTERN_BYTES: usize = 1 << 20;
const MAX_PATTERN_NESTING: u32 = 100;

pub(super) struct Api {
    config: Arc<ServerConfig>,
    admitted: Semaphore,
    turns: Arc<Semaphore>,
}

struct Query {
    config: Arc<ServerConfig>,
    parameters: Parameters,
    selection: Selection,
    /// What the selection is compared with.
    base: Option<Selection>,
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
            "/api/search" => (Query::search, QUERY_TIME),
            "/api/neighbours" => (Query::neighbours, QUERY_TIME),
            "/api/labels" => (Query::labels, QUERY_TIME),
            "/api/lines" => (Query::lines, DOWNLOAD_TIME),
            "/download" => (Query::download, DOWNLOAD_TIME),
            _ => return Err(Refusal::new(StatusCode::NOT_FOUND, "there is nothing at this path")),
        };
        let base =
            parameters.first("base").map(|query| selection(&Parameters::of(Some(query)))).transpose()?;
        let selection = selection(&parameters)?;
        let crowded = || Refusal::new(StatusCode::TOO_MANY_REQUESTS, "too many queries are waiting");
        let _admitted = self.admitted.try_acquire().map_err(|_| crowded())?;
        let turn = timeout(QUERY_TIME, self.turns.clone().acquire_owned()).await;
        let turn = turn.map_err(|_| crowded())?;
        let waiting = Waiting(Deadline::after(time));
        let selection = Selection { deadline: waiting.0.clone(), ..selection };
        let base = base.map(|base| Selection { deadline: waiting.0.clone(), ..base });
        let query = Query { config: self.config.clone(), parameters, selection, base, takes_gzip };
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
        Some(filters) => {
            let sample_type = parameters.first("sample_type").map(String::from);
            Ok(Selection { range, filters, sample_type, ..Selection::default() })
        }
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
            "newest": archive.newest(&self.selection.deadline),
            "flags": archive.flags,
            "now_ms": clock::unix_ns() / MILLISECOND_NS,
        }))
    }

    fn timeline(&self) -> Result<Reply, Refusal> {
        self.json(&self.config.archive.timeline(&self.selection, self.parameters.first("by"))?)
    }

    fn graph(&self) -> Result<Reply, Refusal> {
        self.json(&self.config.archive.compared_graph(
            &self.selection,
            self.base.as_ref(),
            self.direction(),
        )?)
    }

    fn history(&self) -> Result<Reply, Refusal> {
        self.json(&self.config.archive.chart(&self.selection, self.is_chosen()?)?)
    }

    fn neighbours(&self) -> Result<Reply, Refusal> {
        self.json(&self.config.archive.neighbours(&self.sides(), self.is_chosen()?)?)
    }

    fn search(&self) -> Result<Reply, Refusal> {
        let mut pattern = RegexBuilder::new(self.required("pattern")?);
        pattern.case_insensitive(true).size_limit(MAX_PATTERN_BYTES).nest_limit(MAX_PATTERN_NESTING);
        let pattern = pattern
            .build()
            .map_err(|error| Refusal::bad_request(format!("cannot search for that: {error}")))?;
        self.json(&self.config.archive.matching_totals(&self.sides(), |name| pattern.is_match(name))?)
    }

    fn lines(&self) -> Result<Reply, Refusal> {
        let ServerConfig { archive, access, .. } = &*self.config;
        self.json(&super::lines::listings(archive, &self.selection, self.is_chosen()?, &access.sources)?)
    }

    fn labels(&self) -> Result<Reply, Refusal> {
        self.json(&self.config.archive.label_values(&self.selection, self.required("key")?)?)
    }

    fn download(&self) -> Result<Reply, Refusal> {
        Download::new(&self.parameters, self.direction())?.answer(
            &self.config.archive,
            &self.selection,
            self.base.as_ref(),
        )
    }

    fn direction(&self) -> Direction {
        if self.parameters.first("bottom_up").is_some() { Direction::BottomUp } else { Direction::TopDown }
    }

    fn sides(&self) -> Vec<&Selection> {
        [&self.selection].into_iter().chain(&self.base).collect()
    }

    /// Makes a test for the function that the parameters name.
    fn is_chosen(&self) -> Result<impl Fn(Symbol) -> bool + Sync, Refusal> {
        let (kind, binary, name) = (self.required("kind")?, self.required("binary")?, self.required("name")?);
        Ok(move |it: Symbol| (it.kind, it.binary) == (kind, binary) && it.is_called(name))
    }

    fn required(&self, key: &str) -> Result<&str, Refusal> {
        self.parameters.first(key).ok_or_else(|| Refusal::bad_request(format!("{key} is missing")))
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
