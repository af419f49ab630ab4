//! Stacks that are merged from their roots.

use foldhash::HashMap;

/// Node 0 is the root, and a parent comes before its children. `T` is what its user keeps for each node.
pub struct CallTree<T> {
    pub nodes: Vec<Node<T>>,
    /// By parent and symbol, without the first child of each parent.
    children: HashMap<(u32, u32), u32>,
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Node<T> {
    pub parent: u32,
    /// The index of its function or process, in a table that the tree's user keeps.
    pub symbol: u32,
    pub data: T,
    /// 0 if it has none. Most nodes have one child, and so stay out of the map, where each look-up misses the cache.
    first_child: u32,
}

impl<T: Default> Default for CallTree<T> {
    fn default() -> Self {
        Self { nodes: vec![Node::default()], children: HashMap::default() }
    }
}

impl<T> CallTree<T> {
    /// Finds the parent's child with this symbol, or adds it with `data`.
    pub fn child(&mut self, parent: u32, symbol: u32, data: T) -> u32 {
        let new = self.nodes.len() as u32;
        let child = self.link(parent, symbol, new);
        if child == new {
            self.nodes.push(Node { parent, symbol, data, first_child: 0 });
        }
        child
    }

    /// The parent's child with this symbol, if it has one.
    pub fn find(&self, parent: u32, symbol: u32) -> Option<u32> {
        match self.nodes[parent as usize].first_child {
            0 => None,
            first if self.nodes[first as usize].symbol == symbol => Some(first),
            _ => self.children.get(&(parent, symbol)).copied(),
        }
    }

    /// The symbols from a node up to the root, which is left out.
    pub fn symbols_upwards(&self, node: u32) -> impl Iterator<Item = u32> {
        let nodes = std::iter::successors(Some(node), |&node| Some(self.nodes[node as usize].parent));
        nodes.take_while(|&node| node != 0).map(|node| self.nodes[node as usize].symbol)
    }

    /// Returns the parent's child with this symbol, which is `new` if it had none.
    fn link(&mut self, parent: u32, symbol: u32, new: u32) -> u32 {
        match self.nodes[parent as usize].first_child {
            0 => {
                self.nodes[parent as usize].first_child = new;
                new
            }
            first if self.nodes[first as usize].symbol == symbol => first,
            _ => *self.children.entry((parent, symbol)).or_insert(new),
        }
    }

    /// Every node, each followed by its descendants. Children are in the order in which they were added.
    pub fn preorder(&self) -> Vec<u32> {
        let parent = |node: usize| self.nodes[node].parent as usize;
        let count = self.nodes.len();
        let mut sizes = vec![1_u32; count];
        (1..count).rev().for_each(|node| sizes[parent(node)] += sizes[node]);
        // For each node, the position that its next child gets.
        let (mut next_free, mut order) = (vec![1; count], vec![0; count]);
        for node in 1..count {
            let position = next_free[parent(node)];
            next_free[parent(node)] += sizes[node];
            next_free[node] = position + 1;
            order[position as usize] = node as u32;
        }
        order
    }

    /// Keeps the root, and the nodes that are `wanted` and have a kept parent. Returns their old indices.
    pub fn retain(&mut self, wanted: impl Fn(usize) -> bool) -> Vec<u32>
    where
        T: Copy,
    {
        let (mut kept, mut moves) = (vec![0], vec![Some(0); self.nodes.len()]);
        self.children.clear();
        self.nodes[0].first_child = 0;
        for index in 1..self.nodes.len() {
            let node = self.nodes[index];
            moves[index] = moves[node.parent as usize].filter(|_| wanted(index)).map(|parent| {
                let new = kept.len() as u32;
                self.nodes[kept.len()] = Node { parent, first_child: 0, ..node };
                self.link(parent, node.symbol, new);
                kept.push(index as u32);
                new
            });
        }
        self.nodes.truncate(kept.len());
        kept
    }
}
