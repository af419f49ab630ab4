//! What each path answers. docs/page.md lists them.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, ensure};
use hyper::body::Incoming;
use hyper::header::{ACCEPT_ENCODING, CONTENT_SECURITY_POLICY};
use hyper::{Method, Request, StatusCode};
use profiler_profiles::Profile;
use profiler_profiles::formats::Format;
use profiler_profiles::formats::html::Document;
use tokio::sync::Semaphore;
use tokio::task::spawn_blocking;

use super::api::Api;
use super::body::{Body, ProfileSum};
use super::config::{Recorder, ServerConfig};
use super::metrics::Metrics;
use super::peer::SocketTable;
use super::reply::{Parameters, Refusal, Reply, TEXT, attachment, reply, set};
use crate::store::{Deadline, QueryBudget};

const MAX_CAPTURES: usize = 4;
const MAX_CAPTURE_SECONDS: f64 = 600.0;
/// As in Go's own server.
const USUAL_CAPTURE_SECONDS: f64 = 30.0;
/// How long a capture waits for the memory that a query has.
const CAPTURE_WAIT: Duration = Duration::from_secs(60);

pub(super) struct Routes {
    pub sockets: SocketTable,
    api: Api,
    config: Arc<ServerConfig>,
    captures: Arc<Semaphore>,
}

impl Routes {
    pub fn new(config: ServerConfig, sockets: SocketTable) -> Self {
        let (config, captures) = (Arc::new(config), Arc::new(Semaphore::new(MAX_CAPTURES)));
        Self { sockets, api: Api::new(config.clone()), config, captures }
    }

    /// `peer_user` finds who owns the client's socket.
    pub async fn answer(
        &self,
        request: Request<Incoming>,
        peer_user: impl FnOnce() -> Option<u32>,
    ) -> Result<Reply, Refusal> {
        let path = request.uri().path();
        if path != "/healthz" {
            self.config.access.check(path, request.headers(), peer_user)?;
        }
        if ![Method::GET, Method::HEAD].contains(request.method()) {
            return Err(Refusal::new(StatusCode::METHOD_NOT_ALLOWED, "only GET and HEAD are served"));
        }
        let parameters = Parameters::of(request.uri().query());
        match path {
            "/" => Ok(page()),
            "/healthz" => match self.config.recorder.as_ref().map(|recorder| recorder.health()) {
                Some(Err(reason)) => Err(Refusal::new(StatusCode::SERVICE_UNAVAILABLE, reason)),
                _ => Ok(reply(TEXT, "ok\n")),
            },
            "/metrics" => Ok(self.metrics()),
            "/debug/pprof/profile" => self.capture(&parameters).await,
            _ => {
                let encodings = request.headers().get(ACCEPT_ENCODING).and_then(|value| value.to_str().ok());
                let takes_gzip = encodings.is_some_and(|list| list.split(',').any(|it| it.trim() == "gzip"));
                self.api.answer(path, parameters, takes_gzip).await
            }
        }
    }

    fn metrics(&self) -> Reply {
        let mut metrics = Metrics::default();
        self.config.recorder.iter().for_each(|recorder| recorder.metrics(&mut metrics));
        metrics.add_process();
        reply("text/plain; version=0.0.4; charset=utf-8", metrics.into_text())
    }

    async fn capture(&self, parameters: &Parameters) -> Result<Reply, Refusal> {
        let Some(recorder) = self.config.recorder.clone() else {
            let reason = "this server shows saved profiles, and records none";
            return Err(Refusal::new(StatusCode::NOT_FOUND, reason));
        };
        let seconds = parameters.number("seconds")?.unwrap_or(USUAL_CAPTURE_SECONDS);
        if !(seconds > 0.0 && seconds <= MAX_CAPTURE_SECONDS) {
            let reason = format!("seconds must be above 0 and at most {MAX_CAPTURE_SECONDS}");
            return Err(Refusal::bad_request(reason));
        }
        let Ok(turn) = self.captures.clone().try_acquire_owned() else {
            let reason = format!("{MAX_CAPTURES} profiles are being taken already");
            return Err(Refusal::new(StatusCode::TOO_MANY_REQUESTS, reason));
        };
        let budget = self.config.archive.budget.clone();
        let capture = spawn_blocking(move || {
            // The turn lasts as long as the work, even if the client leaves.
            let _turn = turn;
            capture(&*recorder, Duration::from_secs_f64(seconds), &budget)
        });
        Ok(attachment("profile.pb.gz", capture.await.context("the recording failed")??))
    }
}

fn capture(recorder: &dyn Recorder, duration: Duration, budget: &QueryBudget) -> anyhow::Result<Body> {
    let (mut sum, mut has_begun) = (ProfileSum::new(false, budget), false);
    let wait_for = |bytes| budget.turn_if_short_of(bytes, &Deadline::after(CAPTURE_WAIT));
    for slice in recorder.capture(duration) {
        let _turn = wait_for(2 * slice.bytes() as usize)?;
        let _for_copy = budget.reserve(slice.bytes() as usize)?;
        sum.add(Profile::clone(&slice))?;
        has_begun = true;
    }
    ensure!(has_begun, "the recording has ended");
    let _turn = wait_for(2 * sum.bytes())?;
    let ((profile, _memory), mut body) = (sum.finish()?, Body::within(budget));
    Format::Pprof.write(&profile, &mut body)?;
    Ok(body)
}

fn page() -> Reply {
    let Document { html, policy } = Document::served();
    let mut reply = reply("text/html; charset=utf-8", html);
    set(&mut reply, CONTENT_SECURITY_POLICY, &format!("{policy}; frame-ancestors 'none'"));
    reply
}
