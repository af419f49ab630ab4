//! Stacks as a tree: from the roots down, or from one function up or down.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::ops::Range;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use super::{FrameTable, Glob, Profile};

#[derive(Clone, Copy)]
pub enum TreeView<'a> {
    Whole,
    /// In a recursion, these start at the outermost call.
    Callers(&'a Glob),
    Callees(&'a Glob),
}

#[derive(Debug)]
pub struct TreeNode {
    pub name: String,
    /// Empty for a process or a marker.
    pub binary: String,
    pub depth: usize,
    /// Of the stacks that end here.
    pub self_value: i64,
    pub total_value: i64,
    pub is_last_child: bool,
    pub is_only_child: bool,
}

/// The paths in a range share their items up to `depth`.
struct Branch {
    paths: Range<usize>,
    depth: usize,
    total: i64,
    children: Vec<usize>,
}

impl Profile {
    /// The `limit` largest nodes of at least `least`, each before its children, and larger children first.
    pub fn tree(&self, view: TreeView, limit: usize, least: u64) -> Vec<TreeNode> {
        let table = FrameTable::new(self);
        let (paths, processes) = self.paths(&table, view);
        let sum = |range: Range<usize>| paths[range].iter().fold(0, |sum, path| path.1.saturating_add(sum));
        let mut kept = vec![Branch { paths: 0..paths.len(), depth: 0, total: 0, children: Vec::new() }];
        let mut offered = BinaryHeap::new();
        while kept.len() <= limit {
            let (parent, Branch { paths: range, depth, .. }) = (kept.len() - 1, &kept[kept.len() - 1]);
            let mut start = range.start;
            for group in paths[range.clone()].chunk_by(|a, b| a.0.get(*depth) == b.0.get(*depth)) {
                let (end, is_deeper) = (start + group.len(), group[0].0.len() > *depth);
                offered
                    .extend(is_deeper.then(|| (sum(start..end).unsigned_abs(), Reverse(start), end, parent)));
                start = end;
            }
            let Some((_, Reverse(start), end, parent)) = offered.pop().filter(|next| next.0 >= least) else {
                break;
            };
            let (index, depth) = (kept.len(), kept[parent].depth + 1);
            kept[parent].children.push(index);
            kept.push(Branch { paths: start..end, depth, total: sum(start..end), children: Vec::new() });
        }

        let below = |branch: &Branch| {
            let is_only = branch.children.len() == 1;
            branch
                .children
                .iter()
                .rev()
                .enumerate()
                .map(|(at, &child)| (child, at == 0, is_only))
                .collect::<Vec<_>>()
        };
        let (mut nodes, mut pending) = (Vec::new(), below(&kept[0]));
        while let Some((index, is_last_child, is_only_child)) = pending.pop() {
            let branch @ Branch { paths: range, depth, total, .. } = &kept[index];
            let item = paths[range.start].0[depth - 1] as usize;
            let (name, binary) = match table.frames.get(item) {
                Some(frame) => (frame.name.to_string(), frame.binary.into()),
                None => (processes[item - table.frames.len()].into(), String::new()),
            };
            let ending = paths[range.clone()].partition_point(|path| path.0.len() == *depth);
            let (self_value, total_value) = (sum(range.start..range.start + ending), *total);
            nodes.push(TreeNode {
                name,
                binary,
                depth: depth - 1,
                self_value,
                total_value,
                is_last_child,
                is_only_child,
            });
            pending.extend(below(branch));
        }
        nodes
    }

    /// Sorted, with their values. Items are numbered: the frames, then the processes.
    fn paths(&self, table: &FrameTable, view: TreeView) -> (Vec<(Vec<u32>, i64)>, Vec<&str>) {
        let matches: Vec<_> = match view {
            TreeView::Whole => Vec::new(),
            TreeView::Callers(glob) | TreeView::Callees(glob) => {
                table.frames.iter().map(|frame| glob.names(&frame.name)).collect()
            }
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
        let line = |node: TreeNode| {
            format!(
                "{}{} {}/{}",
                "-".repeat(node.depth),
                node.name,
                node.self_value / PERIOD,
                node.total_value / PERIOD
            )
        };
        profile.tree(view, limit, (least * PERIOD) as u64).into_iter().map(line).collect()
    }

    #[test]
    fn the_largest_nodes_stay_under_their_parents() {
        let all = ["p 0/8", "-main 0/8", "--b 1/6", "---hash 0/5", "----hash 5/5", "--a 0/2", "---hash 2/2"];
        assert_eq!(tree(TreeView::Whole, usize::MAX, 0), all);
        assert_eq!(tree(TreeView::Whole, 3, 0), all[..3]);
        assert_eq!(tree(TreeView::Whole, usize::MAX, 3), all[..5]);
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
