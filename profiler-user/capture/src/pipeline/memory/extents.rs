//! The sampled ranges of one address space, each with its owner and the bytes that it stands for.

use std::collections::BTreeMap;

use profiler_common::memory::Span;

#[derive(Clone)]
struct Extent<T> {
    end: u64,
    /// It is spread evenly over the range.
    weight: u64,
    owner: T,
}

/// No two overlap.
pub struct Extents<T> {
    by_start: BTreeMap<u64, Extent<T>>,
}

impl<T> Default for Extents<T> {
    fn default() -> Self {
        Self { by_start: BTreeMap::new() }
    }
}

impl<T: Clone> Extents<T> {
    pub fn len(&self) -> usize {
        self.by_start.len()
    }

    pub fn weights(&self) -> impl Iterator<Item = (&T, u64)> {
        self.by_start.values().map(|extent| (&extent.owner, extent.weight))
    }

    /// For new pages. Whatever was known at their addresses must be gone.
    pub fn replace(&mut self, span: Span, weight: u64, owner: T) {
        self.take(span);
        self.by_start.insert(span.start, Extent { end: span.end, weight, owner });
    }

    /// For a range that is now resident as a whole. The pages that it had already keep their owners.
    pub fn fill(&mut self, span: Span, weight: u64, owner: &T) {
        let (known, mut gaps, mut start) = (self.take(span), Vec::new(), span.start);
        for (known_start, extent) in &known {
            gaps.push(Span { start, end: *known_start });
            start = extent.end;
        }
        gaps.push(Span { start, end: span.end });
        self.by_start.extend(known);
        let free_bytes = gaps.iter().map(|gap| gap.bytes()).sum();
        for gap in gaps.into_iter().filter(|gap| gap.bytes() > 0) {
            let weight = part_of(weight, gap.bytes(), free_bytes);
            self.by_start.insert(gap.start, Extent { end: gap.end, weight, owner: owner.clone() });
        }
    }

    /// What `to` is too short for is dropped.
    pub fn move_to(&mut self, from: Span, to: Span) {
        let moved = self.take(Span { end: from.end.min(from.start.saturating_add(to.bytes())), ..from });
        self.take(from);
        self.take(to);
        let shifted = |address: u64| address - from.start + to.start;
        for (start, extent) in moved {
            self.by_start.insert(shifted(start), Extent { end: shifted(extent.end), ..extent });
        }
    }

    /// Joins light neighbours in pairs. One of the two gets both weights, with a chance in proportion to its own, so
    /// every owner's sum stays right on average.
    pub fn thin(&mut self, random: &mut fastrand::Rng) {
        let mean = self.weights().map(|(_, weight)| weight).sum::<u64>() / self.len().max(1) as u64;
        let light = self.by_start.iter().filter(|(_, extent)| extent.weight <= 2 * mean);
        let light: Vec<_> = light.map(|(&start, extent)| (start, extent.weight)).collect();
        for &[(first, first_weight), (second, second_weight)] in light.as_chunks().0 {
            let weight = first_weight + second_weight;
            let (kept, dropped) =
                if random.u64(..weight.max(1)) < first_weight { (first, second) } else { (second, first) };
            self.by_start.remove(&dropped);
            self.by_start.entry(kept).and_modify(|extent| extent.weight = weight);
        }
    }

    /// Removes all that lies in the span, and returns it in order.
    fn take(&mut self, span: Span) -> Vec<(u64, Extent<T>)> {
        if span.bytes() == 0 {
            return Vec::new();
        }
        self.split_at(span.start);
        self.split_at(span.end);
        self.by_start.extract_if(span.start..span.end, |_, _| true).collect()
    }

    fn split_at(&mut self, address: u64) {
        let Some((&start, lower)) = self.by_start.range_mut(..address).next_back() else { return };
        if lower.end > address {
            let weight = part_of(lower.weight, lower.end - address, lower.end - start);
            let upper = Extent { weight, ..lower.clone() };
            (lower.end, lower.weight) = (address, lower.weight - weight);
            self.by_start.insert(address, upper);
        }
    }
}

pub fn part_of(weight: u64, part: u64, whole: u64) -> u64 {
    (u128::from(weight) * u128::from(part) / u128::from(whole)) as u64
}
