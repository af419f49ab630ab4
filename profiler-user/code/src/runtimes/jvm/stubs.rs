//! The names of the code that the JVM generates for itself, such as `jbyte_disjoint_arraycopy`.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashSet;
use profiler_common::record::ImageKey;
use profiler_common::runtime::jvm::{Blob, Token};
use profiler_profiles::Function;
use profiler_support::cache::Cache;
use profiler_support::prehashed::Prehashed;

use super::names::c_string;
use super::settings::Settings;
use crate::runtimes::runtime::{Instance, SharedFunction};

const MAX_CACHED_NAMES: usize = 1 << 14;
/// A JVM has a few hundred.
const MAX_ROUTINES: usize = 1 << 11;

/// A blob's name, and those of the routines in it by their distance from it.
struct NamedBlob {
    whole: SharedFunction,
    routines: Vec<(Range<u64>, SharedFunction)>,
}

/// By the blob's place in the code cache and the address of its name.
pub struct Stubs(Cache<(ImageKey, u32, u32), Arc<NamedBlob>>);

impl Default for Stubs {
    fn default() -> Self {
        Self(Cache::weighted(MAX_CACHED_NAMES, |_, blob| 1 + blob.routines.len()))
    }
}

impl Stubs {
    pub fn forget(&mut self, ended: &HashSet<ImageKey>) {
        self.0.remove_if(|key| ended.contains(&key.0));
    }

    pub fn name(
        &mut self,
        instance: &Instance,
        place: u32,
        name: u32,
        offset: u32,
    ) -> Option<SharedFunction> {
        let key = (instance.image, place, name);
        let blob = match self.0.get(&key) {
            Some(blob) => blob,
            None => self.0.insert(key, Arc::new(read(instance, place, name)?)),
        };
        let routine = blob.routines.iter().find(|(offsets, _)| offsets.contains(&offset.into()));
        Some(routine.map_or(&blob.whole, |(_, function)| function).clone())
    }
}

fn read(instance: &Instance, place: u32, name: u32) -> Option<NamedBlob> {
    let (memory, Settings { vm, stub_list, .. }) = (instance.memory, instance.settings());
    let named = |at: u64| Some(Prehashed::new(Function::named(c_string(memory, at)?)).into());
    let blob = Blob(vm.code_cache.start.wrapping_add(place.into()));
    let same_name =
        || Some(memory.word(blob.0, vm.offsets.blob_name)).filter(|&at| at as u32 & Token::ID_MASK == name);
    let (whole, mut routines) = (named(same_name()?)?, Vec::new());
    if blob.holds_stub_routines(memory, vm) {
        // A `StubCodeDesc` has the next one, its group, its name, in Java 8 a number, and then its two ends.
        let ends = if vm.version == 8 { 32 } else { 24 };
        let next = |&at: &u64| Some(memory.word(at, 0)).filter(|&next| next != 0);
        for at in std::iter::successors(next(stub_list), next).take(MAX_ROUTINES) {
            let (start, end) = (memory.word(at, ends), memory.word(at, ends + 8));
            if Blob::find(memory, vm, start).is_some_and(|holder| holder.0 == blob.0) {
                routines.push((
                    start.wrapping_sub(blob.0)..end.wrapping_sub(blob.0),
                    named(memory.word(at, 16))?,
                ));
            }
        }
    }
    same_name().map(|_| NamedBlob { whole, routines })
}
