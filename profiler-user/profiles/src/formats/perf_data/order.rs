//! Puts records in the order of time. perf writes one CPU's buffer after another, in rounds, and a record
//! is never older than all those of the round before the last.

use std::collections::BTreeMap;

/// Past this, the oldest go out early.
const MAX_BYTES: usize = 512 << 20;

pub struct RawRecord {
    pub offset: u64,
    pub event: usize,
    pub kind: u32,
    pub misc: u16,
    pub body: Vec<u8>,
}

#[derive(Default)]
pub struct Sorter {
    /// By time and arrival.
    held: BTreeMap<(u64, u64), RawRecord>,
    arrivals: u64,
    bytes: usize,
    newest_ns: u64,
    newest_in_last_round_ns: u64,
    settled_ns: u64,
}

impl Sorter {
    pub fn push(&mut self, time_ns: u64, record: RawRecord) {
        self.arrivals += 1;
        self.bytes += record.size();
        self.newest_ns = self.newest_ns.max(time_ns);
        self.held.insert((time_ns, self.arrivals), record);
    }

    pub fn end_round(&mut self) {
        self.settled_ns = std::mem::replace(&mut self.newest_in_last_round_ns, self.newest_ns);
    }

    pub fn end(&mut self) {
        self.settled_ns = u64::MAX;
    }

    /// The oldest, if no older one can come.
    pub fn pop(&mut self) -> Option<RawRecord> {
        let oldest = self.held.first_entry()?;
        let record =
            (oldest.key().0 <= self.settled_ns || self.bytes > MAX_BYTES).then(|| oldest.remove())?;
        self.bytes -= record.size();
        Some(record)
    }
}

impl RawRecord {
    fn size(&self) -> usize {
        self.body.len() + 2 * size_of::<Self>()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_record_waits_for_the_round_after_its_own() {
        let mut order = Sorter::default();
        let mut round = |times: &[u64]| -> Vec<u64> {
            for &offset in times {
                order.push(offset, RawRecord { offset, event: 0, kind: 0, misc: 0, body: Vec::new() });
            }
            if times.is_empty() {
                order.end()
            } else {
                order.end_round()
            }
            std::iter::from_fn(|| order.pop()).map(|record| record.offset).collect()
        };
        assert_eq!([round(&[5, 0, 2]), round(&[7, 3]), round(&[])], [vec![0], vec![2, 3, 5], vec![7]]);
    }
}
