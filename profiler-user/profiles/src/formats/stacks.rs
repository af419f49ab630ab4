//! Sorted, summed stacks under their process's name: what folded text and flame graphs both show.

use std::cmp::Ordering;
use std::hash::Hash;

use foldhash::fast::RandomState;
use indexmap::IndexSet;

use crate::profile::{Frame, FrameTable, Metadata, Profile, Rounding, Sample, add_values};

pub(super) enum Element<'a> {
    Process(&'a str),
    /// With its function's source file.
    Frame(&'a Frame<'a>, &'a str),
}

/// Where an element stands in its stack.
#[derive(Clone, Copy)]
pub(super) struct Position {
    pub is_root: bool,
    pub is_leaf: bool,
}

pub(super) struct Stacks<'a, T> {
    /// Distinct and sorted.
    pub items: Vec<T>,
    /// Distinct, and sorted by their paths.
    pub stacks: Vec<Stack>,
    pub paths: Paths<'a>,
}

/// Makes each stack's path when it is asked for. All paths at once would take more memory than the profile does.
pub(super) struct Paths<'a> {
    profile: &'a Profile,
    table: FrameTable<'a>,
    /// Elements are numbered: the frames, then one for an empty stack, then the processes. These are by label set.
    processes: Vec<Option<u32>>,
    /// The item of each element, in each of the four positions.
    items: [Vec<u32>; 4],
    is_leaf_first: bool,
}

#[derive(Default)]
pub(super) struct Stack {
    /// The index of a sample that has this path.
    sample: usize,
    /// How many samples were taken, if the profile counts them.
    pub count: i64,
    /// In the default sample type.
    pub weight: i64,
    /// In a difference, the base's count and weight. The fields above are then the new side's.
    pub base: [i64; 2],
}

/// Sets each count to what a text format should give: samples, or else the weight. Where rates are mixed,
/// they are the samples that the highest rate would have taken. Bytes, and events whose period is 1, are given as such.
pub(super) fn count_for_text(stacks: &mut [Stack], metadata: &Metadata) {
    let weighs_time = metadata.default_type().is_some_and(|kind| kind.unit_ns() == Some(1));
    let is_in_units = metadata.default_type().is_some_and(|kind| {
        kind.is_bytes() || metadata.period == 1 && metadata.period_type.as_ref() == Some(kind)
    });
    let period = match metadata.count_column() {
        Some(_) if is_in_units => Some(1),
        Some(_) if weighs_time && metadata.has_mixed_rates() => metadata.period_ns(),
        Some(_) => None,
        None => Some(1),
    };
    let Some(period) = period else { return };
    let mut roundings = [Rounding::default(); 2];
    let mut count = |side: usize, weight: i64| match period {
        1 => weight,
        _ => roundings[side].next(weight as f64 / period as f64).unwrap_or(weight),
    };
    for stack in stacks {
        (stack.base[0], stack.count) = (count(0, stack.base[1]), count(1, stack.weight));
    }
}

impl Position {
    fn index(self) -> usize {
        usize::from(self.is_root) * 2 + usize::from(self.is_leaf)
    }
}

impl<'a, T: Hash + Ord> Stacks<'a, T> {
    /// Elements that `describe` turns into equal items are one from then on. It is called once for each
    /// element and position, so that all the work for each frame of each stack is done on integers.
    pub fn new(profile: &'a Profile, describe: impl Fn(Element, Position) -> T) -> Self {
        let table = FrameTable::new(profile);
        let first_process = table.frames.len() + 1;
        let mut names = IndexSet::<_, RandomState>::default();
        let mut processes = vec![None; profile.label_sets.len()];
        for sample in &profile.samples {
            let name = profile.text_label(sample, "comm");
            processes[sample.label_set as usize] =
                name.map(|name| (first_process + names.insert_full(name).0) as u32);
        }
        let mut paths = Paths { profile, table, processes, items: Default::default(), is_leaf_first: false };

        let nothing = Frame { name: "[unknown]".into(), binary: "", kind: None };
        let mut known = [(); 4].map(|()| vec![None; first_process + names.len()]);
        let mut items = IndexSet::<T, RandomState>::default();
        for (number, position) in profile.samples.iter().flat_map(|sample| paths.elements(sample, 0)) {
            let number = number as usize;
            known[position.index()][number].get_or_insert_with(|| {
                let element = match number.checked_sub(first_process) {
                    Some(process) => Element::Process(names[process]),
                    None if number == paths.table.frames.len() => Element::Frame(&nothing, ""),
                    None => Element::Frame(
                        &paths.table.frames[number],
                        paths.table.definition(number as u32).file,
                    ),
                };
                items.insert_full(describe(element, position)).0 as u32
            });
        }
        let mut items: Vec<(T, usize)> = items.into_iter().zip(0..).collect();
        items.sort_unstable();
        let mut ranks = vec![0; items.len()];
        items.iter().zip(0..).for_each(|(&(_, index), rank)| ranks[index] = rank);
        let rank = |item: Option<u32>| item.map_or(0, |item| ranks[item as usize]);
        paths.items = known.map(|items| items.into_iter().map(rank).collect());

        let mut stacks = unsorted_stacks(profile);
        stacks.sort_unstable_by(|a, b| paths.compare(a, b));
        stacks.dedup_by(|next, kept| {
            let equal = paths.compare(next, kept).is_eq();
            if equal {
                kept.count = kept.count.saturating_add(next.count);
                kept.weight = kept.weight.saturating_add(next.weight);
                add_values(&mut kept.base, &next.base);
            }
            equal
        });
        Self { items: items.into_iter().map(|(item, _)| item).collect(), stacks, paths }
    }

    /// Leaf first.
    pub fn reversed(mut self) -> Self {
        self.paths.is_leaf_first = true;
        self.stacks.sort_unstable_by(|a, b| self.paths.compare(a, b));
        self
    }
}

fn unsorted_stacks(profile: &Profile) -> Vec<Stack> {
    let is_difference = profile.is_difference();
    let columns = [profile.metadata.count_column(), profile.metadata.default_column()];
    let stacks = profile.samples.iter().enumerate().map(|(index, sample)| {
        let [count, weight] = columns.map(|column| sample.value(column));
        if is_difference && profile.is_base(sample) {
            Stack { sample: index, base: [count, weight].map(i64::saturating_neg), ..Stack::default() }
        } else {
            Stack { sample: index, count, weight, base: [0; 2] }
        }
    });
    stacks.collect()
}

impl Paths<'_> {
    /// Indices of items, root first unless the stacks were reversed. Never empty.
    pub fn of(&self, stack: &Stack) -> Vec<u32> {
        self.items_after(&self.profile.samples[stack.sample], 0).collect()
    }

    fn compare(&self, a: &Stack, b: &Stack) -> Ordering {
        let [a, b] = [a, b].map(|stack| &self.profile.samples[stack.sample]);
        let shared = self.shared_locations(a, b);
        self.items_after(a, shared).cmp(self.items_after(b, shared))
    }

    /// How many locations at the start of two paths surely give the same items. The last never counts, since
    /// its position may differ.
    fn shared_locations(&self, a: &Sample, b: &Sample) -> usize {
        let most = a.stack.len().min(b.stack.len()).saturating_sub(1);
        let (a_stack, b_stack) = (a.stack.iter(), b.stack.iter());
        if self.is_leaf_first {
            a_stack.zip(b_stack).take(most).take_while(|(a, b)| a == b).count()
        } else if self.processes[a.label_set as usize] == self.processes[b.label_set as usize] {
            a_stack.rev().zip(b_stack.rev()).take(most).take_while(|(a, b)| a == b).count()
        } else {
            0
        }
    }

    fn items_after(&self, sample: &Sample, skipped: usize) -> impl Iterator<Item = u32> {
        self.elements(sample, skipped).map(|(number, position)| self.items[position.index()][number as usize])
    }

    /// The path's elements, from behind its first `skipped` locations.
    fn elements(&self, sample: &Sample, skipped: usize) -> impl Iterator<Item = (u32, Position)> {
        let is_leaf_first = self.is_leaf_first;
        let mut root = self.processes[sample.label_set as usize];
        if sample.stack.is_empty() {
            root.get_or_insert(self.table.frames.len() as u32);
        }
        let (root, locations) = match is_leaf_first {
            true => (root, &sample.stack[skipped..]),
            false => (root.filter(|_| skipped == 0), &sample.stack[..sample.stack.len() - skipped]),
        };
        let mut elements = root.into_iter().chain(self.table.frames_of(locations));
        let mut next = move || if is_leaf_first { elements.next_back() } else { elements.next() };
        let (mut ahead, mut is_first) = (next(), skipped == 0);
        std::iter::from_fn(move || {
            let number = std::mem::replace(&mut ahead, next())?;
            let (starts, ends) = (std::mem::take(&mut is_first), ahead.is_none());
            let (is_root, is_leaf) = if is_leaf_first { (ends, starts) } else { (starts, ends) };
            Some((number, Position { is_root, is_leaf }))
        })
    }
}
