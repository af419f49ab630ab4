//! What unit tests share.

pub mod receiver;

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::panic::PanicHookInfo;

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed};

pub fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(99), failure_persistence: None, ..Config::default() }
}

/// A fresh folder with the files that a shell script makes there.
#[track_caller]
pub fn built(script: &str) -> tempfile::TempDir {
    let folder = tempfile::tempdir().unwrap();
    let status = std::process::Command::new("sh").args(["-ec", script]).current_dir(&folder).status();
    assert!(status.unwrap().success(), "{script}");
    folder
}

/// Words to overwrite, and perhaps a place to cut.
#[derive(Debug)]
pub struct Damage(Vec<(Index, Vec<u8>)>, Option<Index>);

pub fn damage() -> impl Strategy<Value = Damage> {
    let huge = prop::sample::select(vec![vec![0xff; 8], vec![0xff, 0xff, 0xff, 0x7f], vec![0; 4]]);
    let bytes = prop_oneof![prop::collection::vec(any::<u8>(), 1..9), huge];
    let edits = prop::collection::vec((any::<Index>(), bytes), 1..8);
    (edits, prop::option::weighted(0.15, any::<Index>())).prop_map(|(edits, cut)| Damage(edits, cut))
}

impl Damage {
    /// Does it within `part`.
    pub fn apply(&self, whole: &[u8], part: std::ops::Range<usize>) -> Vec<u8> {
        let mut bytes = whole.to_vec();
        for (place, new) in &self.0 {
            let from = part.start + place.index(part.len());
            bytes[from..].iter_mut().zip(new).for_each(|(old, new)| *old = *new);
        }
        bytes.truncate(self.1.map_or(usize::MAX, |cut| part.start + cut.index(part.len())));
        bytes
    }
}

thread_local! {
    static LARGEST_ALLOCATION: Cell<usize> = const { Cell::new(0) };
    static OWN_PANICS: Cell<usize> = const { Cell::new(0) };
}

/// Fails if `work` panics in our code, even where that is caught, or asks for 64 MiB at once.
#[track_caller]
pub fn expect_calm(work: impl FnOnce()) {
    LARGEST_ALLOCATION.set(0);
    OWN_PANICS.set(0);
    work();
    assert_eq!(OWN_PANICS.get(), 0);
    assert!(LARGEST_ALLOCATION.get() < 64 << 20, "{} bytes were asked for", LARGEST_ALLOCATION.get());
}

/// The most bytes that `work` asks for at once on this thread.
pub fn largest_allocation(work: impl FnOnce()) -> usize {
    LARGEST_ALLOCATION.set(0);
    work();
    LARGEST_ALLOCATION.get()
}

pub fn note_panic(panic: &PanicHookInfo) {
    if panic.location().is_some_and(|place| place.file().starts_with("profiler-")) {
        eprintln!("{panic}");
        OWN_PANICS.set(OWN_PANICS.get() + 1);
    }
}

struct Watched;

#[global_allocator]
static ALLOCATOR: Watched = Watched;

// SAFETY: every call is passed on to the system's allocator unchanged.
unsafe impl GlobalAlloc for Watched {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        LARGEST_ALLOCATION.set(LARGEST_ALLOCATION.get().max(layout.size()));
        // SAFETY: the caller's promises are the ones needed.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        // SAFETY: the caller's promises are the ones needed.
        unsafe { System.dealloc(pointer, layout) }
    }
}
