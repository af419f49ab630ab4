//! Turns windows into segments.

use std::mem::take;

use anyhow::{Result, ensure};
use profiler_profiles::formats::comments;
use profiler_profiles::{LabelTable, Profile, Sample, SymbolTree, ValueType, printable};

use super::format::{Head, Key, MAGIC, MAX_SECTION_BYTES, PREFIX_BYTES, SECTIONS, Summary, put_varint};
use super::packed::Packed;
use super::segment::Segment;
use crate::store::budget::QueryBudget;
use crate::store::cache::Blob;

/// A segment ends when it passes one of these, which bounds the memory for building it and for reading it.
/// A budget lowers each, so that a segment takes a part of it.
const FULL_ROWS: usize = 400_000;
const FULL_NODES: usize = 400_000;
const FULL_LABEL_SETS: usize = 20_000;
const FULL_TEXT_BYTES: usize = 8 << 20;
const MAX_SUMMED_NODES: usize = 1_200_000;
/// What building takes for a node, with its share of rows and names.
const NODE_BYTES: usize = 128;

#[derive(Default)]
pub struct Builder {
    finished: Vec<Packed>,
    open: Open,
    budget: QueryBudget,
}

#[derive(Default)]
struct Open {
    head: Head,
    tree: SymbolTree,
    labels: LabelTable,
    groups: Vec<u8>,
    rows: Vec<Row>,
    /// Where each group's rows end.
    group_ends: Vec<usize>,
    /// For each row as it was added, its value in each of the head's other sample types.
    other_values: Vec<i64>,
    /// By node: what is in no row.
    summed: Vec<i64>,
}

struct Row {
    node: u32,
    /// Its place among the rows before they were sorted.
    number: u32,
    value: i64,
}

/// One segment with the stacks and sums of all, and no rows.
pub fn sum_up(segments: &[Packed], key: Key, budget: &QueryBudget) -> Result<Vec<Packed>> {
    let (mut open, max_nodes) = (Open::default(), budget.part(3 * NODE_BYTES, MAX_SUMMED_NODES));
    let _memory = budget.reserve(max_nodes * NODE_BYTES)?;
    for packed in segments {
        let segment = Segment::without_windows(packed, budget)?;
        segment.with_symbols(|symbols| open.add_sums(&segment, symbols, max_nodes))?;
        ensure!(open.tree.text_bytes() <= budget.part(32, MAX_SECTION_BYTES), "too many names to sum");
    }
    open.head.windows.push(Summary { key, ..Summary::default() });
    open.pack(budget)
}

fn full_nodes(budget: &QueryBudget) -> usize {
    budget.part(4 * NODE_BYTES, FULL_NODES)
}

impl Builder {
    pub fn within(budget: QueryBudget) -> Self {
        Self { budget, ..Self::default() }
    }

    /// What a builder takes beside the window in hand.
    pub fn working_bytes(budget: &QueryBudget) -> usize {
        full_nodes(budget) * NODE_BYTES
    }

    pub fn add(&mut self, key: Key, window: &Profile) -> Result<()> {
        let mut other_types = window.metadata.shown_types();
        let measure = other_types.pop().unwrap_or_default();
        let (mut summary, mut rest) = (summary_of(key, window), &window.samples[..]);
        loop {
            let head = &self.open.head;
            let is_alike = |ours: &ValueType| *ours == measure && head.other_types == other_types;
            if self.is_full() || !head.measure.as_ref().is_none_or(is_alike) {
                self.end_segment()?;
            }
            self.open.head.other_types.clone_from(&other_types);
            self.open.head.measure = Some(measure.clone());
            rest = self.open.add(summary, window, rest, full_nodes(&self.budget));
            if rest.is_empty() {
                return Ok(());
            }
            summary = Summary { key, is_continued: true, ..Summary::default() };
        }
    }

    pub fn add_damaged(&mut self, key: Key, why: String) {
        self.open.head.windows.push(Summary { key, damage: Some(why), ..Summary::default() });
    }

    /// Returns the segments so far, and starts afresh.
    pub fn finish(&mut self) -> Result<Vec<Packed>> {
        self.end_segment().map(|()| take(&mut self.finished))
    }

    fn is_full(&self) -> bool {
        let Self { open, budget, .. } = self;
        open.rows.len() > budget.part(512, FULL_ROWS)
            || open.other_values.len() > 3 * budget.part(512, FULL_ROWS)
            || open.tree.calls.nodes.len() > full_nodes(budget)
            || open.tree.text_bytes() > budget.part(48, FULL_TEXT_BYTES)
            || open.labels.sets.len() > budget.part(16 << 10, FULL_LABEL_SETS)
            || open.group_ends.len() > budget.part(1024, FULL_ROWS)
    }

    fn end_segment(&mut self) -> Result<()> {
        self.finished.extend(take(&mut self.open).pack(&self.budget)?);
        Ok(())
    }
}

fn summary_of(key: Key, window: &Profile) -> Summary {
    let (metadata, notes) = (&window.metadata, &window.metadata.notes);
    let throttled = notes.cgroups.iter().filter(|load| load.throttled_ns > 0);
    Summary {
        key,
        start_ns: metadata.start_ns,
        duration_ns: metadata.duration_ns,
        host: printable(notes.hosts.first().map_or("", String::as_str)).into(),
        period: metadata.period,
        lost: notes.lost.unwrap_or(0),
        late_ticks: notes.late_ticks.unwrap_or(0),
        stalled_ns: notes.stalled_ns.unwrap_or(0),
        throttled: throttled.map(|load| (printable(&load.path).into(), load.throttled_ns)).collect(),
        ..Summary::default()
    }
}

impl Open {
    /// Adds some of a window's samples, and returns those for which the tree had no room.
    fn add<'a>(
        &mut self,
        summary: Summary,
        window: &Profile,
        samples: &'a [Sample],
        max_nodes: usize,
    ) -> &'a [Sample] {
        let (metadata, sets) = (&window.metadata, self.labels.add(window, None));
        let (counts, weights) = (metadata.count_column(), metadata.default_column());
        let leaves = self.tree.add_up_to(max_nodes, window, samples);
        let sets = &sets[sets.len() - samples.len()..];
        let (samples, rest) = samples.split_at(leaves.len());
        let samples = samples.iter().zip(leaves).zip(sets).map(|((sample, node), &set)| (set, node, sample));
        let mut samples: Vec<_> = samples.collect();
        samples.sort_unstable_by_key(|&(set, node, _)| (set, node));
        let total =
            |samples: &[(u32, u32, &Sample)], column| sum(samples.iter().map(|it| it.2.value(column)));
        let earlier_groups = self.group_ends.len();
        for group in samples.chunk_by(|a, b| a.0 == b.0) {
            let earlier_rows = self.rows.len();
            for same in group.chunk_by(|a, b| a.1 == b.1) {
                self.rows.push(Row {
                    node: same[0].1,
                    number: self.rows.len() as u32,
                    value: total(same, weights),
                });
                self.other_values
                    .extend((0..self.head.other_types.len()).map(|column| total(same, Some(column))));
            }
            self.group_ends.push(self.rows.len());
            let rows = self.rows.len() - earlier_rows;
            for number in [group[0].0.into(), total(group, counts), total(group, weights), rows as i64] {
                put_varint(&mut self.groups, number);
            }
        }
        self.head.notes = comments::shown(&metadata.notes);
        self.head.windows.push(Summary { groups: self.group_ends.len() - earlier_groups, ..summary });
        rest
    }

    fn add_sums(&mut self, segment: &Segment, symbols: &[(&str, &str)], max_nodes: usize) -> Result<()> {
        let stacks = segment.stacks(symbols.len())?;
        ensure!(self.tree.calls.nodes.len() + stacks.parent.len() <= max_nodes, "too many stacks to sum");
        let own = segment.sums(&stacks, |_| true)?;
        let totals = stacks.totals(&own);
        let ours = symbols.iter().map(|&(key, file)| {
            let symbol = self.tree.symbol(key, file);
            (symbol, self.tree.is_in_file(symbol, file))
        });
        let (ours, mut positions): (Vec<_>, _) = (ours.collect(), vec![0; own.len()]);
        for node in 1..own.len() {
            let (symbol, has_lines) = ours[stacks.symbol[node] as usize];
            let line = if has_lines { stacks.line[node] } else { 0 };
            positions[node] = self.tree.child(positions[stacks.parent[node] as usize], symbol, line);
            self.tree.vote(positions[node], line, totals[node].saturating_abs());
        }
        self.tree.blamed.extend(stacks.waits().map(|wait| (positions[wait], positions[stacks.blamed(wait)])));
        self.summed.resize(self.tree.calls.nodes.len(), 0);
        for (position, own) in positions.into_iter().zip(own) {
            self.summed[position as usize] = self.summed[position as usize].wrapping_add(own);
        }
        Ok(())
    }

    fn pack(self, budget: &QueryBudget) -> Result<Vec<Packed>> {
        Packed::find_all(Blob::new(self.encode()?, budget)?, budget)
    }

    fn encode(mut self) -> Result<Vec<u8>> {
        let (nodes, positions) = encode_nodes(&self.tree);
        let (mut rows, mut start, mut own) = (Vec::new(), 0, vec![0i64; positions.len()]);
        self.summed.iter().zip(&positions).for_each(|(&value, &position)| own[position as usize] = value);
        let (mut other_values, other_types) = (Vec::new(), self.head.other_types.len());
        for end in self.group_ends {
            let (group, mut previous) = (&mut self.rows[start..end], 0);
            group.iter_mut().for_each(|row| row.node = positions[row.node as usize]);
            group.sort_unstable_by_key(|row| row.node);
            for &mut Row { node, number, value } in group {
                for &other in &self.other_values[number as usize * other_types..][..other_types] {
                    put_varint(&mut other_values, other);
                }
                put_varint(&mut rows, (node - previous).into());
                put_varint(&mut rows, value);
                own[node as usize] = own[node as usize].wrapping_add(value);
                previous = node;
            }
            start = end;
        }
        let mut sums = Vec::new();
        own.into_iter().for_each(|value| put_varint(&mut sums, value));
        let mut blamed = Vec::new();
        for (&wait, &node) in &self.tree.blamed {
            put_varint(&mut blamed, positions[wait as usize].into());
            put_varint(&mut blamed, positions[node as usize].into());
        }
        let symbols: String =
            self.tree.symbols.iter().flat_map(|(key, file)| [key, "\t", file, "\n"]).collect();
        self.head.pairs = self.labels.pairs.into_iter().collect();
        self.head.sets = self.labels.sets.into_iter().collect();

        let sections: [_; SECTIONS] = [
            serde_json::to_vec(&self.head)?,
            self.groups,
            symbols.into(),
            nodes,
            rows,
            sums,
            other_values,
            blamed,
        ];
        let mut out = MAGIC.to_vec();
        out.resize(PREFIX_BYTES, 0);
        for (section, offset) in sections.iter().zip((MAGIC.len() + 4..).step_by(4)) {
            ensure!(section.len() <= MAX_SECTION_BYTES, "a profile is too large for the page");
            let packed = zstd::bulk::compress(section, 1)?;
            out[offset..offset + 4].copy_from_slice(&(packed.len() as u32).to_le_bytes());
            out.extend(packed);
        }
        let (checksum, rest) = out[MAGIC.len()..].split_at_mut(4);
        checksum.copy_from_slice(&crc32fast::hash(rest).to_le_bytes());
        Ok(out)
    }
}

fn sum(values: impl Iterator<Item = i64>) -> i64 {
    values.fold(0, i64::saturating_add)
}

/// Returns the section of nodes, and each node's position in it.
fn encode_nodes(tree: &SymbolTree) -> (Vec<u8>, Vec<u32>) {
    let (nodes, order) = (&tree.calls.nodes, tree.calls.preorder());
    let (mut section, mut positions, mut depths) = (Vec::new(), vec![0; nodes.len()], vec![0; nodes.len()]);
    for (position, index) in order.into_iter().enumerate().skip(1) {
        let (index, node) = (index as usize, &nodes[index as usize]);
        (positions[index], depths[index]) = (position as u32, depths[node.parent as usize] + 1);
        for number in [depths[index], node.symbol, node.data.line] {
            put_varint(&mut section, number.into());
        }
    }
    (section, positions)
}
