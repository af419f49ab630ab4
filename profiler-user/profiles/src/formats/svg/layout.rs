//! Turns sorted stacks into boxes.

use std::cmp::Reverse;

use crate::formats::stacks::{Paths, Stack};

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

/// Running totals of the stacks to the left.
#[derive(Clone, Copy, Default)]
struct Edge {
    weight: i64,
    count: i64,
}

impl Layout {
    /// `min_width` is a percentage.
    pub fn new(stacks: &[Stack], paths: &Paths, min_width: Option<f64>) -> Self {
        let drawable = || stacks.iter().filter(|stack| stack.weight > 0);
        let total = drawable().map(|stack| stack.weight).fold(0, i64::saturating_add);
        let least_weight = min_width
            .map_or(total / FINEST_PART, |percent| (total as f64 * percent / 100.0).ceil() as i64)
            .max(1);
        let mut layout = Self { spans: Vec::new(), omitted: 0 };
        let mut open: Vec<(u32, Edge)> = Vec::new();
        let mut edge = Edge::default();
        // An empty path at the end closes all that is still open.
        for (stack, path) in
            drawable().map(|stack| (stack, paths.of(stack))).chain([(&Stack::default(), Vec::new())])
        {
            let shared = open.iter().zip(&path).take_while(|((open, _), item)| open == *item).count();
            for ((item, left), depth) in open.drain(shared..).zip(shared + 1..) {
                if edge.weight - left.weight >= least_weight {
                    layout.spans.push(span(Some(item), depth, left, edge));
                } else {
                    layout.omitted += 1;
                }
            }
            open.extend(path[shared..].iter().map(|&item| (item, edge)));
            edge.weight = edge.weight.saturating_add(stack.weight);
            edge.count = edge.count.saturating_add(stack.count);
            if layout.spans.len() > 4 * MAX_SPANS {
                layout.keep_widest();
            }
        }
        if total > 0 {
            layout.spans.push(span(None, 0, Edge::default(), edge));
        }
        layout.keep_widest();
        layout.spans.sort_unstable_by_key(|span| (span.start, span.depth));
        layout
    }

    /// `None` if there is nothing to draw.
    pub fn root(&self) -> Option<&Span> {
        self.spans.first()
    }

    /// A box always ranks before those that it contains, so none loses its parent.
    fn keep_widest(&mut self) {
        if self.spans.len() > MAX_SPANS {
            self.spans
                .select_nth_unstable_by_key(MAX_SPANS, |span| (Reverse(span.weight), span.depth, span.start));
            self.omitted += self.spans.drain(MAX_SPANS..).len();
        }
    }
}

fn span(item: Option<u32>, depth: usize, left: Edge, right: Edge) -> Span {
    let (weight, count) = (right.weight - left.weight, right.count.saturating_sub(left.count));
    Span { item, depth, start: left.weight, weight, count }
}
