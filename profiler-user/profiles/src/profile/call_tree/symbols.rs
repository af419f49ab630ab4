//! A call tree of functions under their processes, to which any number of profiles can be added.

use std::collections::BTreeMap;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::symbol::{PROCESS, ROOT};
use super::tree::CallTree;
use crate::profile::waits::Blame;
use crate::profile::{FrameTable, Profile, Sample, printable};

/// Finds the source line that most of a node's time is on, by the Boyer-Moore majority vote.
#[derive(Clone, Copy, Debug, Default)]
pub struct HotLine {
    /// If no line has the majority, this is any that was sampled. 0 if unknown.
    pub line: u32,
    /// How far that line is ahead.
    lead: f32,
}

pub struct SymbolTree {
    /// Each symbol's key and source file. Symbol 0 is the root.
    pub symbols: IndexMap<Box<str>, Box<str>, RandomState>,
    pub calls: CallTree<HotLine>,
    /// For each node in which a wait ends, that of the application's function that waited. The wait is its self time.
    pub blamed: BTreeMap<u32, u32>,
    text_bytes: usize,
}

impl Default for SymbolTree {
    fn default() -> Self {
        let symbols = [(format!("{ROOT}\t\tall").into(), "".into())].into_iter().collect();
        Self { symbols, calls: CallTree::default(), blamed: BTreeMap::new(), text_bytes: 0 }
    }
}

impl SymbolTree {
    pub fn symbol(&mut self, key: &str, file: &str) -> u32 {
        self.symbols.get_index_of(key).unwrap_or_else(|| {
            self.text_bytes += key.len() + file.len();
            self.symbols.insert_full(key.into(), file.into()).0
        }) as u32
    }

    fn function(&mut self, table: &FrameTable, frame: u32) -> u32 {
        self.symbol(&table.key(frame), &printable(table.definition(frame).file))
    }

    pub fn text_bytes(&self) -> usize {
        self.text_bytes
    }

    /// A function may have lines in several files. A line counts only if it is in the file that is shown.
    pub fn is_in_file(&self, symbol: u32, file: &str) -> bool {
        *self.symbols[symbol as usize] == *file
    }

    pub fn child(&mut self, parent: u32, symbol: u32, line: u32) -> u32 {
        self.calls.child(parent, symbol, HotLine { line, lead: 0.0 })
    }

    #[inline]
    pub fn vote(&mut self, node: u32, line: u32, weight: i64) {
        let hot = &mut self.calls.nodes[node as usize].data;
        hot.lead += if hot.line == line { weight as f32 } else { -weight as f32 };
        if hot.lead < 0.0 {
            *hot = HotLine { line, lead: -hot.lead };
        }
    }

    /// Returns the node in which each sample ends. It stops after the sample that takes the tree past `max_nodes`.
    pub fn add_up_to(&mut self, max_nodes: usize, profile: &Profile, samples: &[Sample]) -> Vec<u32> {
        let (table, column) = (FrameTable::new(profile), profile.metadata.default_column());
        let mut symbols = vec![None; table.frames.len()];
        let blame =
            profile.samples.iter().any(|sample| profile.is_blamed(sample)).then(|| Blame::new(profile));
        let mut processes = vec![None; profile.label_sets.len()];
        let leaves = samples.iter().map_while(|sample| {
            if self.calls.nodes.len() > max_nodes {
                return None;
            }
            let weight = sample.value(column).saturating_abs();
            let mut node = *processes[sample.label_set as usize].get_or_insert_with(|| {
                profile.text_label(sample, "comm").map_or(0, |name| {
                    let process = self.symbol(&format!("{PROCESS}\t\t{}", printable(name)), "");
                    self.child(0, process, 0)
                })
            });
            let lines = sample.stack.iter().rev().flat_map(|&location| {
                let lines = &profile.locations[location as usize].lines;
                lines.iter().rev().map(Some).chain(lines.is_empty().then_some(None))
            });
            for (frame, line) in table.stack(sample).zip(lines) {
                let file = line.map_or("", |line| &profile.functions[line.function as usize].file);
                let symbol = *symbols[frame as usize].get_or_insert_with(|| self.function(&table, frame));
                let line = line.filter(|_| self.is_in_file(symbol, file)).map_or(0, |line| line.line);
                let line = line.try_into().unwrap_or(0);
                node = self.child(node, symbol, line);
                self.vote(node, line, weight);
            }
            if let Some(blame) = &blame
                && profile.is_blamed(sample)
                && !self.blamed.contains_key(&node)
            {
                let stack: Vec<_> = blame.table.stack(sample).collect();
                let below = blame.index_in(&stack) + 1..stack.len();
                self.blamed.insert(node, below.fold(node, |node, _| self.calls.nodes[node as usize].parent));
            }
            Some(node)
        });
        leaves.collect()
    }
}
