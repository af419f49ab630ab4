//! The selection's flame graph.

use std::sync::mpsc::sync_channel;
use std::thread;

use anyhow::{Context, Result};
use profiler_profiles::formats::html::Columns;
use serde::Serialize;

use super::hour_batch::HourBatch;
use super::merged_tree::{MergedTree, SYMBOL_BYTES, threshold};
use super::segment_sums::{SegmentSums, add};
use super::trouble::Trouble;
use crate::store::archive::{Archive, Coverage, Selection};
use crate::store::budget::Reservation;

/// Past this many, the lightest nodes are left out, and counted in their parents.
const MAX_NODES: usize = 110_000;
/// While summing, the tree grows to this many times that, and is then cut to half.
const SLACK: usize = 8;
/// Functions that are listed although none of their nodes is left.
const MAX_OTHER_FUNCTIONS: usize = 10_000;
/// The budget that it takes for one more segment to wait between the two threads.
const QUEUED_SEGMENT_BYTES: usize = 256 << 20;
/// What a node takes in the answer.
const SHOWN_NODE_BYTES: usize = 28;

#[derive(Serialize)]
pub struct Graph {
    #[serde(flatten)]
    pub coverage: Coverage,
    pub samples: i64,
    /// Of the newest window.
    pub notes: Vec<String>,
    pub trouble: Trouble,
    pub tree: Columns,
    /// For each node: its self value, and that of the children that were left out.
    pub own: Vec<i64>,
    pub hidden: Vec<i64>,
    /// For each symbol, with nothing left out.
    pub function_own: Vec<i64>,
    pub function_total: Vec<i64>,
    #[serde(skip)]
    _memory: Reservation,
}

impl Archive {
    pub fn graph(&self, selection: &Selection) -> Result<Graph> {
        self.graph_within(selection, MAX_NODES)
    }

    pub(super) fn graph_within(&self, selection: &Selection, max_nodes: usize) -> Result<Graph> {
        let mut sums = MergedTree::new(max_nodes * SLACK, &self.budget);
        let hasher = sums.hasher.clone();
        let (mut samples, mut notes, mut trouble) = (0, Vec::new(), Trouble::default());
        let mut read = |add_segment: &mut dyn FnMut(SegmentSums) -> Result<()>| {
            let (hasher, held) = (hasher.clone(), Vec::new());
            let mut batch = HourBatch { archive: self, hasher, add: add_segment, hour: (0, 0), held };
            let coverage = self.walk(selection, |part| {
                let groups = part.segment.groups()?;
                for group in groups.iter().filter(|group| part.takes(group)) {
                    add(&mut samples, group.samples);
                }
                part.troubles().for_each(|(_, theirs, _)| trouble.add(theirs));
                notes.clone_from(&part.segment.head.notes);
                batch.take(part, groups.iter().all(|group| part.takes(group)))
            })?;
            batch.end_hour().map(|()| coverage)
        };
        let coverage = if self.budget.is_tight() {
            // Missing indexes are built first, while the sums take no memory.
            self.walk(selection, |_| Ok(()))?;
            read(&mut |segment| sums.add(segment))?
        } else {
            // Reading a segment and adding it take about as long, so each has a thread.
            thread::scope(|scope| {
                let (sender, segments) = sync_channel(self.budget.part(QUEUED_SEGMENT_BYTES, 2));
                let add_all = || segments.into_iter().try_for_each(|segment| sums.add(segment));
                let adder = thread::Builder::new().spawn_scoped(scope, add_all)?;
                let coverage =
                    read(&mut move |segment| sender.send(segment).ok().context("cannot add an index"));
                adder.join().ok().context("cannot add an index")?.and(coverage)
            })?
        };
        sums.cut(max_nodes);
        sums.functions.resize(sums.tree.symbols.len(), [0; 2]);
        sums.name_functions();
        let totals: Vec<_> = sums.functions.iter().map(|[_, total]| total.unsigned_abs()).collect();
        let least = threshold(&totals, MAX_OTHER_FUNCTIONS);
        let mut is_shown: Vec<_> = totals.iter().map(|&total| total > least).collect();
        sums.tree.calls.nodes.iter().for_each(|node| is_shown[node.symbol as usize] = true);
        let shown = sums.tree.symbols.iter().zip(&is_shown).filter(|(_, is_shown)| **is_shown);
        let symbol_bytes: usize = shown.map(|((key, file), _)| SYMBOL_BYTES + key.len() + file.len()).sum();
        let _memory = self.budget.reserve(sums.nodes.len() * SHOWN_NODE_BYTES + symbol_bytes)?;
        let (tree, symbols) = Columns::new(&sums.tree, |symbol| is_shown[symbol]);
        let [own, hidden] = [0, 1].map(|at| sums.nodes.iter().map(|node| node[at]).collect());
        let [function_own, function_total] =
            [0, 1].map(|at| symbols.iter().map(|&symbol| sums.functions[symbol][at]).collect());
        Ok(Graph {
            coverage,
            samples,
            notes,
            trouble,
            tree,
            own,
            hidden,
            function_own,
            function_total,
            _memory,
        })
    }
}
