//! Cutting one profile into parts.

use std::ops::Range;
use std::sync::Arc;

use profiler_profiles::{Label, Profile};
use profiler_support::clock::MILLISECOND_NS;

use super::is_of_thread;
use super::rows::{cut_root, extract, normalize};
use super::size::PieceSize;
use super::timestamps::{Timestamps, series_of_processes};

/// All other labels describe a sample's origin: its host, service and container.
const PROCESS_LABELS: [&str; 5] = ["comm", "exe", "pid", "thread", "tid"];

#[derive(Clone, Copy, Debug)]
pub struct Limits {
    /// Encoded, before compression.
    pub bytes: usize,
    pub rows: usize,
    pub depth: usize,
    pub pieces: Pieces,
}

/// The profiles that a part consists of.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Pieces {
    /// One, whose samples have the same origin.
    OneOrigin,
    EachProcess,
    EachLabelSet,
}

pub struct Part {
    pub window: Arc<Profile>,
    pub pieces: Vec<Piece>,
    pub rows: Range<usize>,
    /// An upper bound.
    pub bytes: usize,
}

pub struct Piece {
    /// Of the window's samples.
    pub rows: Range<usize>,
    pub start_ns: i64,
}

impl Part {
    /// Each piece, with tables of its own.
    pub fn profiles(&self) -> impl Iterator<Item = Profile> {
        self.pieces.iter().map(|piece| {
            let mut profile = extract(&self.window, piece.rows.clone());
            profile.metadata.start_ns = piece.start_ns;
            profile
        })
    }
}

pub struct Parts {
    window: Arc<Profile>,
    limits: Limits,
    /// For each label set. Rows of different groups never share a piece.
    groups: Vec<usize>,
    timestamps: Timestamps,
    truncated: u32,
    next_row: usize,
    /// How many parts came before the next.
    number: i64,
}

impl Parts {
    /// `relabel` makes a set of labels fit the server.
    pub fn new(mut window: Profile, limits: Limits, done: usize, relabel: impl Fn(&mut Vec<Label>)) -> Self {
        let is_of_origin = |label: &Label| !PROCESS_LABELS.contains(&label.key.as_str());
        let keys: Vec<(Vec<_>, Vec<_>)> =
            window.label_sets.iter().map(|set| set.iter().cloned().partition(is_of_origin)).collect();
        let mut order: Vec<_> = (0..keys.len()).collect();
        order.sort_by_key(|&set| &keys[set]);
        window.label_sets.iter_mut().for_each(relabel);
        let series = (limits.pieces == Pieces::EachProcess).then(|| series_of_processes(&mut window, &order));
        let process = |set: usize| window.label_sets[set].iter().filter(|label| !is_of_thread(label));

        let (mut ranks, mut groups) = (vec![0; keys.len()], vec![0; keys.len()]);
        for (rank, pair) in order.windows(2).enumerate() {
            let differs = match limits.pieces {
                Pieces::OneOrigin => keys[pair[0]].0 != keys[pair[1]].0,
                Pieces::EachProcess => process(pair[0]).ne(process(pair[1])),
                Pieces::EachLabelSet => window.label_sets[pair[0]] != window.label_sets[pair[1]],
            };
            (ranks[pair[1]], groups[pair[1]]) = (rank + 1, groups[pair[0]] + usize::from(differs));
        }
        window.samples.sort_by_key(|sample| ranks[sample.label_set as usize]);
        let truncated = normalize(&mut window, limits.depth);

        let timestamps = Timestamps::new(series.unwrap_or_else(|| groups.clone()));
        let mut parts =
            Self { window: window.into(), limits, groups, timestamps, truncated, next_row: 0, number: 0 };
        let done = done.min(parts.window.samples.len());
        while parts.next_row < done {
            let (mut pieces, _) = parts.measure();
            pieces.retain(|rows| rows.start < done);
            pieces.iter_mut().for_each(|rows| rows.end = rows.end.min(done));
            parts.advance(&pieces);
        }
        parts
    }

    pub fn rows(&self) -> usize {
        self.window.samples.len()
    }

    pub fn is_finished(&self) -> bool {
        self.next_row == self.window.samples.len()
    }

    fn group(&self, row: usize) -> Option<usize> {
        self.window.samples.get(row).map(|sample| self.groups[sample.label_set as usize])
    }

    /// Moves past a part. Returns how many milliseconds late each of its pieces is dated.
    fn advance(&mut self, pieces: &[Range<usize>]) -> Vec<i64> {
        let mut delays = Vec::new();
        for rows in pieces {
            let label_set = self.window.samples[rows.start].label_set;
            delays.push(match self.limits.pieces {
                Pieces::OneOrigin => self.timestamps.take(label_set, 0),
                // Requests differ in time too, in case a relay drops the attributes that tell series apart.
                Pieces::EachProcess => self.timestamps.take(label_set, self.number),
                // Parca adds up the profiles of one time.
                Pieces::EachLabelSet => 0,
            });
            self.next_row = rows.end;
        }
        self.number += 1;
        delays
    }

    /// The rows of each piece of the next part, and the part's size.
    fn measure(&mut self) -> (Vec<Range<usize>>, usize) {
        let (start, mut pieces, mut bytes) = (self.next_row, Vec::<Range<usize>>::new(), 0);
        let last = self.window.samples.len().min(start.saturating_add(self.limits.rows));
        let mut size = PieceSize::new(&self.window.metadata);
        for row in start..last {
            let starts_piece = row == start || self.group(row) != self.group(row - 1);
            if starts_piece {
                if row > start && self.limits.pieces == Pieces::OneOrigin {
                    break;
                }
                size = PieceSize::new(&self.window.metadata);
            }
            let sample = &self.window.samples[row];
            let mut with_row =
                bytes + size.row(&self.window, sample) + if starts_piece { size.header() } else { 0 };
            let overflow = sample.stack.iter().position(|&location| {
                with_row += size.frame(&self.window, location);
                with_row > self.limits.bytes
            });
            if overflow.is_some() && row > start {
                break;
            }
            match pieces.last_mut() {
                Some(piece) if !starts_piece => piece.end = row + 1,
                _ => pieces.push(row..row + 1),
            }
            bytes = with_row.min(self.limits.bytes);
            if let Some(fitting) = overflow {
                cut_root(&mut Arc::make_mut(&mut self.window).samples[row].stack, fitting, self.truncated);
                break;
            }
        }
        (pieces, bytes)
    }
}

impl Iterator for Parts {
    type Item = Part;

    fn next(&mut self) -> Option<Part> {
        let (pieces, bytes) = self.measure();
        let rows = self.next_row..pieces.last()?.end;
        let delays = self.advance(&pieces);
        let start_ns = |delay: i64| self.window.metadata.start_ns.saturating_add(delay * MILLISECOND_NS);
        let pieces =
            pieces.into_iter().zip(delays).map(|(rows, delay)| Piece { rows, start_ns: start_ns(delay) });
        Some(Part { pieces: pieces.collect(), window: self.window.clone(), rows, bytes })
    }
}
