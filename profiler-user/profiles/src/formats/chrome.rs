//! Chrome's Trace Event Format, which Perfetto and speedscope read.

use std::io::{self, Write};

use serde_json::json;

use super::spans::{Sink, Title, lay_out};
use crate::profile::timeline::{TimeScale, Timeline};

const BEGIN: char = 'B';
const END: char = 'E';

pub fn write(parts: &[Timeline], out: &mut impl Write) -> io::Result<()> {
    out.write_all(br#"{"traceEvents":["#)?;
    lay_out(parts, &mut Writer { out: &mut *out, separator: "", titles: Vec::new(), lanes: Vec::new() })?;
    out.write_all(b"\n]}\n")
}

struct Writer<W> {
    out: W,
    separator: &'static str,
    titles: Vec<Fields>,
    lanes: Vec<Lane>,
}

/// A title as the fields of an event, each with a comma in front.
struct Fields {
    /// An end repeats these, since speedscope finds its span by them.
    name_and_arguments: String,
    /// It holds the binary. speedscope would add an argument to the function's name.
    category: String,
}

struct Lane {
    pid: u32,
    tid: u32,
    /// Of its latest event.
    phase: char,
    time_ns: u64,
}

impl<W: Write> Writer<W> {
    fn start_event(&mut self, phase: char, lane: usize) -> io::Result<()> {
        let (separator, Lane { pid, tid, .. }) =
            (std::mem::replace(&mut self.separator, ","), &self.lanes[lane]);
        write!(self.out, "{separator}\n{{\"ph\":\"{phase}\",\"pid\":{pid},\"tid\":{tid}")
    }

    fn edge(&mut self, phase: char, lane: usize, time_ns: u64, title: u32) -> io::Result<()> {
        self.start_event(phase, lane)?;
        let latest = &mut self.lanes[lane];
        // speedscope guesses the order of a begin and an end that have one time, so they are set a nanosecond apart.
        // After two weeks of uptime it takes more for them to differ as floating-point microseconds.
        let step_ns = if latest.phase == phase { 0 } else { 1 + (time_ns >> 50) };
        (latest.phase, latest.time_ns) = (phase, time_ns.max(latest.time_ns.saturating_add(step_ns)));
        let Fields { name_and_arguments, category } = &self.titles[title as usize];
        let category = if phase == BEGIN { category } else { "" };
        let (whole, fraction) = (latest.time_ns / 1000, latest.time_ns % 1000);
        write!(self.out, ",\"ts\":{whole}.{fraction:03}{name_and_arguments}{category}}}")
    }
}

impl<W: Write> Sink for Writer<W> {
    fn start_part(&mut self, _: TimeScale, titles: Vec<Title>) {
        let fields = |Title { name, binary, arguments }| {
            let mut name_and_arguments = format!(",\"name\":{}", json!(name));
            if !arguments.is_empty() {
                name_and_arguments += &format!(",\"args\":{}", json!({ "arguments": arguments }));
            }
            let category = if binary.is_empty() { binary } else { format!(",\"cat\":{}", json!(binary)) };
            Fields { name_and_arguments, category }
        };
        self.titles = titles.into_iter().map(fields).collect();
    }

    fn add_lane(&mut self, pid: u32, tid: u32) {
        self.lanes.push(Lane { pid, tid, phase: BEGIN, time_ns: 0 });
    }

    fn name(&mut self, lane: usize, process: Option<&str>, thread: Option<&str>) -> io::Result<()> {
        for (kind, name) in [("process_name", process), ("thread_name", thread)] {
            if let Some(name) = name {
                self.start_event('M', lane)?;
                write!(self.out, ",\"ts\":0,\"name\":\"{kind}\",\"args\":{}}}", json!({ "name": name }))?;
            }
        }
        Ok(())
    }

    fn begin(&mut self, lane: usize, time_ns: u64, title: u32, _: &str) -> io::Result<()> {
        self.edge(BEGIN, lane, time_ns, title)
    }

    fn end(&mut self, lane: usize, time_ns: u64, title: u32) -> io::Result<()> {
        self.edge(END, lane, time_ns, title)
    }
}

#[cfg(test)]
mod tests {
    use profiler_testing::seeded;
    use proptest::prelude::*;
    use serde_json::Value;

    use super::*;
    use crate::profile::examples::{PERIOD, hostile_profile, sampled, with_waits};

    fn events(timeline: Timeline) -> Vec<Value> {
        let mut bytes = Vec::new();
        write(&[timeline], &mut bytes).unwrap();
        serde_json::from_slice::<Value>(&bytes).unwrap()["traceEvents"].as_array().unwrap().clone()
    }

    /// As `B main 10`, with times in milliseconds.
    fn edges(timeline: Timeline) -> Vec<String> {
        let edges = events(timeline).into_iter().filter(|event| event["ph"] != "M").map(|event| {
            let [phase, name] = ["ph", "name"].map(|key| event[key].as_str().unwrap());
            format!("{phase} {name} {:.0}", event["ts"].as_f64().unwrap() / 1e3)
        });
        edges.collect()
    }

    #[test]
    fn a_begin_never_has_the_time_of_an_end() {
        let events = events(sampled(&[("app", "a;f"), ("app", "f@libf.so")], &[(1, 8, 0), (2, 8, 1)]));
        assert_eq!(
            events[0],
            json!({"ph": "M", "pid": 7, "tid": 8, "ts": 0, "name": "process_name", "args": {"name": "app"}})
        );
        assert_eq!(events[5], json!({"ph": "E", "pid": 7, "tid": 8, "ts": 10_000.0, "name": "a"}));
        assert_eq!(
            events[6],
            json!({"ph": "B", "pid": 7, "tid": 8, "ts": 10_000.001, "name": "f", "cat": "libf.so"})
        );
    }

    #[test]
    fn a_wait_keeps_its_length_after_a_gap_and_after_a_tick_that_overlaps_it() {
        let after_gap = with_waits(&["f", "[sleeping]"], &[(10, 10, 0), (1300, 1000, 1)]);
        assert_eq!(edges(after_gap), ["B f 0", "E f 10", "B [sleeping] 300", "E [sleeping] 1300"]);
        let overlapped = with_waits(&["f", "[sleeping]"], &[(50, 50, 1), (51, 10, 0), (72, 20, 1)]);
        assert_eq!(edges(overlapped)[2..], ["B f 50", "E f 60", "B [sleeping] 60", "E [sleeping] 80"]);
    }

    #[test]
    fn overlapping_ticks_are_not_pushed_without_end() {
        let ticks: Vec<_> = (10..100).map(|time| (time, 10, 0)).collect();
        assert_eq!(edges(with_waits(&["f"], &ticks)), ["B f 0", "E f 139"]);
    }

    proptest! {
        #![proptest_config(seeded(100))]

        #[test]
        fn hostile_names_give_json_whose_spans_nest_and_keep_the_total(profile in hostile_profile()) {
            let periods = profile.total() / PERIOD;
            let (mut open, mut total_us) = (Vec::new(), 0.0);
            let mut events = events(Timeline::untimed(profile));
            events.sort_by_key(|event| (event["pid"].as_u64(), event["tid"].as_u64()));
            for event in events {
                if event["ph"] == "B" {
                    open.push(event);
                } else if event["ph"] == "E" {
                    let begin = open.pop().unwrap();
                    prop_assert_eq!(&begin["name"], &event["name"]);
                    if open.is_empty() {
                        total_us += event["ts"].as_f64().unwrap() - begin["ts"].as_f64().unwrap();
                    }
                }
            }
            prop_assert!(open.is_empty() && (total_us - (periods * PERIOD / 1000) as f64).abs() < 0.1);
        }
    }
}
