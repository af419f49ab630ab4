//! A second pass over the segments, which counts into a tree whose shape is fixed, and so gives every node its exact
//! value.

use std::hash::BuildHasher;

use anyhow::Result;
use foldhash::HashMap;

use super::{MergedTree, Target, size};
use crate::store::query::segment_sums::{Direction, SegmentSums, add};

impl MergedTree {
    /// Gives the tree its last shape, from its heaviest stacks, and sets the values of all nodes to 0.
    pub fn prepare_recount(&mut self, direction: Direction, max_nodes: usize) -> Result<()> {
        if direction == Direction::TopDown {
            self.cut(max_nodes);
        } else {
            self.known_nodes = HashMap::default();
            let own =
                (0..self.len()).map(|node| size(self.sides.iter().map(|side| side.nodes[node][0])) as i64);
            self.tree.calls =
                self.tree.calls.bottom_up(&own.collect::<Vec<_>>(), max_nodes.min(self.max_nodes / 2));
            // A function may have much time of its own in stacks that were all left out.
            for symbol in 1..self.tree.symbols.len() {
                if self.sides.iter().any(|side| side.functions[symbol][0] != 0) {
                    self.tree.child(0, symbol as u32, 0);
                }
            }
        }
        self.sides.iter_mut().for_each(|side| side.nodes = vec![[0; 2]; self.tree.calls.nodes.len()]);
        self.reserve()
    }

    /// Adds each of the segment's stacks to its node, or else hides it in the last node on the way there.
    pub fn recount(&mut self, side: usize, segment: &SegmentSums, direction: Direction) {
        let known = |symbol: (&str, &str)| self.known_symbols.get(&self.hasher.hash_one(symbol)).copied();
        let symbols: Vec<_> = segment.symbols().map(known).collect();
        let (stacks, calls) = (&segment.stacks, &self.tree.calls);
        let step = |from: Target, node: usize| match (from, symbols[stacks.symbol[node] as usize]) {
            (Target::Node(at), Some(merged)) => {
                calls.find(at, merged.symbol).map_or(Target::HiddenIn(at), Target::Node)
            }
            (Target::Node(at) | Target::HiddenIn(at), _) => Target::HiddenIn(at),
        };
        let mut from_root = vec![Target::Node(0)];
        if direction == Direction::TopDown {
            for node in 1..stacks.parent.len() {
                from_root.push(step(from_root[stacks.parent[node] as usize], node));
            }
        }
        let from_leaf = |mut node: usize| {
            let mut target = Target::Node(0);
            while node != 0 && matches!(target, Target::Node(_)) {
                (target, node) = (step(target, node), stacks.parent[node] as usize);
            }
            target
        };
        for sum in segment.node_sums.iter().filter(|sum| sum.own != 0) {
            let node = sum.node as usize;
            match if direction == Direction::TopDown { from_root[node] } else { from_leaf(node) } {
                Target::Node(at) => add(&mut self.sides[side].nodes[at as usize][0], sum.own),
                Target::HiddenIn(at) => {
                    self.is_thinned = true;
                    add(&mut self.sides[side].nodes[at as usize][1], sum.own);
                }
            }
        }
    }
}
