//! Running the step on a stack in user space.

use std::cell::RefCell;

use bytemuck::Zeroable;
use profiler_common::runtime::v8::{CODE_SLOTS, CodeCache, CodeSearch, Frame, Step, Stepper};
use profiler_common::runtime::{Memory, SampledThread};
use profiler_common::unwind::{Cursor, Site};

use super::heap::Heap;
use crate::runtimes::runtime::Instance;

const PAGE_BYTES: usize = 4096;

/// It is empty until it is needed.
#[derive(Default)]
pub struct CodeSlots(Vec<u64>);

impl CodeCache for CodeSlots {
    fn get(&self, slot: u32) -> u64 {
        self.0.get(slot as usize).copied().unwrap_or(0)
    }

    fn set(&mut self, slot: u32, value: u64) {
        self.0.resize(CODE_SLOTS, 0);
        self.0[slot as usize] = value;
    }
}

pub fn step(
    instance: &Instance,
    thread: &dyn SampledThread,
    site: Site,
    cursor: &Cursor,
    slots: &mut CodeSlots,
) -> Option<Step> {
    let mut frame = Frame::zeroed();
    if !frame.read(thread, cursor) {
        return None;
    }
    let heap = Heap { memory: instance.memory, layout: instance.settings() };
    let (mut search, is_generated) = (CodeSearch::zeroed(), site.binary().is_none());
    if is_generated && search.begin(&heap, slots, [instance.image.0, instance.time_ns, cursor.address()]) {
        let buffered = LastPage { memory: instance.memory, page: RefCell::default() };
        while search.advance(&Heap { memory: &buffered, layout: heap.layout }) {}
        search.finish(slots);
    }
    let (code, frame) = (&search.found, &frame);
    Some(Stepper { heap, thread, cursor, code, is_generated, is_heap_as_sampled: false, frame }.step())
}

/// Saves a search a system call for each word.
struct LastPage<'a> {
    memory: &'a dyn Memory,
    /// Its address, and its bytes unless it could not be read.
    page: RefCell<(u64, Vec<u8>)>,
}

impl Memory for LastPage<'_> {
    fn read(&self, at: u64, into: &mut [u8]) -> bool {
        let (address, bytes) = &mut *self.page.borrow_mut();
        let offset = at as usize % PAGE_BYTES;
        if offset + into.len() > PAGE_BYTES {
            return self.memory.read(at, into);
        }
        if *address != at - offset as u64 {
            *address = at - offset as u64;
            bytes.resize(PAGE_BYTES, 0);
            if !self.memory.read(*address, bytes) {
                bytes.clear();
            }
        }
        bytes.get(offset..offset + into.len()).map(|part| into.copy_from_slice(part)).is_some()
    }
}
