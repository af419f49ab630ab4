//! Lays timelines out as nested spans, with a lane for each thread. Each viewer's format is a [`Sink`] for them.

mod lanes;
mod marks;
mod saved;
mod sink;
mod ticks;

use std::io;

use self::lanes::Lanes;
pub use self::marks::{COUNT_MARK, CPU_MARK, WALL_MARK};
pub use self::sink::{Sink, Title};
use crate::profile::timeline::{Events, Timeline};

/// Puts all parts on one timeline. A thread that is in several has a lane for each.
pub fn lay_out(parts: &[Timeline], sink: &mut impl Sink) -> io::Result<()> {
    let mut lanes = Lanes::default();
    // A program's own spans go first, to keep their threads' ids.
    let (sampled, own): (Vec<_>, Vec<_>) = parts.iter().partition(|part| part.is_sampled());
    own.into_iter().chain(sampled).try_for_each(|part| match &part.events {
        Events::Spans(spans) => saved::lay_out(part, spans, &mut lanes, sink),
        _ => ticks::lay_out(part, &mut lanes, sink),
    })
}
