//! Lays out the spans that were read from a file, without those that a blocklist or a filter has removed.

use std::io;

use foldhash::HashSet;

use super::lanes::{Lanes, names_of};
use super::marks::split_mark;
use super::sink::{Sink, Title};
use crate::profile::printable;
use crate::profile::timeline::{Edge, Spans, Timeline};

/// A saved title's mark, and its index among those that are kept.
type Kept<'a> = (&'a str, Option<u32>);

pub fn lay_out(part: &Timeline, spans: &Spans, lanes: &mut Lanes, sink: &mut impl Sink) -> io::Result<()> {
    let is_sampled = part.is_sampled();
    let (kept, titles) = kept_titles(part, spans, is_sampled);
    sink.start_part(part.time_scale(), titles);
    let samples = part.linked_samples();
    for (saved, link) in spans.lanes.iter().zip(0..) {
        let Some(sample) = samples.get(&link) else { continue };
        let lane = lanes.add(saved.pid, saved.tid, is_sampled, sink);
        lane.name(names_of(&part.profile, sample), sink)?;
        lay_out_lane(lane.index, &saved.edges, &kept, sink)?;
    }
    Ok(())
}

fn kept_titles<'a>(part: &Timeline, spans: &'a Spans, is_sampled: bool) -> (Vec<Kept<'a>>, Vec<Title>) {
    // A blocklist leaves no row for what it removes. One name may be in a blocked binary and in another.
    let profile = &part.profile;
    let frames = profile.locations.iter().flat_map(|location| {
        let binary = profile.mapping_of(location).map_or("", |mapping| &mapping.path);
        location.lines.iter().map(move |line| (&*profile.functions[line.function as usize].name, binary))
    });
    let frames: HashSet<_> = frames.collect();
    let (mut kept, mut titles) = (Vec::new(), Vec::new());
    for (name, arguments) in &spans.titles {
        let (mark, rest) = split_mark(arguments);
        let (binary, arguments) = if frames.contains(&(name, rest)) {
            (rest, "")
        } else if !is_sampled && frames.contains(&(name, "")) {
            // The arguments of a program's own spans name no binary.
            ("", rest)
        } else {
            kept.push((mark, None));
            continue;
        };
        kept.push((mark, Some(titles.len() as u32)));
        let [name, binary, arguments] = [name, binary, arguments].map(|text| printable(text).into_owned());
        titles.push(Title { name, binary, arguments });
    }
    (kept, titles)
}

fn lay_out_lane(lane: usize, edges: &[Edge], kept: &[Kept], sink: &mut impl Sink) -> io::Result<()> {
    // The open spans' titles, how many of them are kept, and the outermost one's mark.
    let (mut open, mut depth, mut mark) = (Vec::new(), 0, "");
    let mut earlier_ns = 0;
    for &Edge { time_ns, title } in edges {
        if depth > 0 && time_ns > earlier_ns {
            sink.sample(lane, earlier_ns..time_ns, time_ns - earlier_ns)?;
        }
        earlier_ns = time_ns;
        if let Some((own_mark, title)) = title.map(|title| kept[title as usize]) {
            if open.is_empty() {
                mark = own_mark;
            }
            open.push(title);
            if let Some(title) = title {
                // If the outermost span is blocked, the next one must say that these are samples.
                sink.begin(lane, time_ns, title, if depth == 0 { mark } else { own_mark })?;
                depth += 1;
            }
        } else if let Some(title) = open.pop().flatten() {
            sink.end(lane, time_ns, title)?;
            depth -= 1;
        }
    }
    Ok(())
}
