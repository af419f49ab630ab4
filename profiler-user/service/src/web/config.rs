//! What a server is given to serve.

use std::sync::Arc;
use std::sync::mpsc::Receiver;
use std::time::Duration;

use profiler_profiles::Profile;

use super::access::Access;
use super::metrics::Metrics;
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
pub struct ServerConfig {
    pub access: Access,
    pub archive: Archive,
    pub recorder: Option<Arc<dyn Recorder>>,
    /// The page's title: the `host` label of a running recording.
    pub host: Option<String>,
}
