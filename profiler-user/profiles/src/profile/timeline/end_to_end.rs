//! Makes up times for a profile that has none: thread after thread, and in each the stacks sorted by name.

use std::io;

use foldhash::HashSet;

use super::scale::TimeScale;
use super::ticks::Tick;
use crate::profile::{FrameTable, Profile, Sample};

pub fn each_tick<'a>(
    profile: &'a Profile,
    mut visit: impl FnMut(&Tick, &'a Sample, u64) -> io::Result<()>,
) -> io::Result<()> {
    let table = FrameTable::new(profile);
    let owner = |sample| ["comm", "pid", "thread", "tid"].map(|key| profile.text_label(sample, key));
    let names = |sample| table.stack(sample).map(|frame| &table.frames[frame as usize].name);
    let mut samples: Vec<_> = profile.samples.iter().map(|sample| (owner(sample), sample)).collect();
    samples.sort_by(|one, other| one.0.cmp(&other.0).then_with(|| names(one.1).cmp(names(other.1))));

    let time_scale = TimeScale::new(profile);
    let mut ids = Ids::default();
    let mut time_ns = 0u64;
    for process in samples.chunk_by(|one, next| one.0[..2] == next.0[..2]) {
        let wanted = process[0].0[1].and_then(|pid| pid.parse().ok());
        let pid = ids.take(wanted);
        for thread in process.chunk_by(|one, next| one.0 == next.0) {
            let [comm, _, name, tid] = thread[0].0;
            let tid = tid.and_then(|tid| tid.parse().ok());
            let is_first = name.or(comm) == comm && tid.is_none_or(|tid| Some(tid) == wanted);
            let tid = if is_first { pid } else { ids.take(tid) };
            for (_, sample) in thread {
                let (count, weight) = time_scale.count_and_weight(sample);
                if count > 0 {
                    let mut tick = Tick { time_ns, weight, pid, tid, cpu: 0, stack: 0 };
                    time_ns = time_ns.saturating_add(time_scale.length_ns(&tick, count));
                    tick.time_ns = time_ns;
                    visit(&tick, sample, count)?;
                }
            }
        }
    }
    Ok(())
}

/// Processes of several hosts may have had the same PID, and so may a program and the one that it ran.
#[derive(Default)]
struct Ids {
    taken: HashSet<u32>,
    last_made_up: u32,
}

impl Ids {
    fn take(&mut self, wanted: Option<u32>) -> u32 {
        let mut id = wanted.filter(|&id| id as i32 > 0);
        loop {
            if let Some(id) = id.filter(|&id| self.taken.insert(id)) {
                return id;
            }
            self.last_made_up += 1;
            id = Some(self.last_made_up);
        }
    }
}
