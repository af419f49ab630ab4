//! Gives each lane an id of its own, and a name.

use std::io;

use foldhash::HashSet;

use super::sink::Sink;
use crate::profile::{Profile, Sample, printable};

/// No thread's id is this large.
const TID_LIMIT: u32 = 1 << 22;
const SAMPLES_SUFFIX: &str = " (samples)";

/// A process's name and a thread's.
pub type Names<'a> = [Option<&'a str>; 2];

pub fn names_of<'a>(profile: &'a Profile, sample: &Sample) -> Names<'a> {
    ["comm", "thread"].map(|key| profile.text_label(sample, key))
}

#[derive(Default)]
pub struct Lanes {
    taken: HashSet<(u32, u32)>,
}

#[derive(Clone, Copy)]
pub struct Lane {
    pub index: usize,
    /// Tells it from the lane that has the same thread in an earlier part.
    suffix: &'static str,
}

impl Lanes {
    /// The lane gets the thread's own id, if that is free.
    pub fn add(&mut self, pid: u32, tid: u32, is_sampled: bool, sink: &mut impl Sink) -> Lane {
        let (index, mut id) = (self.taken.len(), tid);
        while !self.taken.insert((pid, id)) {
            id = id.wrapping_add(if id < TID_LIMIT { TID_LIMIT } else { 1 });
        }
        sink.add_lane(pid, id);
        Lane { index, suffix: if is_sampled && id != tid { SAMPLES_SUFFIX } else { "" } }
    }
}

impl Lane {
    pub fn name(self, [process, thread]: Names, sink: &mut impl Sink) -> io::Result<()> {
        let thread = thread.or(process).map(|thread| printable(thread) + self.suffix);
        sink.name(self.index, process.map(printable).as_deref(), thread.as_deref())
    }
}
