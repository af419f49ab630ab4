//! The Firefox Profiler's processed format. The viewer upgrades older versions, so ours need not follow its changes.

mod tables;
#[cfg(test)]
mod tests;
mod thread;

use std::io::{self, Write};
use std::ops::Range;

use serde_json::{Value, json};

use self::tables::{CATEGORIES, Tables};
use self::thread::{Axis, Sample, Thread, milliseconds};
use super::refusal::refusal;
use super::spans::{Sink, Title, lay_out};
use crate::profile::printable;
use crate::profile::timeline::{TimeScale, Timeline};

/// The first in which the threads share their tables was 60.
const VERSION: u32 = 61;
/// The format lists them by thread, so they wait in memory. A browser could not load many more.
const MAX_SAMPLES: usize = 1 << 23;
/// The viewer takes a sample into a selection whole or not at all, so long ones are cut into about this many pieces.
const MAX_PIECES: u64 = 200_000;

pub fn write(parts: &[Timeline], out: &mut impl Write) -> io::Result<()> {
    let mut writer = Writer::default();
    lay_out(parts, &mut writer)?;
    let Writer { tables, threads, .. } = writer;
    let samples = || threads.iter().flat_map(|thread| &thread.samples);
    let period_ns = parts.iter().filter_map(|part| part.time_scale().period_ns).min().unwrap_or(1_000_000);
    let total_ns = samples().map(|sample| sample.length_ns).fold(0, u64::saturating_add);
    let axis = Axis {
        start_ns: samples().map(|sample| sample.drawn_ns.start).min().unwrap_or(0),
        piece_ns: period_ns.max(total_ns / MAX_PIECES),
    };
    write!(out, "{{\"meta\":{},\n\"libs\":[],\n\"shared\":", meta(parts, period_ns))?;
    tables.write(out)?;
    out.write_all(b",\n\"threads\":[")?;
    for (index, thread) in threads.iter().enumerate() {
        out.write_all(if index == 0 { b"\n" } else { b",\n" })?;
        thread.write(axis, out)?;
    }
    out.write_all(b"\n]}\n")
}

fn meta(parts: &[Timeline], period_ns: u64) -> Value {
    let metadata = || parts.iter().map(|part| &part.profile.metadata);
    let start_ns = metadata().map(|it| it.start_ns).filter(|&start| start > 0).min().unwrap_or(0);
    let scope = metadata().find_map(|it| it.notes.scopes.first());
    let categories =
        CATEGORIES.map(|(name, colour)| json!({ "name": name, "color": colour, "subcategories": ["Other"] }));
    json!({
        "preprocessedProfileVersion": VERSION,
        // That of Firefox's own recordings, at the time of the version above.
        "version": 33,
        "product": scope.map_or("profiler".into(), |scope| printable(scope)),
        "startTime": milliseconds(start_ns as u64),
        "interval": milliseconds(period_ns),
        "processType": 0,
        "stackwalk": 1,
        "symbolicated": true,
        "symbolicationNotSupported": true,
        "sourceCodeIsNotOnSearchfox": true,
        "usesOnlyOneStackType": true,
        "categories": categories,
        "markerSchema": [],
        "sampleUnits": { "time": "ms", "eventDelay": "ms", "threadCPUDelta": "µs" },
    })
}

#[derive(Default)]
struct Writer {
    tables: Tables,
    threads: Vec<Thread>,
    /// For each thread, the stack of its open spans.
    stacks: Vec<Option<u32>>,
    samples: usize,
    /// The frame of each of the current part's titles.
    frames: Vec<u32>,
    /// The length that one count is drawn with, if the current part's weights are not time.
    count_ns: Option<u64>,
}

impl Sink for Writer {
    fn start_part(&mut self, scale: TimeScale, titles: Vec<Title>) {
        self.frames = titles.into_iter().map(|title| self.tables.frame(title)).collect();
        self.count_ns = (!scale.weighs_time).then_some(scale.drawn_ns);
    }

    fn add_lane(&mut self, pid: u32, tid: u32) {
        self.threads.push(Thread { pid, tid, count_ns: self.count_ns, ..Thread::default() });
        self.stacks.push(None);
    }

    fn name(&mut self, lane: usize, process: Option<&str>, thread: Option<&str>) -> io::Result<()> {
        let named = &mut self.threads[lane];
        (named.process, named.name) = (process.unwrap_or_default().into(), thread.unwrap_or_default().into());
        Ok(())
    }

    fn begin(&mut self, lane: usize, _: u64, title: u32, _: &str) -> io::Result<()> {
        self.stacks[lane] = Some(self.tables.stack(self.stacks[lane], self.frames[title as usize]));
        Ok(())
    }

    fn end(&mut self, lane: usize, _: u64, _: u32) -> io::Result<()> {
        self.stacks[lane] = self.stacks[lane].and_then(|stack| self.tables.caller_of(stack));
        Ok(())
    }

    fn sample(&mut self, lane: usize, drawn_ns: Range<u64>, length_ns: u64) -> io::Result<()> {
        self.samples += 1;
        if self.samples.max(self.tables.stacks()) > MAX_SAMPLES {
            return Err(refusal(format!(
                "it is over the limit of {MAX_SAMPLES} samples or calls; choose less with --where, or another format"
            )));
        }
        let Some(stack) = self.stacks[lane] else { return Ok(()) };
        self.threads[lane].samples.push(Sample {
            drawn_ns,
            length_ns,
            stack,
            is_wait: self.tables.is_wait(stack),
        });
        Ok(())
    }
}
