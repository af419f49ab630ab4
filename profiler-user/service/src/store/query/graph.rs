//! The selection's flame graph. It may have fewer nodes than the selection, but every figure in it is exact.

use anyhow::Result;
use profiler_profiles::formats::html::Columns;
use serde::Serialize;

use super::merged_tree::{MergedTree, SYMBOL_BYTES, Side, threshold};
use super::segment_sums::Direction;
use super::summing::Facts;
use super::trouble::Trouble;
use crate::store::archive::{Archive, Selection};
use crate::store::budget::Reservation;
use crate::store::coverage::Coverage;

/// Past this many, the lightest nodes are left out, and counted in their parents.
const MAX_NODES: usize = 110_000;
/// While summing, the tree grows to this many times that, and is then cut to half.
const SLACK: usize = 8;
/// Functions that are listed although none of their nodes is left.
const MAX_OTHER_FUNCTIONS: usize = 10_000;
/// What a node takes in the answer, for each side.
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
    /// Whether nodes were left out. What is computed from the others then falls short.
    pub is_thinned: bool,
    /// Whether there are waits, which are the self time of other functions than the last in their stacks.
    pub has_waits: bool,
    /// The functions that are too small to be among the tree's symbols.
    pub unlisted: usize,
    /// For each node: its self value, and that of the children that were left out.
    pub own: Vec<i64>,
    pub hidden: Vec<i64>,
    /// For each symbol, with nothing left out.
    pub function_own: Vec<i64>,
    pub function_total: Vec<i64>,
    /// What it is compared with. That graph's values are for the nodes and symbols of this one's tree.
    pub base: Option<Box<Graph>>,
    #[serde(skip)]
    _memory: Option<Reservation>,
}

impl Archive {
    pub fn graph(&self, selection: &Selection) -> Result<Graph> {
        self.compared_graph(selection, None, Direction::TopDown)
    }

    /// Both sides share one tree, so that no node is left out of only one, where it would seem to be new or gone.
    pub fn compared_graph(
        &self,
        selection: &Selection,
        base: Option<&Selection>,
        direction: Direction,
    ) -> Result<Graph> {
        self.graph_within(selection, base, direction, MAX_NODES)
    }

    pub(super) fn graph_within(
        &self,
        selection: &Selection,
        base: Option<&Selection>,
        direction: Direction,
        max_nodes: usize,
    ) -> Result<Graph> {
        let selections: Vec<_> = [selection].into_iter().chain(base).collect();
        if self.budget.is_tight() {
            // Missing indexes are built first, while the sums take no memory.
            selections.iter().try_for_each(|selection| self.coverage(selection).map(drop))?;
        }
        let mut sums = MergedTree::new(selections.len(), max_nodes * SLACK, &self.budget);
        let (hasher, mut facts) = (sums.hasher.clone(), Vec::new());
        for (side, selection) in selections.iter().enumerate() {
            facts.push(self.each_sum(selection, direction, &hasher, |segment| sums.add(side, segment))?);
        }
        sums.name_functions();
        // A node that was left out and came back lacks its earlier values, so such a tree only says what to count.
        if sums.is_thinned || direction == Direction::BottomUp {
            sums.prepare_recount(direction, max_nodes)?;
            for (side, selection) in selections.iter().enumerate() {
                self.each_sum(selection, direction, &hasher, |segment| {
                    sums.recount(side, &segment, direction);
                    Ok(())
                })?;
            }
        }
        sums.cut(max_nodes);

        let sizes = sums.function_sizes();
        let least = threshold(&sizes, MAX_OTHER_FUNCTIONS);
        let mut is_shown: Vec<_> = sizes.iter().map(|&size| size > least).collect();
        sums.tree.calls.nodes.iter().for_each(|node| is_shown[node.symbol as usize] = true);
        let unlisted =
            sizes.iter().zip(&is_shown).filter(|&(&size, &is_shown)| size > 0 && !is_shown).count();
        let shown = sums.tree.symbols.iter().zip(&is_shown).filter(|(_, is_shown)| **is_shown);
        let symbol_bytes: usize = shown.map(|((key, file), _)| SYMBOL_BYTES + key.len() + file.len()).sum();
        let node_bytes = sums.tree.calls.nodes.len() * sums.sides.len() * SHOWN_NODE_BYTES;
        let _memory = Some(self.budget.reserve(node_bytes + symbol_bytes)?);
        let (tree, symbols) = Columns::new(&sums.tree, |symbol| is_shown[symbol]);
        let graphs =
            facts.into_iter().zip(&sums.sides).map(|(facts, side)| Graph::new(facts, side, &symbols));
        let mut graphs: Vec<_> = graphs.collect();
        let (graph, base) = (graphs.remove(0), graphs.pop().map(Box::new));
        Ok(Graph {
            tree,
            is_thinned: sums.is_thinned,
            has_waits: sums.has_waits,
            unlisted,
            base,
            _memory,
            ..graph
        })
    }
}

impl Graph {
    /// One side's values, without the tree.
    fn new(Facts { coverage, samples, notes, trouble }: Facts, side: &Side, symbols: &[usize]) -> Self {
        let [own, hidden] = [0, 1].map(|at| side.nodes.iter().map(|node| node[at]).collect());
        let [function_own, function_total] =
            [0, 1].map(|at| symbols.iter().map(|&symbol| side.functions[symbol][at]).collect());
        let (tree, is_thinned, has_waits, unlisted, base, _memory) = Default::default();
        Self {
            coverage,
            samples,
            notes,
            trouble,
            tree,
            is_thinned,
            has_waits,
            unlisted,
            own,
            hidden,
            function_own,
            function_total,
            base,
            _memory,
        }
    }
}
