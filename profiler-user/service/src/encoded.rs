//! A window as a pprof file. It is encoded once, and the store, the page and the exporter share its bytes.

use std::ops::Range;

use bytes::Bytes;
use profiler_profiles::Profile;
use profiler_profiles::formats::Format;

#[derive(Clone)]
pub struct EncodedWindow {
    /// In nanoseconds since the Unix epoch.
    pub time: Range<i64>,
    pub has_samples: bool,
    pub pprof: Bytes,
}

impl From<&Profile> for EncodedWindow {
    fn from(window: &Profile) -> Self {
        let start = window.metadata.start_ns.max(0);
        let time = start..start.saturating_add(window.metadata.duration_ns.max(0));
        Self { time, has_samples: !window.samples.is_empty(), pprof: encode(window) }
    }
}

/// The result has no spare capacity, since it may be kept for long.
pub fn encode(profile: &Profile) -> Bytes {
    let mut bytes = Vec::new();
    Format::Pprof.write(profile, &mut bytes).expect("writing to memory cannot fail");
    bytes.into_boxed_slice().into()
}
