//! The HTTP server: health, metrics, profiles on demand, and the page.

mod access;
mod api;
mod body;
mod connections;
mod metrics;
mod peer;
mod reply;
mod routes;
mod server;
#[cfg(test)]
mod tests;

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

pub use access::{Access, Audience};
pub use metrics::Metrics;
use profiler_profiles::Profile;
pub use server::{Listener, Server};

use crate::store::Archive;

/// A running recording, as the server sees it. Nothing here may block.
pub trait Recorder: Send + Sync {
    /// Anybody may read the reason.
    fn health(&self) -> Result<(), String>;
    fn metrics(&self, out: &mut Metrics);
    /// The slices of the next `duration`, as they come. There is none if the recording has ended.
    fn capture(&self, duration: Duration) -> Receiver<Arc<Profile>>;
}

/// What a server offers, and to whom.
pub struct Site {
    pub access: Access,
    pub archive: Arc<Archive>,
    pub recorder: Option<Arc<dyn Recorder>>,
    /// The page's title: the `host` label of a running recording.
    pub host: Option<String>,
}
