//! The call tree as `top` shows it: from the roots down, or from one function up or down.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::tree::CallTree;
use crate::profile::{FrameTable, Glob, Profile};

#[derive(Clone, Copy)]
pub enum TreeView<'a> {
    Whole,
    /// In a recursion, these start at the outermost call.
    Callers(&'a Glob),
    Callees(&'a Glob),
}

#[derive(Debug)]
pub struct TreeRow {
    pub name: String,
    /// Empty for a process or a marker.
    pub binary: String,
    pub depth: usize,
    /// The weight of the stacks that end here.
    pub self_value: i64,
    pub total_value: i64,
    pub is_last_child: bool,
    pub is_only_child: bool,
}

impl Profile {
    /// The `limit` largest nodes of at least `least`, each before its children, and larger children first. Also
    /// returns how many were left out.
    pub fn tree(&self, view: TreeView, limit: usize, least: u64) -> (Vec<TreeRow>, usize) {
        self.tree_to_depth(view, limit, least, usize::MAX)
    }

    /// The same with at most so many levels below the roots. The deeper nodes do not count as left out.
    pub fn tree_to_depth(
        &self,
        view: TreeView,
        limit: usize,
        least: u64,
        depth: usize,
    ) -> (Vec<TreeRow>, usize) {
        let table = FrameTable::new(self);
        let (mut paths, processes) = self.paths(&table, view);
        let mut below = HashMap::<_, i64>::default();
        for (path, weight) in paths.iter_mut().filter(|(path, _)| path.len().saturating_sub(1) > depth) {
            path.truncate(depth + 1);
            let sum = below.entry(path.clone()).or_default();
            *sum = sum.saturating_add(*weight);
        }
        let (tree, omitted) = CallTree::heaviest(&paths, |path| path.0.clone(), |path| path.1, limit, least);
        let mut children = vec![0; tree.nodes.len()];
        tree.nodes.iter().skip(1).for_each(|node| children[node.parent as usize] += 1);
        let mut children_left = children.clone();
        let rows = tree.preorder().into_iter().skip(1).map(|node| {
            let node = &tree.nodes[node as usize];
            let (symbol, parent) = (node.symbol as usize, node.parent as usize);
            let (name, binary) = match table.frames.get(symbol) {
                Some(frame) => (frame.name.to_string(), frame.binary.into()),
                None => (processes[symbol - table.frames.len()].into(), String::new()),
            };
            children_left[parent] -= 1;
            // A stack that was cut ends here, but its time is not this node's own.
            let cut = below.get(&paths[node.data.stacks.start].0).filter(|_| node.data.depth - 1 == depth);
            TreeRow {
                name,
                binary,
                depth: node.data.depth - 1,
                self_value: node.data.own.saturating_sub(cut.copied().unwrap_or(0)),
                total_value: node.data.total,
                is_last_child: children_left[parent] == 0,
                is_only_child: children[parent] == 1,
            }
        });
        (rows.collect(), omitted)
    }

    /// The view's stacks with their weights, sorted, and the processes. Those are numbered after the frames.
    fn paths(&self, table: &FrameTable, view: TreeView) -> (Vec<(Vec<u32>, i64)>, Vec<&str>) {
        let matches: Vec<_> = match view {
            TreeView::Whole => Vec::new(),
            TreeView::Callers(glob) | TreeView::Callees(glob) => table.named_by(glob),
        };
        let column = self.metadata.default_column();
        let mut processes = IndexSet::<_, RandomState>::default();
        let paths = self.samples.iter().filter_map(|sample| {
            let process = self
                .text_label(sample, "comm")
                .map(|name| table.frames.len() + processes.insert_full(name).0);
            let mut path: Vec<_> =
                process.map(|item| item as u32).into_iter().chain(table.stack(sample)).collect();
            let outermost = || path.iter().position(|&item| matches.get(item as usize) == Some(&true));
            match view {
                TreeView::Whole => {}
                TreeView::Callers(_) => {
                    path.truncate(outermost()? + 1);
                    path.reverse();
                }
                TreeView::Callees(_) => drop(path.drain(..outermost()?)),
            }
            Some((path, sample.value(column)))
        });
        let mut paths: Vec<_> = paths.collect();
        paths.sort_unstable();
        (paths, processes.into_iter().collect())
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::profile::examples::{PERIOD, recording};

    fn tree(view: TreeView, limit: usize, least: i64) -> Vec<String> {
        let profile = recording(&[("p", "main;a;hash", 2), ("p", "main;b;hash;hash", 5), ("p", "main;b", 1)]);
        let line = |node: TreeRow| {
            format!(
                "{}{} {}/{}",
                "-".repeat(node.depth),
                node.name,
                node.self_value / PERIOD,
                node.total_value / PERIOD
            )
        };
        profile.tree(view, limit, (least * PERIOD) as u64).0.into_iter().map(line).collect()
    }

    #[test]
    fn the_largest_nodes_stay_under_their_parents() {
        let all = ["p 0/8", "-main 0/8", "--b 1/6", "---hash 0/5", "----hash 5/5", "--a 0/2", "---hash 2/2"];
        assert_eq!(tree(TreeView::Whole, usize::MAX, 0), all);
        assert_eq!(tree(TreeView::Whole, 3, 0), all[..3]);
        assert_eq!(tree(TreeView::Whole, usize::MAX, 3), all[..5]);
    }

    #[test]
    fn a_cut_at_a_depth_changes_no_figure() {
        let profile = recording(&[("p", "main;a;b", 2), ("p", "main", 1), ("p", "main;c", 4)]);
        let (rows, omitted) = profile.tree_to_depth(TreeView::Whole, usize::MAX, 0, 1);
        let rows: Vec<_> =
            rows.iter().map(|it| (&*it.name, it.self_value / PERIOD, it.total_value / PERIOD)).collect();
        assert_eq!((rows, omitted), (vec![("p", 0, 7), ("main", 1, 7)], 0));
    }

    #[test]
    fn a_recursion_counts_once_in_either_direction() {
        let hash = Glob::new("ha*").unwrap();
        assert_eq!(
            tree(TreeView::Callers(&hash), 5, 0),
            ["hash 0/7", "-b 0/5", "--main 0/5", "---p 5/5", "-a 0/2"]
        );
        assert_eq!(tree(TreeView::Callees(&hash), 9, 0), ["hash 2/7", "-hash 5/5"]);
    }
}
