//! Turns ticks into spans: a frame stays open for as long as the thread's ticks follow on and have it.

use std::borrow::Cow;
use std::io::{self, Write};

use foldhash::HashSet;
use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::layout::{Buffer, COUNT_MARK, CPU_MARK, Named, stream_header};
use crate::profile::timeline::{Events, Spans, Timeline};
use crate::profile::{FrameTable, Profile, Sample, printable};

const BUFFER_BYTES: usize = 256 << 10;
/// Of all threads' buffers together.
const MAX_BUFFERED_BYTES: usize = 32 << 20;
/// No thread's id is this large.
const TID_LIMIT: u32 = 1 << 22;
const SAMPLES_SUFFIX: &str = " (samples)";

/// Puts all parts on one timeline. A thread that is in several has a lane for each.
pub fn write(parts: &[Timeline], out: &mut impl Write) -> io::Result<()> {
    out.write_all(&stream_header(1.0))?;
    let mut taken = HashSet::default();
    // A program's own spans go first, to keep their threads' ids.
    let (sampled, own): (Vec<_>, Vec<_>) = parts.iter().partition(|part| is_sampled(part));
    own.into_iter().chain(sampled).try_for_each(|part| match &part.events {
        Events::Spans(spans) => write_spans(part, spans, &mut taken, out),
        _ => write_ticks(part, &mut taken, out),
    })
}

/// Samples that were read from a Spall file are spans too.
fn is_sampled(part: &Timeline) -> bool {
    !matches!(part.events, Events::Spans(_)) || part.time_scale().is_counted
}

/// A lane's id: the thread's own, if that is free.
fn claim(taken: &mut HashSet<(u32, u32)>, pid: u32, tid: u32) -> u32 {
    let mut id = tid;
    while !taken.insert((pid, id)) {
        id = id.wrapping_add(if id < TID_LIMIT { TID_LIMIT } else { 1 });
    }
    id
}

fn names<'a>(profile: &'a Profile, sample: &Sample) -> [Option<&'a str>; 2] {
    ["comm", "thread"].map(|key| profile.text_label(sample, key))
}

fn write_names(buffer: &mut Buffer, [process, thread]: [Option<&str>; 2], suffix: &str) {
    if let Some(process) = process {
        buffer.name(Named::Process, &printable(process));
    }
    if let Some(thread) = thread.or(process) {
        buffer.name(Named::Thread, &(printable(thread) + suffix));
    }
}

fn write_spans(
    part: &Timeline,
    spans: &Spans,
    taken: &mut HashSet<(u32, u32)>,
    out: &mut impl Write,
) -> io::Result<()> {
    // A blocklist leaves no row for what it removes. One name may be in a blocked binary and in another.
    let (profile, is_from_samples) = (&part.profile, is_sampled(part));
    let frames = profile.locations.iter().flat_map(|location| {
        let binary = profile.mapping_of(location).map_or("", |mapping| &mapping.path);
        location.lines.iter().map(move |line| (&*profile.functions[line.function as usize].name, binary))
    });
    let kept: HashSet<_> = frames.collect();
    let titles = spans.titles.iter().map(|(name, arguments)| {
        let (mark, binary) = split_mark(arguments);
        // The arguments of a program's own spans name no binary.
        let is_kept = kept.contains(&(name, binary)) || !is_from_samples && kept.contains(&(name, ""));
        (mark, is_kept.then(|| (printable(name), printable(binary))))
    });
    let titles: Vec<_> = titles.collect();
    let (samples, suffix) = (part.linked_samples(), if is_from_samples { SAMPLES_SUFFIX } else { "" });
    for (lane, link) in spans.lanes.iter().zip(0..) {
        let Some(sample) = samples.get(&link) else { continue };
        let id = claim(taken, lane.pid, lane.tid);
        let mut buffer = Buffer::new(lane.pid, id, 0);
        write_names(&mut buffer, names(&part.profile, sample), if id == lane.tid { "" } else { suffix });
        // Whether each open span is written, how many are, and the outermost one's mark.
        let (mut open, mut depth, mut mark) = (Vec::new(), 0, "");
        for edge in &lane.edges {
            match edge.title.map(|title| &titles[title as usize]) {
                Some((own_mark, title)) => {
                    if open.is_empty() {
                        mark = own_mark;
                    }
                    open.push(title.is_some());
                    if let Some((name, rest)) = title {
                        // If the outermost span is blocked, the next one must say that these are samples.
                        let mark = if depth == 0 { mark } else { own_mark };
                        buffer.begin(edge.time_ns, name, &[mark, rest].concat());
                        depth += 1;
                    }
                }
                None if open.pop() == Some(true) => {
                    buffer.end(edge.time_ns);
                    depth -= 1;
                }
                None => {}
            }
            if buffer.size() > BUFFER_BYTES {
                buffer.drain(|bytes| out.write_all(bytes))?;
            }
        }
        buffer.drain(|bytes| out.write_all(bytes))?;
    }
    Ok(())
}

/// The mark with its space, which may be empty, and the rest of a span's arguments.
fn split_mark(arguments: &str) -> (&str, &str) {
    let is_marked = arguments.starts_with(CPU_MARK) || arguments.starts_with(COUNT_MARK);
    arguments.split_at(arguments.find(' ').filter(|_| is_marked).map_or(0, |at| at + 1))
}

struct Lane<'a> {
    buffer: Buffer,
    /// Tells it from the lane that has the same thread in an earlier part.
    suffix: &'static str,
    names: [Option<&'a str>; 2],
    /// Frames, root first.
    open: Vec<u32>,
    end_ns: u64,
}

impl Lane<'_> {
    fn close_to(&mut self, depth: usize) {
        self.open.drain(depth..).for_each(|_| self.buffer.end(self.end_ns));
    }
}

fn write_ticks(part: &Timeline, taken: &mut HashSet<(u32, u32)>, out: &mut impl Write) -> io::Result<()> {
    let (table, time_scale) = (FrameTable::new(&part.profile), part.time_scale());
    let mark = match time_scale.period_ns {
        _ if !time_scale.weighs_time => format!("{COUNT_MARK}{} ", time_scale.drawn_ns),
        Some(period_ns) => format!("{CPU_MARK}{period_ns} "),
        None => String::new(),
    };
    let titles = table.frames.iter().map(|frame| (printable(&frame.name), printable(frame.binary)));
    let titles: Vec<(Cow<str>, Cow<str>)> = titles.chain([("[unknown]".into(), "".into())]).collect();
    let mut lanes = IndexMap::<_, Lane, RandomState>::default();
    let (mut stack, mut buffered) = (Vec::new(), 0);
    part.each_tick(|tick, sample, count| {
        // Every CPU has an idle task, and they all have the id 0.
        let tid = if (tick.pid, tick.tid) == (0, 0) { tick.cpu } else { tick.tid };
        let lane = lanes.entry((tick.pid, tid)).or_insert_with(|| {
            let id = claim(taken, tick.pid, tid);
            let suffix = if id == tid { "" } else { SAMPLES_SUFFIX };
            Lane {
                buffer: Buffer::new(tick.pid, id, 0),
                suffix,
                names: [None; 2],
                open: Vec::new(),
                end_ns: 0,
            }
        });
        let size_before = lane.buffer.size();
        stack.clear();
        stack.extend(table.stack(sample));
        if stack.is_empty() {
            stack.push(titles.len() as u32 - 1);
        }

        // Ticks are never quite a period apart, least of all when the thread has moved to another CPU.
        let length_ns = time_scale.length_ns(tick, count);
        let start_ns = tick.time_ns.saturating_sub(length_ns).max(lane.end_ns);
        let follows_on = !lane.open.is_empty() && start_ns - lane.end_ns <= length_ns / 2;
        let start_ns = if follows_on { lane.end_ns } else { start_ns };
        let shared = lane.open.iter().zip(&stack).take_while(|(open, frame)| open == frame).count();
        let names = names(&part.profile, sample);
        lane.close_to(if follows_on && names == lane.names { shared } else { 0 });
        if std::mem::replace(&mut lane.names, names) != names {
            // Each name would move all that the buffer holds.
            if lane.buffer.has_spans() {
                lane.buffer.drain(|bytes| out.write_all(bytes))?;
            }
            write_names(&mut lane.buffer, names, lane.suffix);
        }
        for &frame in &stack[lane.open.len()..] {
            let (name, binary) = &titles[frame as usize];
            let arguments =
                if lane.open.is_empty() { format!("{mark}{binary}").into() } else { Cow::from(&**binary) };
            lane.buffer.begin(start_ns, name, &arguments);
            lane.open.push(frame);
            if lane.buffer.size() > BUFFER_BYTES {
                lane.buffer.drain(|bytes| out.write_all(bytes))?;
            }
        }
        lane.end_ns = tick.time_ns.max(start_ns);

        buffered += lane.buffer.size().saturating_sub(size_before);
        if buffered > MAX_BUFFERED_BYTES {
            buffered = 0;
            for lane in lanes.values_mut() {
                lane.buffer.drain(|bytes| out.write_all(bytes))?;
                lane.buffer.release_memory();
            }
        }
        Ok(())
    })?;
    lanes.into_values().try_for_each(|mut lane| {
        lane.close_to(0);
        lane.buffer.drain(|bytes| out.write_all(bytes))
    })
}
