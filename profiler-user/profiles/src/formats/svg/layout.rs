//! Turns the heaviest nodes of the call tree into boxes.

use crate::formats::stacks::{Paths, Stack};
use crate::profile::CallTree;

/// The pixels on either side of the graph.
pub const MARGIN: usize = 16;
/// A box narrower than one part in this many is left out. That is about a tenth of a pixel.
const FINEST_PART: i64 = 12_000;
/// Beyond this many boxes the narrowest are left out, since a browser would crawl.
pub const MAX_SPANS: usize = 15_000;

#[derive(Clone, Copy, Debug)]
pub struct Span {
    /// `None` for the root.
    pub item: Option<u32>,
    pub depth: usize,
    /// The weight of everything to the left.
    pub start: i64,
    pub weight: i64,
    pub count: i64,
}

impl Span {
    /// In a difference a box is as wide as both sides together, and its count is the base's part of that.
    pub fn sides(&self) -> (i64, i64) {
        (self.count, self.weight.saturating_sub(self.count))
    }
}

pub struct Layout {
    /// From left to right, each before those that it contains.
    pub spans: Vec<Span>,
    pub omitted: usize,
}

impl Layout {
    /// `min_width` is a percentage.
    pub fn new(stacks: &[Stack], paths: &Paths, min_width: Option<f64>) -> Self {
        let stacks: Vec<_> = stacks.iter().filter(|stack| stack.weight > 0).collect();
        let total = stacks.iter().map(|stack| stack.weight).fold(0, i64::saturating_add);
        if total == 0 {
            return Self { spans: Vec::new(), omitted: 0 };
        }
        let least_weight = min_width
            .map_or(total / FINEST_PART, |percent| (total as f64 * percent / 100.0).ceil() as i64)
            .max(1);
        let (mut tree, omitted) = CallTree::heaviest(
            &stacks,
            |it| paths.of(it),
            |it| it.weight,
            MAX_SPANS - 1,
            least_weight as u64,
        );
        tree.nodes.sort_unstable_by_key(|node| (node.data.stacks.start, node.data.depth));
        // The stacks to the left of the box at hand, and their weight.
        let (mut passed, mut start) = (0, 0);
        let spans = tree.nodes.into_iter().map(|node| {
            let (range, depth) = (node.data.stacks, node.data.depth);
            start =
                stacks[passed..range.start].iter().map(|stack| stack.weight).fold(start, i64::saturating_add);
            passed = range.start;
            let count = stacks[range].iter().map(|stack| stack.count).fold(0, i64::saturating_add);
            Span { item: (depth > 0).then_some(node.symbol), depth, start, weight: node.data.total, count }
        });
        Self { spans: spans.collect(), omitted }
    }

    /// `None` if there is nothing to draw.
    pub fn root(&self) -> Option<&Span> {
        self.spans.first()
    }
}
