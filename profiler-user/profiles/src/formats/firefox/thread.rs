//! One thread's samples. The viewer draws each from its time up to the next one's, and sums their weights.

use std::io::{self, Write};
use std::ops::Range;

use serde_json::json;

use super::tables::column;

#[derive(Default)]
pub struct Thread {
    pub pid: u32,
    pub tid: u32,
    pub process: String,
    pub name: String,
    /// The length that one count is drawn with, if the weights are not time.
    pub count_ns: Option<u64>,
    pub samples: Vec<Sample>,
}

pub struct Sample {
    pub drawn_ns: Range<u64>,
    pub length_ns: u64,
    pub stack: u32,
    pub is_wait: bool,
}

/// What all threads' times have in common.
#[derive(Clone, Copy)]
pub struct Axis {
    pub start_ns: u64,
    /// A longer sample is cut into pieces of about this length.
    pub piece_ns: u64,
}

/// A piece of a sample, or the start of a blank.
#[derive(Default)]
struct Row {
    time_ns: u64,
    stack: Option<u32>,
    length_ns: u64,
    /// The CPU time up to the next row, which gives the height of the thread's graph.
    cpu_ns: u64,
}

impl Thread {
    pub fn write(&self, axis: Axis, out: &mut impl Write) -> io::Result<()> {
        let (rows, since_start) = (|| self.rows(axis), |time_ns: u64| milliseconds(time_ns - axis.start_ns));
        let facts = json!({
            "name": self.name,
            "processName": self.process,
            "pid": self.pid.to_string(),
            "tid": self.tid,
            "isMainThread": self.pid == self.tid,
            "processType": "default",
            "processStartupTime": 0,
            "processShutdownTime": null,
            "registerTime": 0,
            "unregisterTime": null,
            "pausedRanges": [],
            "markers": { "length": 0, "category": [], "data": [], "name": [], "startTime": [], "endTime": [], "phase": [] },
        });
        // The object stays open for the samples.
        out.write_all(facts.to_string().strip_suffix('}').unwrap_or_default().as_bytes())?;
        let weight_type = if self.count_ns.is_some() { "samples" } else { "tracing-ms" };
        write!(out, ",\"samples\":{{\"length\":{},\"weightType\":\"{weight_type}\"", rows().count())?;
        column(out, "time", rows().map(|row| since_start(row.time_ns)))?;
        column(out, "stack", rows().map(|row| row.stack))?;
        match self.count_ns {
            Some(count_ns) => column(out, "weight", rows().map(|row| row.length_ns / count_ns))?,
            None => column(out, "weight", rows().map(|row| milliseconds(row.length_ns)))?,
        }
        // The format gives each row the CPU time since the one before.
        let cpu_us = rows().scan(0, |earlier_ns, row| Some(std::mem::replace(earlier_ns, row.cpu_ns) / 1000));
        column(out, "threadCPUDelta", cpu_us)?;
        out.write_all(b"}}")
    }

    fn rows(&self, axis: Axis) -> impl Iterator<Item = Row> {
        self.samples.iter().enumerate().flat_map(move |(index, sample)| {
            let end_ns = sample.drawn_ns.end;
            let is_followed = self.samples.get(index + 1).is_some_and(|next| next.drawn_ns.start == end_ns);
            let blank = (!is_followed).then(|| Row { time_ns: end_ns, ..Row::default() });
            // A count is not cut into fractions.
            let pieces = if self.count_ns.is_some() { 1 } else { (sample.length_ns / axis.piece_ns).max(1) };
            (0..pieces).map(move |piece| sample.piece(piece, pieces)).chain(blank)
        })
    }
}

impl Sample {
    fn piece(&self, piece: u64, pieces: u64) -> Row {
        let part_of =
            |whole: u64| [piece, piece + 1].map(|at| (whole as u128 * at as u128 / pieces as u128) as u64);
        let [start_ns, end_ns] = part_of(self.drawn_ns.end - self.drawn_ns.start);
        let [before_ns, through_ns] = part_of(self.length_ns);
        Row {
            time_ns: self.drawn_ns.start + start_ns,
            stack: Some(self.stack),
            length_ns: through_ns - before_ns,
            cpu_ns: if self.is_wait { 0 } else { end_ns - start_ns },
        }
    }
}

pub fn milliseconds(nanoseconds: u64) -> f64 {
    nanoseconds as f64 / 1e6
}
