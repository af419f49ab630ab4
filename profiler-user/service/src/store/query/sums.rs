//! Adds segments up into one tree. A day has tens of millions of nodes, so few of them may miss the CPU's cache:
//! only those with a value of their own are looked up, by a hash of their path, and no look-up waits for another.

use std::hash::BuildHasher;

use anyhow::Result;
use foldhash::HashMap;
use foldhash::quality::RandomState;
use profiler_profiles::formats::html::CallTree;

use super::addend::{Addend, add};
use crate::store::budget::{QueryBudget, Reservation};

/// Past either, the nodes of new functions are left out.
const MAX_SYMBOLS: usize = 400_000;
const MAX_TEXT_BYTES: usize = 48 << 20;
/// What each takes in all of the tables, and while the tree is cut. A symbol takes its text as well.
const NODE_BYTES: usize = 128;
pub(super) const SYMBOL_BYTES: usize = 192;

pub(super) struct Sums {
    pub tree: CallTree,
    /// Self and hidden.
    pub nodes: Vec<[i64; 2]>,
    /// Self and total.
    pub functions: Vec<[i64; 2]>,
    pub hasher: RandomState,
    /// By the hash of a path.
    known_nodes: HashMap<u64, u32>,
    /// By the hash of a key and a file.
    known_symbols: HashMap<u64, Ours>,
    /// Past this many nodes, the tree is cut to half.
    usual_nodes: usize,
    /// What the budget allows. With this many nodes the tree takes only heavy ones, until it is cut.
    max_nodes: usize,
    most_nodes: usize,
    memory: Reservation,
}

#[derive(Clone, Copy)]
struct Ours {
    symbol: u32,
    /// Whether its lines are in the file that we have for it.
    has_lines: bool,
}

/// Where a segment's node is in our tree.
#[derive(Clone, Copy)]
enum Place {
    At(u32),
    HiddenIn(u32),
}

/// A segment whose functions have been added, and whose nodes have not.
struct Pending {
    addend: Addend,
    /// For each of its symbols.
    ours: Vec<Option<Ours>>,
}

impl Pending {
    fn ours(&self, node: usize) -> Option<Ours> {
        self.ours[self.addend.stacks.symbol[node] as usize]
    }

    fn line(&self, node: usize) -> u32 {
        if self.ours(node).is_some_and(|it| it.has_lines) { self.addend.stacks.line[node] } else { 0 }
    }
}

impl Sums {
    pub fn new(usual_nodes: usize, budget: &QueryBudget) -> Self {
        let (tree, functions, hasher, known_nodes, known_symbols) = Default::default();
        let (max_nodes, memory) = (budget.part(3 * NODE_BYTES, usize::MAX), budget.reserve_nothing());
        let nodes = vec![[0; 2]];
        Self {
            tree,
            nodes,
            functions,
            hasher,
            known_nodes,
            known_symbols,
            usual_nodes,
            max_nodes,
            most_nodes: 1,
            memory,
        }
    }

    /// It must have been made with [`Self::hasher`].
    pub fn add(&mut self, addend: Addend) -> Result<()> {
        if self.nodes.len() > self.usual_nodes {
            self.cut(self.usual_nodes / 2);
        }
        // All the addend's nodes may be new.
        self.cut(self.max_nodes.saturating_sub(addend.stacks.parent.len()).max(self.max_nodes / 4));
        let ours = addend.symbols().zip(&addend.functions).map(|(symbol, &values)| {
            let (values, ours) = (values?, self.symbol(symbol)?);
            self.functions[ours.symbol as usize].iter_mut().zip(values).for_each(|(sum, it)| add(sum, it));
            Some(ours)
        });
        let ours = ours.collect();
        self.add_nodes(&Pending { ours, addend });
        let symbol_bytes = self.tree.symbols.len() * SYMBOL_BYTES + self.tree.text_bytes();
        // A cut frees none of the memory that the nodes had.
        self.most_nodes = self.most_nodes.max(self.nodes.len());
        Ok(self.memory.resize(self.most_nodes * NODE_BYTES + symbol_bytes)?)
    }

    fn symbol(&mut self, (key, file): (&str, &str)) -> Option<Ours> {
        let hash = self.hasher.hash_one((key, file));
        if let Some(&known) = self.known_symbols.get(&hash) {
            return Some(known);
        }
        let is_full = self.tree.symbols.len() >= MAX_SYMBOLS || self.tree.text_bytes() >= MAX_TEXT_BYTES;
        let symbol =
            (!is_full || self.tree.symbols.contains_key(key)).then(|| self.tree.symbol(key, file))?;
        self.functions.resize(self.tree.symbols.len(), [0; 2]);
        let ours = Ours { symbol, has_lines: self.tree.is_in_file(symbol, file) };
        if self.known_symbols.len() < MAX_SYMBOLS {
            self.known_symbols.insert(hash, ours);
        }
        Some(ours)
    }

    fn add_nodes(&mut self, pending: &Pending) {
        let terms = &pending.addend.terms;
        let known: Vec<_> = terms.iter().map(|term| self.known_nodes.get(&term.path).copied()).collect();
        let mut places = vec![None; pending.addend.stacks.parent.len()];
        places[0] = Some(Place::At(0));
        for (term, known) in terms.iter().zip(known) {
            let node = term.node as usize;
            let may_grow = term.weight > 0 || self.nodes.len() < self.max_nodes;
            let place = known.map_or_else(|| self.place(pending, node, may_grow, &mut places), Place::At);
            places[node] = Some(place);
            match place {
                Place::HiddenIn(caller) => add(&mut self.nodes[caller as usize][1], term.own),
                Place::At(place) => {
                    add(&mut self.nodes[place as usize][0], term.own);
                    if term.weight > 0 {
                        self.tree.vote(place, pending.line(node), term.weight);
                    }
                    if known.is_none() {
                        self.known_nodes.insert(term.path, place);
                    }
                }
            }
        }
    }

    /// Finds or adds the node, and those of its callers that have no place yet. Unless the tree may grow, it
    /// hides those in the last caller that has a place.
    fn place(
        &mut self,
        pending: &Pending,
        mut node: usize,
        may_grow: bool,
        places: &mut [Option<Place>],
    ) -> Place {
        let mut unplaced = Vec::new();
        let mut place = loop {
            match places[node] {
                Some(place) => break place,
                None => unplaced.push(node),
            }
            node = pending.addend.stacks.parent[node] as usize;
        };
        for node in unplaced.into_iter().rev() {
            place = match (place, pending.ours(node)) {
                (Place::At(parent), Some(ours)) if may_grow => {
                    Place::At(self.tree.child(parent, ours.symbol, pending.line(node)))
                }
                (Place::At(caller) | Place::HiddenIn(caller), _) => Place::HiddenIn(caller),
            };
            places[node] = Some(place);
        }
        self.nodes.resize(self.tree.nodes.len(), [0; 2]);
        place
    }

    /// Keeps at most the `count` heaviest nodes. The others are hidden in their parents.
    pub fn cut(&mut self, count: usize) {
        if self.nodes.len() <= count {
            return;
        }
        let mut totals: Vec<_> = self.nodes.iter().map(|[own, hidden]| own.wrapping_add(*hidden)).collect();
        for node in (1..totals.len()).rev() {
            let parent = self.tree.nodes[node].parent as usize;
            totals[parent] = totals[parent].wrapping_add(totals[node]);
        }
        let sizes: Vec<_> = totals.iter().map(|total| total.unsigned_abs()).collect();
        let least = threshold(&sizes, count);
        for node in (1..totals.len()).filter(|&node| sizes[node] <= least) {
            add(&mut self.nodes[self.tree.nodes[node].parent as usize][1], totals[node]);
        }
        let kept = self.tree.retain(|node| sizes[node] > least);
        kept.iter().enumerate().for_each(|(place, &node)| self.nodes[place] = self.nodes[node as usize]);
        self.nodes.truncate(kept.len());
        self.known_nodes.clear();
    }
}

/// At most `count` of the sizes are above this.
pub(super) fn threshold(sizes: &[u64], count: usize) -> u64 {
    if sizes.len() <= count { 0 } else { *sizes.to_vec().select_nth_unstable_by(count, |a, b| b.cmp(a)).1 }
}
