//! Reads segments. Every number is checked, since whoever owns the store may have written it.

use anyhow::Result;
use profiler_profiles::ValueType;

use super::format::{Head, MAX_SECTION_BYTES, Section, Summary, Varints, or_damaged};
use super::packed::Packed;
use crate::store::budget::{QueryBudget, Reservation};

pub struct Segment {
    pub head: Head,
    pub packed: Packed,
    /// Set once a sample type other than the default has been chosen.
    other: Option<OtherType>,
    /// It covers what a query unpacks and computes while it has the segment.
    memory: Reservation,
}

/// What stands in for the values of the default sample type.
struct OtherType {
    /// Its place in [`Head::other_types`].
    column: usize,
    groups: Vec<Group>,
    /// For each row.
    values: Vec<i64>,
}

/// A window's samples that have one label set.
#[derive(Clone, Copy)]
pub struct Group {
    pub window: usize,
    pub set: usize,
    pub samples: i64,
    pub value: i64,
    rows: usize,
}

/// A call tree as it is on disk, in preorder. Node 0 is the root.
pub struct Nodes {
    pub parent: Vec<u32>,
    pub symbol: Vec<u32>,
    pub line: Vec<u32>,
    /// Empty if there are no waits.
    blamed: Vec<u32>,
}

impl Nodes {
    /// The node that gets a node's own value as its self time. For a wait, that is the function that waited.
    pub fn blamed(&self, node: usize) -> usize {
        self.blamed.get(node).map_or(node, |&blamed| blamed as usize)
    }

    /// The nodes in which a wait ends.
    pub fn waits(&self) -> impl Iterator<Item = usize> {
        (0..self.blamed.len()).filter(|&node| self.blamed(node) != node)
    }

    /// Each node's own value together with those of its descendants.
    pub fn totals(&self, own: &[i64]) -> Vec<i64> {
        let mut totals = own.to_vec();
        for node in (1..own.len()).rev() {
            let parent = self.parent[node] as usize;
            totals[parent] = totals[parent].wrapping_add(totals[node]);
        }
        totals
    }
}

impl Segment {
    pub fn open(packed: &Packed, budget: &QueryBudget) -> Result<Self> {
        let mut segment = Self::without_windows(packed, budget)?;
        segment.head = or_damaged(serde_json::from_slice(&packed.unpack(Section::Head)?).ok())?;
        let Head { pairs, sets, .. } = &segment.head;
        or_damaged(sets.iter().flatten().all(|&pair| (pair as usize) < pairs.len()).then_some(()))?;
        Ok(segment)
    }

    /// Its stacks and their sums, whatever is asked for.
    pub fn without_windows(packed: &Packed, budget: &QueryBudget) -> Result<Self> {
        let memory = budget.reserve(packed.working_bytes())?;
        Ok(Self { head: Head::default(), packed: packed.clone(), other: None, memory })
    }

    /// Those of its windows, the default last.
    pub fn sample_types(&self) -> impl Iterator<Item = &ValueType> {
        self.head.other_types.iter().chain(&self.head.measure)
    }

    /// The sample type that its groups, rows and sums are given in.
    pub fn measure(&self) -> Option<&ValueType> {
        self.other.as_ref().map(|other| &self.head.other_types[other.column]).or(self.head.measure.as_ref())
    }

    pub fn is_in_default_type(&self) -> bool {
        self.other.is_none()
    }

    /// From now on its values are in this sample type. Returns whether its windows have it.
    pub fn choose_type(&mut self, name: &str) -> Result<bool> {
        let types = &self.head.other_types;
        let Some(column) = types.iter().position(|kind| kind.is_named(name)) else {
            return Ok(self.measure().is_some_and(|kind| kind.is_named(name)));
        };
        let bytes = self.packed.unpacked_bytes(Section::OtherValues);
        self.memory.resize(self.packed.working_bytes() + bytes + bytes / types.len() * size_of::<i64>())?;
        let (section, counts) =
            (self.packed.unpack(Section::OtherValues)?, types.iter().position(ValueType::is_samples));
        let (mut numbers, mut row) = (Varints(section.iter()), vec![0; types.len()]);
        let (mut groups, mut values) = (self.groups()?, Vec::new());
        for group in &mut groups {
            (group.samples, group.value) = (0, 0);
            for _ in 0..group.rows {
                for value in &mut row {
                    *value = or_damaged(numbers.next())?;
                }
                values.push(row[column]);
                group.value = group.value.saturating_add(row[column]);
                // A wait is no sample of CPU time, and the other way round.
                if let Some(counts) = counts.filter(|_| row[column] != 0) {
                    group.samples = group.samples.saturating_add(row[counts]);
                }
            }
        }
        self.other = Some(OtherType { column, groups, values });
        Ok(true)
    }

    pub fn label(&self, set: usize, key: &str) -> Option<&str> {
        self.labels(set).find(|pair| pair.0 == key).map(|pair| pair.1)
    }

    pub fn labels(&self, set: usize) -> impl Iterator<Item = (&str, &str)> + Clone {
        let pairs = self.head.sets[set].iter().map(|&pair| &self.head.pairs[pair as usize]);
        pairs.map(|(key, value)| (&**key, &**value))
    }

    /// By window.
    pub fn groups(&self) -> Result<Vec<Group>> {
        if let Some(other) = &self.other {
            return Ok(other.groups.clone());
        }
        let section = self.packed.unpack(Section::Groups)?;
        let mut numbers = Varints(section.iter());
        let windows = self.head.windows.iter().enumerate();
        let windows =
            windows.flat_map(|(window, Summary { groups, .. })| std::iter::repeat_n(window, *groups));
        let groups = windows.map(|window| {
            let (set, samples, value) =
                (numbers.below(self.head.sets.len())?, numbers.next()?, numbers.next()?);
            Some(Group { window, set, samples, value, rows: numbers.below(MAX_SECTION_BYTES)? })
        });
        or_damaged(groups.collect())
    }

    /// Calls `look` with each symbol's key and file.
    pub fn with_symbols<T>(&self, look: impl FnOnce(&[(&str, &str)]) -> Result<T>) -> Result<T> {
        let text = or_damaged(String::from_utf8(self.packed.unpack(Section::Symbols)?).ok())?;
        let mut start = 0;
        let symbols = memchr::memchr_iter(b'\n', text.as_bytes()).map(|end| {
            let line = &text[std::mem::replace(&mut start, end + 1)..end];
            memchr::memrchr(b'\t', line.as_bytes()).map(|tab| (&line[..tab], &line[tab + 1..]))
        });
        let symbols: Vec<_> = or_damaged(symbols.collect())?;
        or_damaged(symbols.first())?;
        look(&symbols)
    }

    pub fn stacks(&self, symbols: usize) -> Result<Nodes> {
        let section = self.packed.unpack(Section::Nodes)?;
        let (mut numbers, mut path) = (Varints(section.iter()), vec![0]);
        let [parent, symbol, line] = [(); 3].map(|()| {
            let mut column = Vec::with_capacity(1 + section.len() / 3);
            column.push(0);
            column
        });
        let mut stacks = Nodes { parent, symbol, line, blamed: Vec::new() };
        let mut read = || {
            while numbers.0.len() > 0 {
                path.truncate(numbers.below(path.len() + 1)?);
                stacks.parent.push(*path.last()?);
                path.push(stacks.symbol.len() as u32);
                stacks.symbol.push(numbers.below(symbols)? as u32);
                stacks.line.push(numbers.next()? as u32);
            }
            Some(())
        };
        or_damaged(read())?;
        let section = self.packed.unpack(Section::Blamed)?;
        let mut numbers = Varints(section.iter());
        if !section.is_empty() {
            stacks.blamed.extend(0..stacks.parent.len() as u32);
        }
        while numbers.0.len() > 0 {
            let wait = or_damaged(numbers.below(stacks.blamed.len()))?;
            stacks.blamed[wait] = or_damaged(numbers.below(wait + 1))? as u32;
        }
        Ok(stacks)
    }

    /// For each node, the sum of its rows in the groups that are `wanted`.
    pub fn sums(&self, stacks: &Nodes, wanted: impl Fn(&Group) -> bool) -> Result<Vec<i64>> {
        let mut sums = vec![0i64; stacks.parent.len()];
        if self.other.is_none() && self.groups()?.iter().all(&wanted) {
            let section = self.packed.unpack(Section::Sums)?;
            let mut numbers = Varints(section.iter());
            or_damaged(sums.iter_mut().try_for_each(|sum| numbers.next().map(|value| *sum = value)))?;
        } else {
            self.rows(stacks, wanted, |_, node, value| sums[node] = sums[node].wrapping_add(value))?;
        }
        Ok(sums)
    }

    /// Calls `row` with the window, node and value of each row in the groups that are `wanted`.
    pub fn rows(
        &self,
        stacks: &Nodes,
        wanted: impl Fn(&Group) -> bool,
        mut row: impl FnMut(usize, usize, i64),
    ) -> Result<()> {
        let (section, nodes) = (self.packed.unpack(Section::Rows)?, stacks.parent.len());
        let mut numbers = Varints(section.iter());
        let mut other_values = self.other.as_ref().map(|other| other.values.iter());
        or_damaged(self.groups()?.iter().try_for_each(|group| {
            let (is_wanted, mut node) = (wanted(group), 0);
            for _ in 0..group.rows {
                node += numbers.below(nodes - node)?;
                let mut value = numbers.next()?;
                if let Some(other_values) = &mut other_values {
                    value = *other_values.next()?;
                }
                if is_wanted {
                    row(group.window, node, value);
                }
            }
            Some(())
        }))
    }
}
