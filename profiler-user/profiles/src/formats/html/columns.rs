//! A call tree in the form in which the page reads it.

use serde::Serialize;

use crate::profile::{Symbol, SymbolTree};

#[derive(Default, Serialize)]
pub struct Columns {
    /// Kind, binary, name and file.
    pub symbols: Vec<[String; 4]>,
    pub parent: Vec<u32>,
    pub symbol: Vec<u32>,
    pub line: Vec<u32>,
    /// The pairs of [`SymbolTree::blamed`].
    pub blamed: Vec<(u32, u32)>,
}

impl Columns {
    /// Takes the symbols that nodes use, and those that are `wanted`. Also returns their indices in the tree.
    pub fn new(tree: &SymbolTree, wanted: impl Fn(usize) -> bool) -> (Self, Vec<usize>) {
        let mut is_used: Vec<_> = (0..tree.symbols.len()).map(wanted).collect();
        tree.calls.nodes.iter().for_each(|node| is_used[node.symbol as usize] = true);
        let (mut columns, mut kept, mut moves) = (Self::default(), Vec::new(), vec![0; is_used.len()]);
        for (index, (key, file)) in tree.symbols.iter().enumerate().filter(|&(index, _)| is_used[index]) {
            let Symbol { kind, binary, name, .. } = Symbol::of_key(key);
            moves[index] = kept.len() as u32;
            kept.push(index);
            columns.symbols.push([kind, binary, name, file].map(String::from));
        }
        for node in &tree.calls.nodes {
            columns.parent.push(node.parent);
            columns.symbol.push(moves[node.symbol as usize]);
            columns.line.push(node.data.line);
        }
        columns.blamed.extend(tree.blamed.iter().map(|(&wait, &node)| (wait, node)));
        (columns, kept)
    }
}
