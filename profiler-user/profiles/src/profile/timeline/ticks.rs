//! Any number of ticks, kept on disk: appended in any order, and read back in the order of time.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::fs::File;
use std::io;
use std::ops::Range;
use std::os::unix::fs::FileExt;

use bytemuck::{Pod, Zeroable, cast_slice, cast_slice_mut};

/// Read or written at once: 16 KiB.
const BLOCK: usize = 512;
/// Sorted at once: 8 MiB.
const RUN: u64 = if cfg!(test) { 1000 } else { 1 << 18 };

#[repr(C)]
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Pod, Zeroable)]
pub struct Tick {
    /// The end of the time that it stands for. A recording's is on `CLOCK_MONOTONIC`.
    pub time_ns: u64,
    /// In the unit of the profile's default sample type.
    pub weight: u64,
    pub pid: u32,
    pub tid: u32,
    pub cpu: u32,
    /// The number in its sample's link.
    pub stack: u32,
}

#[derive(Debug, Default)]
pub struct TickLog(Ticks);

#[derive(Debug, Default)]
pub struct Ticks {
    /// Unlinked, and made only once a block is full. In the end it is sorted within each run.
    file: Option<File>,
    stored: u64,
    newest: Vec<Tick>,
    lost: u64,
    failure: Option<io::Error>,
}

impl TickLog {
    /// A tick that cannot be stored is counted.
    pub fn push(&mut self, tick: Tick) {
        let ticks = &mut self.0;
        ticks.newest.push(tick);
        if ticks.newest.len() == BLOCK {
            match ticks.store() {
                Ok(()) => ticks.stored += BLOCK as u64,
                Err(cause) => (ticks.lost, ticks.failure) = (ticks.lost + BLOCK as u64, Some(cause)),
            }
            ticks.newest.clear();
        }
    }

    pub fn finish(self) -> Ticks {
        let mut ticks = self.0;
        ticks.newest.sort_unstable();
        if let Err(cause) = ticks.sort_runs() {
            (ticks.lost, ticks.stored, ticks.failure) = (ticks.lost + ticks.stored, 0, Some(cause));
        }
        ticks
    }
}

impl Ticks {
    /// What to tell the user if some could not be stored.
    pub fn loss(&self) -> Option<String> {
        let (cause, folder) = (self.failure.as_ref()?, std::env::temp_dir());
        Some(format!("the times of {} samples could not be kept in {}: {cause}", self.lost, folder.display()))
    }

    pub fn each(&self, mut visit: impl FnMut(&Tick) -> io::Result<()>) -> io::Result<()> {
        // For each run, what is still on disk, and a block in memory with its next tick last.
        let mut runs: Vec<_> = self.runs().map(|run| (run, Vec::new())).collect();
        runs.push((0..0, self.newest.iter().rev().copied().collect()));
        let mut heads = BinaryHeap::new();
        let mut advance = |index: usize, heads: &mut BinaryHeap<_>| {
            let (rest, block) = &mut runs[index];
            if block.is_empty() && !rest.is_empty() {
                let end = rest.end.min(rest.start + BLOCK as u64);
                *block = self.load(std::mem::replace(&mut rest.start, end)..end)?;
                block.reverse();
            }
            heads.extend(block.pop().map(|tick| Reverse((tick, index))));
            io::Result::Ok(())
        };
        (0..=self.runs().count()).try_for_each(|index| advance(index, &mut heads))?;
        while let Some(Reverse((tick, index))) = heads.pop() {
            visit(&tick)?;
            advance(index, &mut heads)?;
        }
        Ok(())
    }

    fn store(&mut self) -> io::Result<()> {
        if self.file.is_none() {
            self.file = Some(tempfile::tempfile()?);
        }
        self.file()?.write_all_at(cast_slice(&self.newest), offset(self.stored))
    }

    fn sort_runs(&self) -> io::Result<()> {
        for run in self.runs() {
            let mut ticks = self.load(run.clone())?;
            if !ticks.is_sorted() {
                ticks.sort_unstable();
                self.file()?.write_all_at(cast_slice(&ticks), offset(run.start))?;
            }
        }
        Ok(())
    }

    fn runs(&self) -> impl Iterator<Item = Range<u64>> {
        (0..self.stored).step_by(RUN as usize).map(|start| start..self.stored.min(start + RUN))
    }

    fn load(&self, range: Range<u64>) -> io::Result<Vec<Tick>> {
        let mut ticks = vec![Tick::zeroed(); (range.end - range.start) as usize];
        self.file()?.read_exact_at(cast_slice_mut(&mut ticks), offset(range.start))?;
        Ok(ticks)
    }

    fn file(&self) -> io::Result<&File> {
        self.file.as_ref().ok_or(io::ErrorKind::NotFound.into())
    }
}

fn offset(index: u64) -> u64 {
    index * size_of::<Tick>() as u64
}

#[cfg(test)]
mod tests {
    use super::*;

    fn read_back(ticks: &Ticks) -> Vec<Tick> {
        let mut read = Vec::new();
        let visit = |tick: &Tick| {
            read.push(*tick);
            Ok(())
        };
        ticks.each(visit).unwrap();
        read
    }

    #[test]
    fn any_number_in_any_order_comes_back_sorted() {
        let mut random = fastrand::Rng::with_seed(5);
        for count in [0, 1, BLOCK as u32, 3700] {
            let tick = |stack| Tick { time_ns: random.u64(..900), stack, ..Tick::zeroed() };
            let mut pushed: Vec<_> = (0..count).map(tick).collect();
            let mut log = TickLog::default();
            pushed.iter().for_each(|&tick| log.push(tick));
            assert!(log.0.newest.len() < BLOCK);
            pushed.sort();
            assert_eq!(read_back(&log.finish()), pushed);
        }
    }

    #[test]
    fn what_a_full_disk_loses_is_counted() {
        let file = Some(File::options().write(true).open("/dev/full").unwrap());
        let mut log = TickLog(Ticks { file, ..Ticks::default() });
        (0..BLOCK + 3).for_each(|_| log.push(Tick::zeroed()));
        let ticks = log.finish();
        assert!(ticks.loss().unwrap().starts_with("the times of 512 samples could not be kept"));
        assert_eq!(read_back(&ticks).len(), 3);
    }
}
