//! Builds only the heaviest nodes of a call tree. All of them would take several times the memory of the stacks.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use super::tree::CallTree;

/// The stacks that pass through a node. They are sorted, so they lie next to each other.
#[derive(Clone, Debug, Default)]
pub struct Subtree {
    pub stacks: Range<usize>,
    /// 0 for the root.
    pub depth: usize,
    /// The weight of the stacks that end in this node.
    pub own: i64,
    pub total: i64,
}

impl CallTree<Subtree> {
    /// Builds the root and at most `max_nodes` nodes below it, of which none weighs less than `min_total`. Heavier
    /// children come first. Also returns how many nodes were left out.
    ///
    /// `stacks` must be sorted by `path`, which gives a stack's symbols from the root down.
    pub fn heaviest<S>(
        stacks: &[S],
        path: impl Fn(&S) -> Vec<u32>,
        weight: impl Fn(&S) -> i64,
        max_nodes: usize,
        min_total: u64,
    ) -> (Self, usize) {
        let shapes = shapes(stacks.iter().map(&path));
        let sum = |range: Range<usize>| stacks[range].iter().map(&weight).fold(0, i64::saturating_add);
        let subtree = |range: Range<usize>, depth: usize| {
            let ending = shapes[range.clone()].partition_point(|shape| shape.length as usize == depth);
            Subtree {
                own: sum(range.start..range.start + ending),
                total: sum(range.clone()),
                stacks: range,
                depth,
            }
        };

        // Each round offers the children of the newest node, and takes the heaviest of all that are on offer.
        let (mut kept, mut offered) = (vec![(0, subtree(0..stacks.len(), 0))], BinaryHeap::new());
        while kept.len() <= max_nodes {
            let parent = kept.len() - 1;
            let (range, depth) = (kept[parent].1.stacks.clone(), kept[parent].1.depth + 1);
            let mut start = range.start;
            for child in shapes[range].chunk_by(|_, next| next.shared as usize >= depth) {
                let end = start + child.len();
                let size = sum(start..end).unsigned_abs();
                if child[0].length as usize >= depth && size >= min_total {
                    offered.push((size, Reverse((depth, start)), end, parent));
                }
                start = end;
            }
            let Some((_, Reverse((depth, start)), end, parent)) = offered.pop() else { break };
            kept.push((parent, subtree(start..end, depth)));
        }

        // Making a path takes time, so the nodes that begin with the same stack look up their symbols together.
        let first_stack = |&node: &usize| kept[node].1.stacks.start;
        let (mut nodes, mut symbols) = (Vec::from_iter(1..kept.len()), vec![0; kept.len()]);
        nodes.sort_unstable_by_key(first_stack);
        for nodes in nodes.chunk_by(|one, next| first_stack(one) == first_stack(next)) {
            let path = path(&stacks[first_stack(&nodes[0])]);
            nodes.iter().for_each(|&node| symbols[node] = path[kept[node].1.depth - 1]);
        }

        let all_nodes: usize = shapes.iter().map(|shape| (shape.length - shape.shared) as usize).sum();
        let (mut tree, omitted) = (Self::default(), all_nodes - nodes.len());
        tree.nodes[0].data = kept[0].1.clone();
        for ((parent, subtree), symbol) in kept.into_iter().zip(symbols).skip(1) {
            tree.child(parent as u32, symbol, subtree);
        }
        (tree, omitted)
    }
}

impl<T: Default> CallTree<T> {
    /// The heaviest nodes of the tree whose stacks start at their leaves. `own` is the weight that ends in each node.
    pub fn bottom_up(&self, own: &[i64], max_nodes: usize) -> Self {
        let mut leaves = Vec::from_iter((0..own.len() as u32).filter(|&node| own[node as usize] != 0));
        leaves.sort_unstable_by(|&a, &b| self.symbols_upwards(a).cmp(self.symbols_upwards(b)));
        let path = |&leaf: &u32| self.symbols_upwards(leaf).collect();
        let (heaviest, _) = CallTree::heaviest(&leaves, path, |&leaf| own[leaf as usize], max_nodes, 0);
        let mut tree = Self::default();
        for node in &heaviest.nodes[1..] {
            tree.child(node.parent, node.symbol, T::default());
        }
        tree
    }
}

/// All that must be known of a stack to tell where the tree branches.
struct Shape {
    length: u32,
    /// How many symbols at its start the stack before it has too.
    shared: u32,
}

fn shapes(paths: impl Iterator<Item = Vec<u32>>) -> Vec<Shape> {
    let mut previous = Vec::new();
    let shapes = paths.map(|path| {
        let shared = path.iter().zip(&previous).take_while(|(own, other)| own == other).count();
        previous = path;
        Shape { length: previous.len() as u32, shared: shared as u32 }
    });
    shapes.collect()
}
