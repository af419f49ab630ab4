//! One collector, and all that differs between the protocols.

use std::time::Duration;

use anyhow::Result;
use profiler_profiles::Profile;

use super::otlp::{self, OtlpOptions};
use super::series;
use super::split::{Limits, Part, Pieces, WindowParts};
use super::views::{WaitForm, views};
use super::wire::{Address, Call, Credentials, Framing, Transport};

pub enum Protocol {
    Otlp(OtlpOptions),
    Pyroscope {
        /// Which of `pid` and `thread` to send.
        series_labels: Vec<String>,
        max_age: Duration,
    },
    Parca {
        series_labels: Vec<String>,
    },
}

pub struct Collector {
    pub(super) protocol: Protocol,
    pub(super) name: String,
    /// Safe to show.
    pub(super) url: String,
    pub(super) transport: Transport,
}

/// It refuses more than its burst of 2 MiB, and would cut deeper stacks at the leaf. A request is not atomic,
/// so it holds one profile.
const PYROSCOPE: Limits = Limits { bytes: 1 << 20, rows: 16_000, depth: 1000, pieces: Pieces::OneOrigin };
/// The collector may be Pyroscope, or pass the request on to it. It makes a pprof profile of each resource, and
/// counts the sum of those against its burst.
const OTLP: Limits = Limits { bytes: 2 << 20, pieces: Pieces::EachProcess, ..PYROSCOPE };
/// It keeps no labels of samples. Its own limit is 64 MiB, but a gRPC proxy's is 4 MiB by default.
const PARCA: Limits =
    Limits { bytes: 3 << 20, rows: usize::MAX, depth: usize::MAX, pieces: Pieces::EachLabelSet };
/// Half of Pyroscope's default rate, in uncompressed bytes a second.
const PYROSCOPE_RATE: f64 = 2e6;

impl Protocol {
    pub fn name(&self) -> &'static str {
        match self {
            Self::Otlp(_) => "otlp",
            Self::Pyroscope { .. } => "pyroscope",
            Self::Parca { .. } => "parca",
        }
    }

    fn call(&self) -> Call {
        match self {
            Self::Otlp(options) => options.call(),
            Self::Pyroscope { .. } => Call::plain(Framing::Connect, "/push.v1.PusherService/Push"),
            Self::Parca { .. } => {
                Call::plain(Framing::Grpc, "/parca.profilestore.v1alpha1.ProfileStoreService/WriteRaw")
            }
        }
    }

    /// The parts of a window that follow its first `done` rows.
    pub(super) fn split(&self, window: Profile, done: usize) -> WindowParts {
        match self {
            Self::Otlp(options) => WindowParts::new(views(window, WaitForm::Otlp), OTLP, done, |labels| {
                otlp::relabel(labels, options)
            }),
            Self::Pyroscope { series_labels, .. } => {
                WindowParts::new(views(window, WaitForm::Pyroscope), PYROSCOPE, done, |labels| {
                    series::relabel(labels, series_labels)
                })
            }
            Self::Parca { series_labels } => {
                WindowParts::new(views(window, WaitForm::Parca), PARCA, done, |labels| {
                    series::relabel(labels, series_labels)
                })
            }
        }
    }

    /// `id` is the same each time that this part is encoded.
    pub(super) fn encode(&self, part: Part, id: u64) -> Vec<u8> {
        let mut ids = fastrand::Rng::with_seed(id);
        match self {
            Self::Otlp(_) => otlp::encode(&part, &mut ids),
            Self::Pyroscope { .. } => series::encode_push(part, &mut ids),
            Self::Parca { .. } => series::encode_write_raw(part),
        }
    }

    pub(super) fn max_age(&self) -> Option<Duration> {
        if let Self::Pyroscope { max_age, .. } = self { Some(*max_age) } else { None }
    }

    /// How long after parts of this size the next may go.
    pub(super) fn rest_after(&self, bytes: usize) -> Duration {
        match self {
            Self::Otlp(_) | Self::Pyroscope { .. } => Duration::from_secs_f64(bytes as f64 / PYROSCOPE_RATE),
            Self::Parca { .. } => Duration::ZERO,
        }
    }
}

impl Collector {
    /// `number` counts the collectors of this protocol, from 1. Reads the files that `credentials` names.
    pub fn new(
        protocol: Protocol,
        number: usize,
        address: Address,
        credentials: Credentials,
    ) -> Result<Self> {
        let name = if number > 1 { format!("{}{number}", protocol.name()) } else { protocol.name().into() };
        let url = address.to_string();
        Ok(Self { transport: Transport::new(address, protocol.call(), credentials)?, protocol, name, url })
    }
}
