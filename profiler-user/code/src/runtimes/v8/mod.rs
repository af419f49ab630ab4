//! V8, as Node 18 to 26 have it.

mod bytecode_sizes;
mod dispatch;
mod function;
mod heap;
mod layouts;
mod listing;
mod maglev;
mod positions;
mod recognize;
mod script;
mod source_map;
mod strings;
#[cfg(test)]
mod tests;
mod unwind;

use std::cell::RefCell;
use std::ops::Range;

use foldhash::HashSet;
use profiler_common::address::Address;
use profiler_common::record::ImageKey;
use profiler_common::runtime::v8::{ID, Label, Subject};
use profiler_common::runtime::{ProcessSettings, RuntimeBinary, RuntimeFrame, SampledThread, Unwound};
use profiler_common::unwind::{Cursor, Site};
use profiler_profiles::Function;
use profiler_support::cache::Cache;
use profiler_support::prehashed::Prehashed;

use self::bytecode_sizes::SizeTables;
use self::heap::Heap;
use self::listing::{Listing, Reader};
use self::recognize::Build;
use self::script::Scripts;
use self::unwind::CodeSlots;
use super::runtime::{
    Instance, Runtime, RuntimeKind, SharedFunction, Unsupported, process_settings, settings_of,
    unknown_function,
};
use crate::binary::Binary;

const MAX_LISTING_BYTES: usize = 16 << 20;

pub const V8: RuntimeKind = RuntimeKind {
    id: ID,
    mapping: "[v8]",
    program: "on_v8",
    unwinds: true,
    lists_frames: false,
    is_dispatch: dispatch::is_dispatch,
    is_trampoline: |_| false,
    new: || Box::new(Engine::new()),
};

struct Engine {
    listings: Cache<(ImageKey, Subject), Listing>,
    scripts: Scripts,
    size_tables: RefCell<SizeTables>,
    code_slots: CodeSlots,
    regexp: SharedFunction,
}

impl Engine {
    fn new() -> Self {
        Self {
            listings: Cache::weighted(MAX_LISTING_BYTES, |_, listing| listing.bytes()),
            scripts: Scripts::default(),
            size_tables: RefCell::default(),
            code_slots: CodeSlots::default(),
            // A pattern may be made of the application's data, so it is not read.
            regexp: Prehashed::new(Function::named("RegExp")).into(),
        }
    }

    /// `None` if the process no longer has the subject.
    fn listing(&mut self, instance: &Instance, subject: Subject) -> Option<&Listing> {
        let key = (instance.image, subject);
        if self.listings.peek(&key).is_some() {
            return self.listings.get(&key);
        }
        let build: &Build = settings_of(instance.binary);
        let mut reader = Reader {
            heap: &Heap { memory: instance.memory, layout: &build.layout },
            instance,
            scripts: &mut self.scripts,
            sizes: self.size_tables.get_mut().get(build.size_table),
            script_bytes: Default::default(),
        };
        let listing = reader.read(subject)?;
        Some(self.listings.insert(key, listing))
    }
}

impl Runtime for Engine {
    fn recognize(&self, binary: &Binary) -> Result<Option<RuntimeBinary>, Unsupported> {
        recognize::recognize(binary, &mut self.size_tables.borrow_mut()).map_err(Unsupported)
    }

    fn attach(&mut self, instance: &Instance) -> Result<Option<ProcessSettings>, Unsupported> {
        // It needs nothing from the process yet, but a read shows whether it will be allowed to.
        instance.memory.word(instance.load_bias, 0);
        Ok(Some(process_settings(&settings_of::<Build>(instance.binary).layout)))
    }

    fn describe(
        &mut self,
        instance: Option<&Instance>,
        frame: RuntimeFrame,
        add: &mut dyn FnMut(SharedFunction, u32),
    ) {
        match (Label { code: frame.code, position: frame.position }) {
            Label::NATIVE | Label::HIDDEN => {}
            Label::REGEXP => add(self.regexp.clone(), 0),
            label => {
                match instance.zip(label.subject()).and_then(|(it, subject)| self.listing(it, subject)) {
                    Some(listing) => listing.describe(label.offset(), add),
                    None => add(unknown_function(), 0),
                }
            }
        }
    }

    fn forget_processes(&mut self, ended: &HashSet<ImageKey>) {
        self.listings.remove_if(|key| ended.contains(&key.0));
        self.scripts.forget(ended);
    }

    /// Only a frame tells V8's code from another compiler's, and the step leaves that to perf maps.
    fn owns(&mut self, _: &Instance, _: &Range<Address>) -> bool {
        true
    }

    fn unwind_frame(
        &mut self,
        instance: &Instance,
        thread: &dyn SampledThread,
        site: Site,
        cursor: &Cursor,
    ) -> Option<Unwound> {
        let mut step = unwind::step(instance, thread, site, cursor, &mut self.code_slots)?;
        // No fingerprint was taken at the sample, so the subject may have taken another's place since.
        if let Some(subject) = step.label.subject() {
            let listing = self.listing(instance, subject);
            let is_sure =
                |it: &Listing| it.seen_ns < instance.time_ns || !step.is_in_doubt && !it.is_from_eval;
            if !listing.is_some_and(is_sure) {
                step.label = Label::UNKNOWN;
            }
        }
        // The process has ended, but its perf map may be left.
        let is_gone = || !instance.memory.read(cursor.address(), &mut [0]);
        if step.label == Label::UNKNOWN && site.binary().is_none() && is_gone() {
            step.label = Label::NATIVE;
        }
        Some(step.unwound())
    }
}
