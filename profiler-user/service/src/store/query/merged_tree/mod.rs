//! Adds segments up into one tree. A day has tens of millions of nodes, so few of them may miss the CPU's cache:
//! only those with a value of their own are looked up, by a hash of their path, and no look-up waits for another.

mod recount;

use std::hash::BuildHasher;
use std::mem::take;

use anyhow::Result;
use foldhash::HashMap;
use foldhash::quality::RandomState;
use profiler_profiles::{SymbolTree, distinct_keys};

use super::segment_sums::{SegmentSums, add};
use crate::store::budget::{QueryBudget, Reservation};

/// Past either, the nodes of new functions are left out.
const MAX_SYMBOLS: usize = 400_000;
const MAX_TEXT_BYTES: usize = 48 << 20;
/// What each takes in all of the tables, and while the tree is cut. A symbol takes its text as well.
const NODE_BYTES: usize = 128;
pub(super) const SYMBOL_BYTES: usize = 192;

/// The values of one selection.
#[derive(Clone)]
pub(super) struct Side {
    /// Self and hidden.
    pub nodes: Vec<[i64; 2]>,
    /// Self and total.
    pub functions: Vec<[i64; 2]>,
}

pub(super) struct MergedTree {
    pub tree: SymbolTree,
    /// Two in a comparison.
    pub sides: Vec<Side>,
    /// Whether any node has been left out.
    pub is_thinned: bool,
    pub has_waits: bool,
    pub hasher: RandomState,
    /// By the hash of a path.
    known_nodes: HashMap<u64, u32>,
    /// By the hash of a key and a file.
    known_symbols: HashMap<u64, MergedSymbol>,
    /// Past this many nodes, the tree is cut to half.
    usual_nodes: usize,
    /// What the budget allows. With this many nodes the tree takes only heavy ones, until it is cut.
    max_nodes: usize,
    most_nodes: usize,
    memory: Reservation,
}

#[derive(Clone, Copy)]
struct MergedSymbol {
    symbol: u32,
    /// Whether its lines are in the file that we have for it.
    has_lines: bool,
}

/// Where a segment's node is in our tree.
#[derive(Clone, Copy)]
enum Target {
    Node(u32),
    /// It was left out, and its value counts in this caller.
    HiddenIn(u32),
}

/// A segment whose functions have been added, and whose nodes have not.
struct Pending {
    segment: SegmentSums,
    /// For each of its symbols.
    merged: Vec<Option<MergedSymbol>>,
}

impl Pending {
    fn merged(&self, node: usize) -> Option<MergedSymbol> {
        self.merged[self.segment.stacks.symbol[node] as usize]
    }

    fn line(&self, node: usize) -> u32 {
        if self.merged(node).is_some_and(|it| it.has_lines) { self.segment.stacks.line[node] } else { 0 }
    }
}

impl MergedTree {
    pub fn new(sides: usize, usual_nodes: usize, budget: &QueryBudget) -> Self {
        let (tree, hasher, known_nodes, known_symbols) = Default::default();
        let (max_nodes, memory) = (budget.part(3 * NODE_BYTES, usize::MAX), budget.reserve_nothing());
        Self {
            tree,
            sides: vec![Side { nodes: vec![[0; 2]], functions: vec![[0; 2]] }; sides],
            is_thinned: false,
            has_waits: false,
            hasher,
            known_nodes,
            known_symbols,
            usual_nodes,
            max_nodes,
            most_nodes: 1,
            memory,
        }
    }

    fn len(&self) -> usize {
        self.tree.calls.nodes.len()
    }

    /// It must have been made with [`Self::hasher`].
    pub fn add(&mut self, side: usize, segment: SegmentSums) -> Result<()> {
        self.has_waits |= segment.has_waits;
        if self.len() > self.usual_nodes {
            self.cut(self.usual_nodes / 2);
        }
        // All the segment's nodes may be new.
        self.cut(self.max_nodes.saturating_sub(segment.stacks.parent.len()).max(self.max_nodes / 4));
        let merged = segment.symbols().zip(&segment.functions).map(|(symbol, &values)| {
            let (values, merged) = (values?, self.symbol(symbol)?);
            let sums = &mut self.sides[side].functions[merged.symbol as usize];
            sums.iter_mut().zip(values).for_each(|(sum, it)| add(sum, it));
            Some(merged)
        });
        let merged = merged.collect();
        self.add_nodes(side, &Pending { merged, segment });
        self.reserve()
    }

    fn reserve(&mut self) -> Result<()> {
        let symbol_bytes = self.tree.symbols.len() * SYMBOL_BYTES + self.tree.text_bytes();
        // A cut frees none of the memory that the nodes had.
        self.most_nodes = self.most_nodes.max(self.len());
        Ok(self.memory.resize(self.most_nodes * NODE_BYTES + symbol_bytes)?)
    }

    fn symbol(&mut self, (key, file): (&str, &str)) -> Option<MergedSymbol> {
        let hash = self.hasher.hash_one((key, file));
        if let Some(&known) = self.known_symbols.get(&hash) {
            return Some(known);
        }
        let is_full = self.tree.symbols.len() >= MAX_SYMBOLS || self.tree.text_bytes() >= MAX_TEXT_BYTES;
        let symbol =
            (!is_full || self.tree.symbols.contains_key(key)).then(|| self.tree.symbol(key, file))?;
        self.sides.iter_mut().for_each(|side| side.functions.resize(self.tree.symbols.len(), [0; 2]));
        let merged = MergedSymbol { symbol, has_lines: self.tree.is_in_file(symbol, file) };
        if self.known_symbols.len() < MAX_SYMBOLS {
            self.known_symbols.insert(hash, merged);
        }
        Some(merged)
    }

    fn add_nodes(&mut self, side: usize, pending: &Pending) {
        let node_sums = &pending.segment.node_sums;
        let known: Vec<_> = node_sums.iter().map(|sum| self.known_nodes.get(&sum.path).copied()).collect();
        let mut targets = vec![None; pending.segment.stacks.parent.len()];
        targets[0] = Some(Target::Node(0));
        for (sum, known) in node_sums.iter().zip(known) {
            let node = sum.node as usize;
            let may_grow = sum.weight > 0 || self.len() < self.max_nodes;
            let target =
                known.map_or_else(|| self.find_target(pending, node, may_grow, &mut targets), Target::Node);
            targets[node] = Some(target);
            match target {
                Target::HiddenIn(caller) => {
                    self.is_thinned = true;
                    add(&mut self.sides[side].nodes[caller as usize][1], sum.own);
                }
                Target::Node(target) => {
                    add(&mut self.sides[side].nodes[target as usize][0], sum.own);
                    if sum.weight > 0 {
                        self.tree.vote(target, pending.line(node), sum.weight);
                    }
                    if known.is_none() {
                        self.known_nodes.insert(sum.path, target);
                    }
                }
            }
        }
    }

    /// Finds or adds the node, and those of its callers that have no target yet. Unless the tree may grow, it
    /// hides those in the last caller that has a target.
    fn find_target(
        &mut self,
        pending: &Pending,
        mut node: usize,
        may_grow: bool,
        targets: &mut [Option<Target>],
    ) -> Target {
        let mut missing = Vec::new();
        let mut target = loop {
            match targets[node] {
                Some(target) => break target,
                None => missing.push(node),
            }
            node = pending.segment.stacks.parent[node] as usize;
        };
        for node in missing.into_iter().rev() {
            target = match (target, pending.merged(node)) {
                (Target::Node(parent), Some(merged)) if may_grow => {
                    Target::Node(self.tree.child(parent, merged.symbol, pending.line(node)))
                }
                (Target::Node(caller) | Target::HiddenIn(caller), _) => Target::HiddenIn(caller),
            };
            targets[node] = Some(target);
        }
        self.sides.iter_mut().for_each(|side| side.nodes.resize(self.tree.calls.nodes.len(), [0; 2]));
        target
    }

    /// Gives each function the one name that it needs in this sum. Windows may have it under several keys, but no
    /// stack has two of those, so their totals add up. No segment may be added afterwards.
    pub fn name_functions(&mut self) {
        let keys: Vec<_> = self.tree.symbols.keys().map(|key| &**key).collect();
        let distinct = distinct_keys(&keys);
        if distinct == keys {
            return;
        }
        self.known_nodes = HashMap::default();
        let old = take(&mut self.tree);
        // A key that stays is that of the row which is known best, so its file is the one to show.
        for ((key, file), _) in old.symbols.iter().zip(&distinct).filter(|((key, _), new)| ***key == ***new) {
            self.tree.symbol(key, file);
        }
        let symbols = old.symbols.values().zip(&distinct).map(|(file, key)| {
            let symbol = self.tree.symbol(key, file);
            MergedSymbol { symbol, has_lines: self.tree.is_in_file(symbol, file) }
        });
        let (symbols, mut nodes): (Vec<_>, _) = (symbols.collect(), vec![0]);
        for node in &old.calls.nodes[1..] {
            let MergedSymbol { symbol, has_lines } = symbols[node.symbol as usize];
            let line = if has_lines { node.data.line } else { 0 };
            nodes.push(self.tree.child(nodes[node.parent as usize], symbol, line));
        }
        for side in &mut self.sides {
            side.nodes = moved(&side.nodes, nodes.iter().copied(), self.tree.calls.nodes.len());
            side.functions =
                moved(&side.functions, symbols.iter().map(|it| it.symbol), self.tree.symbols.len());
        }
        self.known_symbols
            .values_mut()
            .for_each(|known| known.symbol = symbols[known.symbol as usize].symbol);
    }

    /// Keeps at most the `count` heaviest nodes. The others are hidden in their parents.
    pub fn cut(&mut self, count: usize) {
        if self.len() <= count {
            return;
        }
        let parent = |node: usize| self.tree.calls.nodes[node].parent as usize;
        let totals = self.sides.iter().map(|side| {
            let mut totals: Vec<_> =
                side.nodes.iter().map(|[own, hidden]| own.wrapping_add(*hidden)).collect();
            (1..totals.len())
                .rev()
                .for_each(|node| totals[parent(node)] = totals[parent(node)].wrapping_add(totals[node]));
            totals
        });
        let totals: Vec<_> = totals.collect();
        let sizes: Vec<_> = (0..self.len()).map(|node| size(totals.iter().map(|side| side[node]))).collect();
        let least = threshold(&sizes, count);
        for (side, totals) in self.sides.iter_mut().zip(totals) {
            for node in (1..totals.len()).filter(|&node| sizes[node] <= least) {
                add(&mut side.nodes[parent(node)][1], totals[node]);
            }
        }
        let kept = self.tree.calls.retain(|node| sizes[node] > least);
        for Side { nodes, .. } in &mut self.sides {
            kept.iter().enumerate().for_each(|(target, &node)| nodes[target] = nodes[node as usize]);
            nodes.truncate(kept.len());
        }
        self.known_nodes.clear();
        self.is_thinned = true;
    }

    /// Each function's total, on all sides together.
    pub fn function_sizes(&self) -> Vec<u64> {
        let of = |symbol: usize| size(self.sides.iter().map(|side| side.functions[symbol][1]));
        (0..self.tree.symbols.len()).map(of).collect()
    }
}

/// How much the values of a node or a function on all sides weigh together.
fn size(values: impl Iterator<Item = i64>) -> u64 {
    values.map(i64::unsigned_abs).fold(0, u64::saturating_add)
}

/// Adds each pair of values to the row that it moves to.
fn moved(values: &[[i64; 2]], moves: impl IntoIterator<Item = u32>, rows: usize) -> Vec<[i64; 2]> {
    let mut sums = vec![[0; 2]; rows];
    for (values, row) in values.iter().zip(moves) {
        sums[row as usize].iter_mut().zip(values).for_each(|(sum, &value)| add(sum, value));
    }
    sums
}

/// At most `count` of the sizes are above this.
pub(super) fn threshold(sizes: &[u64], count: usize) -> u64 {
    if sizes.len() <= count { 0 } else { *sizes.to_vec().select_nth_unstable_by(count, |a, b| b.cmp(a)).1 }
}
