use std::collections::BTreeSet;
use std::os::fd::BorrowedFd;
use std::sync::mpsc::channel;
use std::sync::{Arc, Condvar, Mutex};
use std::time::Duration;

use anyhow::Result;
use profiler_common::record::{Count, StackKey};
use profiler_profiles::Blocklist;
use profiler_profiles::examples::counts;
use profiler_support::clock::monotonic_ns;
use rustix::event::{PollFd, PollFlags, Timespec, poll};

use super::host::LiveHost;
use super::recording::LiveSource;
use super::*;
use crate::pipeline::testing::{TestHost, at, finder, map, sample};
use crate::pipeline::{Batch, Config, Counters, Host, Record, Sampler, TickTotals};

const RING_RECORDS: usize = 4;

/// A source with a small ring, which counts what it has to drop as the kernel does.
#[derive(Default)]
struct Source {
    state: Mutex<State>,
    changed: Condvar,
}

#[derive(Default)]
struct State {
    ring: Vec<(u64, Record)>,
    totals: TickTotals,
    /// What each record claims to take of the queue.
    record_bytes: usize,
    is_queue_full: bool,
}

impl Source {
    fn produce(&self, record: Record) {
        let mut state = self.state.lock().unwrap();
        let (has_room, ticks) = (state.ring.len() < RING_RECORDS, u64::from(record.sample().is_some()));
        state.totals.ticks += ticks;
        if has_room {
            state.totals.taken += ticks;
            state.ring.push(at(monotonic_ns(), record));
        } else {
            state.totals.lost_ring_full += ticks;
        }
    }

    fn wait_until(&self, condition: impl Fn(&State) -> bool) {
        drop(self.changed.wait_while(self.state.lock().unwrap(), |state| !condition(state)));
    }
}

impl Sampler for Arc<Source> {
    fn start(&mut self) -> Result<usize> {
        Ok(1)
    }

    fn wait(&mut self, interrupt: BorrowedFd, _: Duration, can_read: bool) -> bool {
        self.state.lock().unwrap().is_queue_full = !can_read;
        self.changed.notify_all();
        let timeout = Timespec { tv_sec: 0, tv_nsec: 1_000_000 };
        poll(&mut [PollFd::from_borrowed_fd(interrupt, PollFlags::IN)], Some(&timeout)) == Ok(1)
    }

    fn read(&mut self) -> Batch {
        let mut state = self.state.lock().unwrap();
        let records = std::mem::take(&mut state.ring);
        Batch { bytes: records.len() * state.record_bytes, records, until_ns: monotonic_ns() }
    }

    fn stop(&mut self) {}

    fn read_rest(&mut self) -> Batch {
        self.read()
    }
}

impl Counters for Source {
    fn totals(&self) -> TickTotals {
        self.state.lock().unwrap().totals
    }

    fn drain(&self) -> Vec<(StackKey, Count)> {
        Vec::new()
    }
}

fn start(source: &Arc<Source>, host: impl Host + Send + 'static) -> Recording {
    let source = LiveSource {
        sampler: Box::new(source.clone()),
        counters: source.clone(),
        host: Box::new(host),
        saved_mappings: Default::default(),
        run_queue_wait_ns: Box::new(|_| None),
        kernel_bytes: 0,
    };
    Recording::of_source(source, Config { options: Options::at(99), ..Config::default() }, finder()).unwrap()
}

fn finish(mut stopped: Stopped, waits: bool) -> Slice {
    while waits && !stopped.wait(Duration::from_secs(1)) {}
    stopped.finish(&Blocklist::default(), &finder(), &BTreeSet::new())
}

/// Starts a recording whose pipeline hangs on its first file, until the returned value is dropped.
fn start_hung(source: &Arc<Source>) -> (Recording, impl Sized + use<>) {
    let ((hangs, has_hung), (release, released)) = (channel(), channel::<()>());
    let on_open = Box::new(move || _ = (hangs.send(()), released.recv()));
    let recording = start(source, TestHost { on_open: Some(on_open), ..TestHost::default() });
    source.produce(map(5, 0x1000, "/app"));
    source.produce(sample(5, "early", &[]).into());
    source.produce(sample(5, "app", &[0x1010]).into());
    has_hung.recv().unwrap();
    (recording, release)
}

#[test]
fn a_full_queue_leaves_samples_with_the_source_which_counts_what_it_drops() {
    let source = Arc::<Source>::default();
    let (recording, hang) = start_hung(&source);
    source.state.lock().unwrap().record_bytes = 1 << 30;
    source.produce(sample(5, "app", &[0x1020]).into());
    source.wait_until(|state| state.is_queue_full);
    (0..RING_RECORDS + 3).for_each(|_| source.produce(sample(5, "app", &[0x1030]).into()));
    drop(hang);
    let Slice { profile, stats, .. } = finish(recording.stop(), true);
    let expected = [("early;[truncated]", 1), ("app;app+0x10", 1), ("app;app+0x20", 1), ("app;app+0x30", 4)];
    assert_eq!(counts(&profile), expected.map(|(stack, count)| (stack.into(), count)).into());
    assert_eq!(
        (stats.kernel.ticks, stats.recorded, stats.kernel.lost_ring_full, stats.lost_unresolved),
        (10, 7, 3, 0)
    );
    assert_eq!((profile.metadata.notes.ticks, profile.metadata.notes.lost), (Some(10), Some(3)));
}

#[test]
fn a_pipeline_that_hangs_gives_up_what_it_has_and_the_rest_counts_as_lost() {
    let source = Arc::<Source>::default();
    let (recording, _hang) = start_hung(&source);
    source.produce(sample(5, "app", &[0x1020]).into());
    let Slice { profile, stats, .. } = finish(recording.stop(), false);
    assert_eq!(counts(&profile), [("early;[truncated]".into(), 1)].into());
    assert_eq!((stats.kernel.ticks, stats.recorded, stats.lost_unresolved), (3, 1, 2));
}

#[inline(never)]
fn function_to_name() -> u64 {
    function_to_name as *const () as u64
}

#[test]
fn slices_of_a_real_process_have_names_and_a_snapshot_takes_nothing_from_them() {
    let source = Arc::<Source>::default();
    let recording = start(&source, LiveHost::default());
    let produce = || source.produce(sample(std::process::id(), "test", &[function_to_name()]).into());
    let expect = |slice: Slice, samples| {
        let stack = "test;profiler_capture::record::tests::function_to_name";
        assert_eq!(counts(&slice.profile), [(stack.into(), samples)].into());
        assert_eq!((slice.stats.recorded, slice.stats.lost()), (samples as u64, 0));
    };
    let (slicer, blocklist) = (recording.slicer(), Blocklist::default());
    produce();
    // A cut waits only so long for names, and a busy machine may need longer for a debug build's.
    while slicer.snapshot(&blocklist, || false).is_some()
        && slicer.output.names.lock().unwrap().stalled_for().is_some()
    {}
    expect(slicer.snapshot(&blocklist, || false).unwrap().next_part().unwrap(), 1);
    produce();
    expect(slicer.cut(&blocklist, || false).unwrap(), 2);
    produce();
    expect(finish(recording.stop(), true), 1);
}
