//! Turns ticks into spans: a frame stays open for as long as the thread's ticks follow on and have it.

use std::io;

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::lanes::{Lane, Lanes, Names, names_of};
use super::marks::mark_for;
use super::sink::{Sink, Title};
use crate::profile::timeline::Timeline;
use crate::profile::{FrameTable, printable};

/// A tick of the CPU clock stands for a whole period even in a thread that ran for less between two waits. To keep its
/// length it pushes what follows, by up to this many periods.
const MAX_DELAY_PERIODS: u64 = 4;

struct Thread<'a> {
    lane: Lane,
    names: Names<'a>,
    /// Frames, root first.
    open: Vec<u32>,
    end_ns: u64,
}

impl Thread<'_> {
    fn close_to(&mut self, depth: usize, sink: &mut impl Sink) -> io::Result<()> {
        self.open.drain(depth..).rev().try_for_each(|frame| sink.end(self.lane.index, self.end_ns, frame))
    }
}

pub fn lay_out(part: &Timeline, lanes: &mut Lanes, sink: &mut impl Sink) -> io::Result<()> {
    let (table, scale) = (FrameTable::new(&part.profile), part.time_scale());
    let (mark, period_ns) = (mark_for(scale), scale.period_ns.unwrap_or(u64::MAX));
    let max_delay_ns = if scale.weighs_waits { period_ns.saturating_mul(MAX_DELAY_PERIODS) } else { 0 };
    let unknown = table.frames.len() as u32;
    let frames = table.frames.iter().map(|frame| (&*frame.name, frame.binary)).chain([("[unknown]", "")]);
    let titles = frames.map(|(name, binary)| Title {
        name: printable(name).into(),
        binary: printable(binary).into(),
        arguments: String::new(),
    });
    sink.start_part(scale, titles.collect());

    let mut threads = IndexMap::<_, Thread, RandomState>::default();
    let mut stack = Vec::new();
    part.each_tick(|tick, sample, count| {
        // Every CPU has an idle task, and they all have the id 0.
        let tid = if (tick.pid, tick.tid) == (0, 0) { tick.cpu } else { tick.tid };
        let thread = threads.entry((tick.pid, tid)).or_insert_with(|| Thread {
            lane: lanes.add(tick.pid, tid, true, sink),
            names: [None; 2],
            open: Vec::new(),
            end_ns: 0,
        });
        stack.clear();
        stack.extend(table.stack(sample));
        if stack.is_empty() {
            stack.push(unknown);
        }

        // Ticks are never quite a period apart, least of all when the thread has moved to another CPU.
        let length_ns = scale.length_ns(tick, count);
        let start_ns = tick.time_ns.saturating_sub(length_ns).max(thread.end_ns);
        let follows_on = !thread.open.is_empty() && start_ns - thread.end_ns <= length_ns.min(period_ns) / 2;
        let start_ns = if follows_on { thread.end_ns } else { start_ns };
        let latest_ns = tick.time_ns.saturating_add(max_delay_ns);
        let end_ns = start_ns.saturating_add(length_ns).clamp(tick.time_ns, latest_ns).max(start_ns);

        let shared = thread.open.iter().zip(&stack).take_while(|(open, frame)| open == frame).count();
        let names = names_of(&part.profile, sample);
        thread.close_to(if follows_on && names == thread.names { shared } else { 0 }, sink)?;
        if std::mem::replace(&mut thread.names, names) != names {
            thread.lane.name(names, sink)?;
        }
        for &frame in &stack[thread.open.len()..] {
            sink.begin(thread.lane.index, start_ns, frame, if thread.open.is_empty() { &mark } else { "" })?;
            thread.open.push(frame);
        }
        thread.end_ns = end_ns;
        sink.sample(thread.lane.index, start_ns..end_ns, length_ns)
    })?;
    threads.into_values().try_for_each(|mut thread| thread.close_to(0, sink))
}
