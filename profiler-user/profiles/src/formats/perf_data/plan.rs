//! The samples of a file that is about to be written: one for each tick of all its parts.

use std::io;

use foldhash::HashMap;

use super::addresses::{Addresses, Chain, Part, Resolvable};
use crate::profile::timeline::{Events, Tick, TickLog, Ticks, Timeline};
use crate::profile::{FrameTable, Sample};

/// A profile without times that counts more gets one record for each stack, with all of its weight.
const MAX_MADE_UP_TICKS: u64 = 1 << 22;

pub struct Plan<'a> {
    pub addresses: Addresses<'a>,
    pub stacks: Vec<Stack<'a>>,
    /// With indices into `stacks`.
    pub ticks: Ticks,
    pub lost: u64,
}

pub struct Stack<'a> {
    pub chain: Chain,
    pub comm: Option<&'a str>,
    pub thread: Option<&'a str>,
}

impl<'a> Plan<'a> {
    pub fn new(parts: &'a [Timeline], resolvable: &'a Resolvable) -> io::Result<Self> {
        let kind = |part: &'a Timeline| part.profile.metadata.default_type();
        if parts.iter().any(|part| kind(part) != kind(&parts[0])) {
            return Err(io::Error::other("perf.data cannot hold unlike sample types; a Spall timeline can"));
        }
        let (mut addresses, mut stacks, mut log) = (Addresses::default(), Vec::new(), TickLog::default());
        for (timeline, locations) in parts.iter().zip(&resolvable.locations) {
            let (profile, kernel) = (&timeline.profile, resolvable.kernel.as_ref());
            let part = Part { profile, table: FrameTable::new(profile), resolvable: locations, kernel };
            let (time_scale, splits) = (timeline.time_scale(), has_a_record_for_each_count(timeline));
            let mut indices = HashMap::<*const Sample, u32>::default();
            timeline.each_tick(|tick, sample, count| {
                let stack = *indices.entry(sample).or_insert_with(|| {
                    let [comm, thread] = ["comm", "thread"].map(|key| profile.text_label(sample, key));
                    stacks.push(Stack { chain: addresses.chain(&part, sample), comm, thread });
                    stacks.len() as u32 - 1
                });
                let (pieces, length_ns) = (if splits { count } else { 1 }, time_scale.length_ns(tick, count));
                for later in (0..pieces).rev() {
                    let time_ns = tick.time_ns.saturating_sub(length_ns / pieces * later);
                    let weight = tick.weight / pieces + u64::from(later < tick.weight % pieces);
                    log.push(Tick { time_ns, weight, stack, ..*tick });
                }
                Ok(())
            })?;
        }
        let ticks = log.finish();
        ticks.loss().map_or(Ok(()), |loss| Err(io::Error::other(loss)))?;
        let lost = parts.iter().filter_map(|part| part.profile.metadata.notes.lost);
        Ok(Self { addresses, stacks, ticks, lost: lost.fold(0, u64::saturating_add) })
    }
}

fn has_a_record_for_each_count(timeline: &Timeline) -> bool {
    let time_scale = timeline.time_scale();
    let counts = timeline.profile.samples.iter().map(|sample| time_scale.count_and_weight(sample).0);
    let is_too_many = !matches!(timeline.events, Events::Ticks(_))
        && counts.fold(0, u64::saturating_add) > MAX_MADE_UP_TICKS;
    if time_scale.is_counted && is_too_many {
        log::warn!(
            "over {MAX_MADE_UP_TICKS} samples: perf.data gets one for each stack, with all of its weight"
        );
    }
    time_scale.is_counted && !is_too_many
}
