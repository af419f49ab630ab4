use std::io;
use std::time::{Duration, Instant};

use profiler_profiles::examples::counts;
use profiler_profiles::formats::spall::read;
use profiler_profiles::timeline::{Events, Timeline};
use profiler_testing::largest_allocation;

use super::*;

fn written(clock: Clock, scale: Option<f64>, work: impl FnOnce(&Context)) -> Timeline {
    let file = tempfile::NamedTempFile::new().unwrap();
    work(&Context::new(file.reopen().unwrap(), clock, scale).unwrap());
    read(file, true).unwrap()
}

/// Of each lane's events.
fn times_ns(timeline: &Timeline) -> Vec<Vec<u64>> {
    let Events::Spans(spans) = &timeline.events else { panic!("it has no spans") };
    spans.lanes.iter().map(|lane| lane.edges.iter().map(|edge| edge.time_ns).collect()).collect()
}

#[test]
fn no_event_allocates_and_none_is_lost_between_threads() {
    let long = "é".repeat(300);
    let work = |context: &Context| {
        let buffer = context.buffer_for(1, rustix::thread::gettid().as_raw_nonzero().get() as u32, 0);
        let events = || {
            for _ in 0..500 {
                buffer.name_thread(&long);
                let _outer = buffer.span_with(&long, &long);
                drop(buffer.span("inner"));
            }
            buffer.flush().unwrap();
        };
        assert_eq!(largest_allocation(events), 0);
    };
    let both = |context: &Context| {
        std::thread::scope(|scope| {
            scope.spawn(|| work(context));
            work(context);
        });
    };
    let lanes = times_ns(&written(Clock::Monotonic, None, both));
    assert_eq!(lanes.iter().map(Vec::len).collect::<Vec<_>>(), [2000, 2000]);
}

#[test]
fn given_times_are_scaled_and_never_go_back() {
    let timeline = written(Clock::Raw, Some(2.5), |context| {
        let buffer = context.buffer();
        buffer.begin_at("a", "", 100);
        buffer.begin_at("b", "", 90);
        buffer.end_at(104);
        buffer.end_at(112);
        buffer.flush().unwrap();
        buffer.name_process("p");
        buffer.flush().unwrap();
        // As `exit` would.
        std::mem::forget(buffer);
    });
    assert_eq!(counts(&timeline.profile), [("p;a".into(), 20), ("p;a;b".into(), 10)].into());
    assert!(Context::new(io::sink(), Clock::Raw, Some(0.0)).is_err());
}

#[test]
fn every_clock_measures_a_span_in_nanoseconds() {
    const NAP: Duration = Duration::from_millis(10);
    for clock in [Clock::Monotonic, Clock::Raw, Clock::Cycles] {
        let (before_ns, mut outside) = (profiler_support::clock::monotonic_ns(), Duration::ZERO);
        let timeline = written(clock, None, |context| {
            let (buffer, started) = (context.buffer(), Instant::now());
            buffer.begin("nap", "");
            std::thread::sleep(NAP);
            buffer.end();
            outside = started.elapsed();
        });
        let times_ns = &times_ns(&timeline)[0];
        let length = Duration::from_nanos(times_ns[1] - times_ns[0]);
        assert!(length > NAP.mul_f64(0.98) && length < outside.mul_f64(1.02), "{clock:?}: {length:?}");
        assert!(
            clock != Clock::Monotonic
                || (before_ns..profiler_support::clock::monotonic_ns()).contains(&times_ns[0])
        );
    }
}

#[test]
fn a_failed_write_is_reported_by_every_flush() {
    let context = Context::new(io::Cursor::new([0; 40]), Clock::Monotonic, None).unwrap();
    let [one, other] = [1, 2].map(|tid| context.buffer_for(1, tid, 0));
    (0..100).for_each(|_| drop(one.span("lost")));
    assert_eq!(
        [&one, &other].map(|buffer| buffer.flush().unwrap_err().kind()),
        [io::ErrorKind::WriteZero; 2]
    );
}
