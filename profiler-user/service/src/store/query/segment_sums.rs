//! What a selection takes of one segment's tree, made ready for adding to others.

use std::hash::BuildHasher;

use anyhow::Result;
use foldhash::quality::RandomState;

use crate::store::index::{Group, Nodes, Segment};

/// A node with one part in this many of its segment is heavy.
const HEAVY_PARTS: i64 = 2000;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Direction {
    TopDown,
    /// From the functions that spend the time to their callers. A wait starts at the function that waited.
    BottomUp,
}

pub(super) struct SegmentSums {
    /// Whether any of its values is time off the CPU.
    pub has_waits: bool,
    pub stacks: Nodes,
    /// Self and total for each symbol, unless it is not used.
    pub functions: Vec<Option<[i64; 2]>>,
    /// The nodes that have a value of their own or are heavy, in preorder.
    pub node_sums: Vec<NodeSum>,
    /// Every symbol's key and file, end to end, and where each of those ends.
    text: String,
    ends: Vec<[usize; 2]>,
}

#[derive(Clone, Copy)]
pub(super) struct NodeSum {
    pub node: u32,
    /// A hash of the keys from the root to here.
    pub path: u64,
    pub own: i64,
    /// Its total if it is heavy, for the vote on its line.
    pub weight: i64,
}

/// Wraps rather than saturates, which is faster, and the same for any real profile.
pub(super) fn add(sum: &mut i64, value: i64) {
    *sum = sum.wrapping_add(value);
}

impl SegmentSums {
    pub fn new(
        segment: &Segment,
        wanted: impl Fn(&Group) -> bool,
        direction: Direction,
        hasher: &RandomState,
    ) -> Result<Self> {
        segment.with_symbols(|symbols| {
            let stacks = segment.stacks(symbols.len())?;
            let mut own = segment.sums(&stacks, wanted)?;
            if direction == Direction::BottomUp {
                for wait in stacks.waits() {
                    let value = std::mem::take(&mut own[wait]);
                    add(&mut own[stacks.blamed(wait)], value);
                }
            }
            Ok(Self::of_sums(&own, stacks, symbols, hasher))
        })
    }

    fn of_sums(own: &[i64], stacks: Nodes, symbols: &[(&str, &str)], hasher: &RandomState) -> Self {
        // The last node with a value, at or below each. Values may be negative, so a total of 0 says nothing.
        let mut last_used: Vec<_> =
            own.iter().zip(0..).map(|(&it, node)| node * u32::from(it != 0)).collect();
        let total = stacks.totals(own);
        for node in (1..own.len()).rev() {
            let parent = stacks.parent[node] as usize;
            last_used[parent] = last_used[parent].max(last_used[node]);
        }

        let keys: Vec<_> = symbols.iter().map(|(key, _)| hasher.hash_one(key)).collect();
        let heavy = (total[0] / HEAVY_PARTS).abs();
        let (mut functions, mut counted_to) = (vec![[0; 2]; symbols.len()], vec![0; symbols.len()]);
        let (mut paths, mut wanted, mut count) = (vec![0; own.len()], vec![0; own.len() + 1], 1);
        for node in (1..own.len()).filter(|&node| last_used[node] > 0) {
            let symbol = stacks.symbol[node] as usize;
            add(&mut functions[stacks.symbol[stacks.blamed(node)] as usize][0], own[node]);
            // Under recursion, only the outermost call adds to a function's total.
            if node as u32 > counted_to[symbol] {
                add(&mut functions[symbol][1], total[node]);
                counted_to[symbol] = last_used[node];
            }
            paths[node] = hasher.hash_one((paths[stacks.parent[node] as usize], keys[symbol]));
            // Without a branch, which would go either way at random.
            wanted[count] = node as u32;
            count += usize::from((own[node] != 0) | (total[node] > heavy));
        }
        let node_sums = wanted[..count].iter().map(|&node| {
            let (path, own, total) = (paths[node as usize], own[node as usize], total[node as usize]);
            NodeSum { node, path, own, weight: if total > heavy { total } else { 0 } }
        });
        let functions = functions.into_iter().zip(counted_to).map(|(sums, to)| (to > 0).then_some(sums));
        let mut text = String::with_capacity(symbols.iter().map(|(key, file)| key.len() + file.len()).sum());
        let mut append = |part| {
            text.push_str(part);
            text.len()
        };
        let ends = symbols.iter().map(|&(key, file)| [append(key), append(file)]).collect();
        let has_waits = stacks.waits().any(|wait| own[wait] != 0);
        Self { has_waits, stacks, functions: functions.collect(), node_sums: node_sums.collect(), text, ends }
    }

    /// For each symbol, the totals of the nodes that `symbol_of` gives it. A node below another that gives the same
    /// symbol adds nothing, so that recursion counts once.
    pub fn outermost_totals(&self, symbol_of: impl Fn(usize) -> Option<usize>) -> Vec<i64> {
        let parents = &self.stacks.parent;
        let (mut own, mut last_below) = (vec![0; parents.len()], Vec::from_iter(0..parents.len()));
        self.node_sums.iter().for_each(|sum| own[sum.node as usize] = sum.own);
        for node in (1..parents.len()).rev() {
            let parent = parents[node] as usize;
            last_below[parent] = last_below[parent].max(last_below[node]);
        }
        let (mut sums, mut counted_to) = (vec![0; self.ends.len()], vec![0; self.ends.len()]);
        for (node, total) in self.stacks.totals(&own).into_iter().enumerate().skip(1) {
            if let Some(symbol) = symbol_of(node).filter(|&symbol| node > counted_to[symbol]) {
                add(&mut sums[symbol], total);
                counted_to[symbol] = last_below[node];
            }
        }
        sums
    }

    /// Each one's key and file.
    pub fn symbols(&self) -> impl Iterator<Item = (&str, &str)> {
        let mut start = 0;
        self.ends.iter().map(move |&[middle, end]| {
            (&self.text[std::mem::replace(&mut start, end)..middle], &self.text[middle..end])
        })
    }
}
