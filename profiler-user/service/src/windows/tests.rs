//! The scheduler as a whole, with a source that needs no kernel.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicI64, Ordering};
use std::time::Duration;

use profiler_profiles::Profile;
use profiler_profiles::examples::{counts, recording};
use profiler_profiles::formats::read_pprof;

use super::*;
use crate::store::tests::{ROOMY, window};
use crate::store::{ALL_TIME, Store, list};
use crate::web::Metrics;

/// Gives three slices of one sample each, and is then stuck.
#[derive(Default)]
struct ThreeSlices {
    cuts: AtomicI64,
    first_windows: AtomicI64,
}

impl SliceSource for ThreeSlices {
    fn cut(&self, _: &dyn Fn() -> bool) -> Option<Profile> {
        let number = self.cuts.fetch_add(1, Ordering::Relaxed);
        (number < 3).then(|| window(10 * number, &[("app", "main", 1)]))
    }

    fn snapshot(&self, _: &dyn Fn() -> bool, append: Append) -> io::Result<()> {
        append(&recording(&[("app", "main", 7)]))
    }

    fn count_truncated(&self, _: SumKind, _: &Profile) -> u64 {
        panic!("there is no memory limit")
    }

    fn first_window_ended(&self) {
        self.first_windows.fetch_add(1, Ordering::Relaxed);
    }

    fn memory_limit(&self) -> Option<u64> {
        None
    }

    fn free_memory(&self) -> u64 {
        1 << 30
    }

    fn metrics(&self, _: &mut Metrics) {}
}

#[test]
fn each_slice_reaches_the_store_and_the_total_even_if_the_source_gets_stuck() {
    let (folder, source) = (tempfile::tempdir().unwrap(), Arc::new(ThreeSlices::default()));
    let store = Some(Store::open(folder.path(), ROOMY, None).unwrap());
    let plan = WindowPlan {
        interval: Duration::from_millis(1),
        sinks: SinkPlan { exporter: None, store, listener: None, host: None },
        user_labels: Vec::new(),
        total: Some(TotalPlan { spill_file: None, profile_copies: 1 }),
    };
    let mut scheduler = Scheduler::start(source.clone(), Some(plan), None).unwrap();
    tokio::runtime::Builder::new_current_thread().build().unwrap().block_on(scheduler.failure());
    assert!(scheduler.stop(Duration::from_secs(30)) && scheduler.has_windows());
    let total = scheduler.finish(window(30, &[("app", "last", 2)]));
    assert_eq!(counts(&total), [("app;last".into(), 2), ("app;main".into(), 3)].into());
    assert_eq!(list(folder.path(), ALL_TIME).unwrap().len(), 4);
    assert_eq!(source.first_windows.load(Ordering::Relaxed), 1);
}

#[test]
fn a_checkpoint_goes_to_the_first_folder_that_works_and_outlasts_an_interrupted_one() {
    let folder = tempfile::tempdir().unwrap();
    let checkpoint = Checkpoint::new(&[folder.path().join("missing"), folder.path().into()], None);
    let saved = || {
        let files =
            folder.path().read_dir().unwrap().map(|file| std::fs::read(file.unwrap().path()).unwrap());
        files.map(|bytes| counts(&read_pprof(&bytes).unwrap())["app;main"]).collect::<Vec<_>>()
    };
    checkpoint.save(&|append| ThreeSlices::default().snapshot(&|| false, append));
    checkpoint.save(&|_| Err(io::ErrorKind::Interrupted.into()));
    assert_eq!(saved(), [7]);
    checkpoint.remove();
    assert!(saved().is_empty());
}
