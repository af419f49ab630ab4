//! Reads segments. Every number is checked, since whoever owns the store may have written it.

use anyhow::Result;

use super::format::{Head, MAX_SECTION_BYTES, Section, Summary, Varints, or_damaged};
use super::packed::Packed;
use crate::store::budget::{QueryBudget, Reservation};

pub struct Segment {
    pub head: Head,
    pub packed: Packed,
    /// It covers what a query unpacks and computes while it has the segment.
    _memory: Reservation,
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
}

impl Nodes {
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
        let _memory = budget.reserve(packed.working_bytes())?;
        Ok(Self { head: Head::default(), packed: packed.clone(), _memory })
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
        let mut stacks = Nodes { parent, symbol, line };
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
        or_damaged(read()).map(|()| stacks)
    }

    /// For each node, the sum of its rows in the groups that are `wanted`.
    pub fn sums(&self, stacks: &Nodes, wanted: impl Fn(&Group) -> bool) -> Result<Vec<i64>> {
        let mut sums = vec![0i64; stacks.parent.len()];
        if self.groups()?.iter().all(&wanted) {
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
        or_damaged(self.groups()?.iter().try_for_each(|group| {
            let (is_wanted, mut node) = (wanted(group), 0);
            for _ in 0..group.rows {
                node += numbers.below(nodes - node)?;
                let value = numbers.next()?;
                if is_wanted {
                    row(group.window, node, value);
                }
            }
            Some(())
        }))
    }
}
