//! Stacks as the page draws them: a tree of functions under their processes.

use foldhash::HashMap;
use foldhash::fast::RandomState;
use indexmap::IndexMap;
use serde::Serialize;

use crate::profile::{CodeKind, FrameTable, Profile, Sample, printable};

/// The letters are in indexes, and the page knows them.
const ROOT: &str = "r";
const PROCESS: &str = "p";
const NATIVE: &str = "n";
const KERNEL: &str = "k";
const JIT: &str = "j";
const INTERPRETED: &str = "i";
const UNNAMED: &str = "u";

const SCRIPT_ENDINGS: [&str; 6] = [".py", ".rb", ".php", ".lua", ".pl", ".pm"];

/// A function or a process. Its parts are printable, so a tab can join them into a key.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Symbol<'a> {
    pub kind: &'a str,
    pub binary: &'a str,
    pub name: &'a str,
}

impl<'a> Symbol<'a> {
    pub fn of_key(key: &'a str) -> Self {
        let mut parts = key.splitn(3, '\t');
        let [kind, binary, name] = [(); 3].map(|()| parts.next().unwrap_or_default());
        Self { kind, binary, name }
    }

    pub fn is_function(self) -> bool {
        ![ROOT, PROCESS].contains(&self.kind)
    }
}

#[derive(Clone, Copy, Debug, Default)]
pub struct Node {
    pub parent: u32,
    pub symbol: u32,
    /// The line that most of its time is on, if one has the most; else any that was sampled. 0 if unknown.
    pub line: u32,
    /// How far that line is ahead in a majority vote.
    lead: f32,
    /// 0 if it has none. Most have one child, and so need no place in the map, where each look-up misses the cache.
    first_child: u32,
}

/// Node 0 and symbol 0 are the root. A parent comes before its children.
pub struct CallTree {
    /// Each key's source file.
    pub symbols: IndexMap<Box<str>, Box<str>, RandomState>,
    pub nodes: Vec<Node>,
    /// By parent and symbol, without the first ones.
    children: HashMap<(u32, u32), u32>,
    text_bytes: usize,
}

/// The tree as JSON.
#[derive(Default, Serialize)]
pub struct Columns {
    /// Kind, binary, name and file.
    pub symbols: Vec<[String; 4]>,
    pub parent: Vec<u32>,
    pub symbol: Vec<u32>,
    pub line: Vec<u32>,
}

impl Default for CallTree {
    fn default() -> Self {
        let symbols = [(format!("{ROOT}\t\tall").into(), "".into())].into_iter().collect();
        Self { symbols, nodes: vec![Node::default()], children: HashMap::default(), text_bytes: 0 }
    }
}

impl CallTree {
    pub fn symbol(&mut self, key: &str, file: &str) -> u32 {
        self.symbols.get_index_of(key).unwrap_or_else(|| {
            self.text_bytes += key.len() + file.len();
            self.symbols.insert_full(key.into(), file.into()).0
        }) as u32
    }

    pub fn text_bytes(&self) -> usize {
        self.text_bytes
    }

    /// Two functions may share a name and a binary. A line counts only if it is in the file that is shown.
    pub fn is_in_file(&self, symbol: u32, file: &str) -> bool {
        *self.symbols[symbol as usize] == *file
    }

    pub fn child(&mut self, parent: u32, symbol: u32, line: u32) -> u32 {
        let new = self.nodes.len() as u32;
        let child = self.link(parent, symbol, new);
        if child == new {
            self.nodes.push(Node { parent, symbol, line, ..Node::default() });
        }
        child
    }

    /// The parent's child with this symbol, which is `new` if it had none.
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

    #[inline]
    pub fn vote(&mut self, node: u32, line: u32, weight: i64) {
        let node = &mut self.nodes[node as usize];
        node.lead += if node.line == line { weight as f32 } else { -weight as f32 };
        if node.lead < 0.0 {
            (node.line, node.lead) = (line, -node.lead);
        }
    }

    /// Returns the node in which each sample ends. It stops after the sample that takes the tree past `max_nodes`.
    pub fn add_up_to(&mut self, max_nodes: usize, profile: &Profile, samples: &[Sample]) -> Vec<u32> {
        let (table, column) = (FrameTable::new(profile), profile.metadata.default_column());
        let mut symbols = vec![None; table.frames.len()];
        let mut processes = vec![None; profile.label_sets.len()];
        let leaves = samples.iter().map_while(|sample| {
            if self.nodes.len() > max_nodes {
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
                let symbol = *symbols[frame as usize].get_or_insert_with(|| {
                    let frame = &table.frames[frame as usize];
                    let (kind, binary) = (kind_of(&frame.name, file, frame.kind), printable(frame.binary));
                    self.symbol(&format!("{kind}\t{binary}\t{}", printable(&frame.name)), &printable(file))
                });
                let line = line.filter(|_| self.is_in_file(symbol, file)).map_or(0, |line| line.line);
                let line = line.try_into().unwrap_or(0);
                node = self.child(node, symbol, line);
                self.vote(node, line, weight);
            }
            Some(node)
        });
        leaves.collect()
    }

    /// Keeps the root, and the nodes that are `wanted` and have a kept parent. Returns their old indices.
    pub fn retain(&mut self, wanted: impl Fn(usize) -> bool) -> Vec<u32> {
        let (mut kept, mut moves) = (vec![0], vec![Some(0); self.nodes.len()]);
        self.children.clear();
        self.nodes[0].first_child = 0;
        for index in 1..self.nodes.len() {
            let node = self.nodes[index];
            moves[index] = moves[node.parent as usize].filter(|_| wanted(index)).map(|parent| {
                let place = kept.len() as u32;
                self.nodes[kept.len()] = Node { parent, first_child: 0, ..node };
                self.link(parent, node.symbol, place);
                kept.push(index as u32);
                place
            });
        }
        self.nodes.truncate(kept.len());
        kept
    }

    /// With the symbols that nodes use, and those that are `wanted`. Also returns their old indices.
    pub fn columns(&self, wanted: impl Fn(usize) -> bool) -> (Columns, Vec<usize>) {
        let mut is_used: Vec<_> = (0..self.symbols.len()).map(wanted).collect();
        self.nodes.iter().for_each(|node| is_used[node.symbol as usize] = true);
        let (mut columns, mut kept, mut moves) = (Columns::default(), Vec::new(), vec![0; is_used.len()]);
        for (index, (key, file)) in self.symbols.iter().enumerate().filter(|&(index, _)| is_used[index]) {
            let Symbol { kind, binary, name } = Symbol::of_key(key);
            moves[index] = kept.len() as u32;
            kept.push(index);
            columns.symbols.push([kind, binary, name, file].map(String::from));
        }
        for node in &self.nodes {
            columns.parent.push(node.parent);
            columns.symbol.push(moves[node.symbol as usize]);
            columns.line.push(node.line);
        }
        (columns, kept)
    }
}

fn kind_of(name: &str, file: &str, code: Option<CodeKind>) -> &'static str {
    let is_marker = name.starts_with('[') && name.ends_with(']');
    let is_address = name.rsplit('+').next().is_some_and(|tail| tail.starts_with("0x"));
    // Python's perf trampolines are named `py::function:file`.
    let is_script = name.starts_with("py::") && code == Some(CodeKind::Jit)
        || SCRIPT_ENDINGS.iter().any(|ending| file.ends_with(ending));
    match code {
        Some(CodeKind::Kernel) => KERNEL,
        _ if is_marker || is_address => UNNAMED,
        _ if is_script => INTERPRETED,
        Some(CodeKind::Runtime) => INTERPRETED,
        Some(CodeKind::Jit) => JIT,
        Some(CodeKind::Native) | None => NATIVE,
    }
}
