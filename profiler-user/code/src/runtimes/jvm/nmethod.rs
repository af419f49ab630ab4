//! Compiled methods. Each call and safepoint in one has a `PcDesc`, which leads to a chain of scopes: the method whose
//! bytecode that is, and those that it was inlined into.

use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use bytemuck::{Pod, Zeroable};
use foldhash::HashMap;
use foldhash::HashSet;
use profiler_common::record::ImageKey;
use profiler_common::runtime::jvm::Blob;
use profiler_common::runtime::{Memory, member};
use profiler_support::cache::Cache;

use super::method::{Methods, NamedMethod};
use super::settings::Settings;
use super::stream::Stream;
use crate::runtimes::runtime::Instance;

const MAX_CACHED_BYTES: usize = 16 << 20;
const MAX_TABLE_BYTES: u64 = 4 << 20;
/// The compilers inline far less deeply, even with method handles.
const MAX_INLINED: usize = 256;

#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
struct PcDesc {
    /// From the start of the code to the end of the instruction.
    offset: i32,
    /// Where its scope is in their table, or 0.
    scope: u32,
    unused: [u32; 2],
}

struct Scope {
    /// Likewise. A caller comes earlier in the table.
    caller: u32,
    bytecode: u32,
    method: Arc<NamedMethod>,
}

/// All of it is read at its first sample, since its code or its process may be gone by the next.
pub struct Nmethod {
    method: Arc<NamedMethod>,
    /// The distance of each `PcDesc`'s place from the blob, in order, and its scope.
    places: Vec<(u32, u32)>,
    scopes: HashMap<u32, Scope>,
}

impl Nmethod {
    /// The methods and their bytecode indices at a distance from the blob, innermost first. An instruction that is no
    /// call or safepoint counts with the next that is.
    pub fn frames_at(&self, offset: u32) -> impl Iterator<Item = (&NamedMethod, u32)> {
        let next = self.places.get(self.places.partition_point(|&(end, _)| end <= offset));
        let innermost = next.filter(|_| offset != 0).and_then(|(_, scope)| self.scopes.get(scope));
        let scopes =
            std::iter::successors(innermost, |scope| self.scopes.get(&scope.caller)).take(MAX_INLINED);
        let alone = innermost.is_none().then_some((&*self.method, 0));
        scopes.map(|scope| (&*scope.method, scope.bytecode)).chain(alone)
    }

    fn bytes(&self) -> usize {
        200 + size_of_val(&*self.places) + self.scopes.capacity() * size_of::<(u32, Scope)>()
    }
}

/// By the blob's place in the code cache and its compile id.
pub struct Nmethods(Cache<(ImageKey, u32, u32), Arc<Nmethod>>);

impl Default for Nmethods {
    fn default() -> Self {
        Self(Cache::weighted(MAX_CACHED_BYTES, |_, nmethod| nmethod.bytes()))
    }
}

impl Nmethods {
    pub fn forget(&mut self, ended: &HashSet<ImageKey>) {
        self.0.remove_if(|key| ended.contains(&key.0));
    }

    pub fn get(
        &mut self,
        instance: &Instance,
        methods: &mut Methods,
        place: u32,
        compile_id: u32,
    ) -> Option<Arc<Nmethod>> {
        let key = (instance.image, place, compile_id);
        if let Some(nmethod) = self.0.get(&key) {
            return Some(nmethod.clone());
        }
        let (memory, settings) = (instance.memory, instance.settings::<Settings>());
        let blob = Blob(settings.vm.code_cache.start.wrapping_add(place.into()));
        let method = live_method(memory, settings, blob, compile_id)?;
        let nmethod = read(instance, methods, blob, method)?;
        live_method(memory, settings, blob, compile_id)?;
        Some(self.0.insert(key, Arc::new(nmethod)).clone())
    }
}

/// The address of its method, while the blob is that compilation. The JVM frees the blob or clears that address before
/// it unloads any class that the code refers to.
fn live_method(memory: &dyn Memory, settings: &Settings, blob: Blob, compile_id: u32) -> Option<u64> {
    let Settings { vm, offsets, .. } = settings;
    let block = blob.0.wrapping_sub(vm.offsets.heap_block_size.into());
    let method = memory.word(blob.0, offsets.nmethod_method);
    let is_live = member::<u8>(memory, block, offsets.block_used) == 1
        && Blob::find(memory, vm, blob.0)?.0 == blob.0
        && blob.is_nmethod(memory, vm)
        && blob.compile_id(memory, vm) == compile_id;
    (is_live && method != 0).then_some(method)
}

fn read(instance: &Instance, methods: &mut Methods, blob: Blob, outermost: u64) -> Option<Nmethod> {
    let (memory, settings) = (instance.memory, instance.settings::<Settings>());
    let [pcs, scopes, metadata] = find_tables(memory, settings, blob);
    let (pcs, scopes, metadata): (Vec<PcDesc>, Vec<u8>, Vec<u64>) =
        (read_table(memory, pcs)?, read_table(memory, scopes)?, read_table(memory, metadata)?);
    let code = blob.part(memory, &settings.vm, settings.vm.offsets.blob_code).wrapping_sub(blob.0) as u32;
    let places =
        pcs.iter().filter(|pc| pc.scope != 0).map(|pc| (code.wrapping_add_signed(pc.offset), pc.scope));
    let method = methods.current(instance, outermost)?;
    let mut nmethod = Nmethod { method, places: places.collect(), scopes: HashMap::default() };
    let mut known = HashMap::default();
    for &(_, mut at) in &nmethod.places {
        while at != 0 && !nmethod.scopes.contains_key(&at) {
            let mut stream = Stream::new(scopes.get(at as usize..)?, settings.vm.version);
            let (caller, index, bytecode) = (stream.unsigned()?, stream.unsigned()?, stream.unsigned()?);
            let address = *metadata.get((index as usize).checked_sub(1)?)?;
            if caller >= at || caller == 0 && address != outermost {
                return None;
            }
            let method = match known.entry(address) {
                Entry::Occupied(entry) => entry.into_mut(),
                Entry::Vacant(entry) => entry.insert(methods.current(instance, address)?),
            };
            // The index is stored one higher, since -1 stands for the method's entry.
            nmethod
                .scopes
                .insert(at, Scope { caller, bytecode: bytecode.saturating_sub(1), method: method.clone() });
            at = caller;
        }
    }
    Some(nmethod)
}

/// The addresses of the `PcDesc`s, of the scopes, and of the pointers to the methods that those refer to.
fn find_tables(memory: &dyn Memory, settings: &Settings, blob: Blob) -> [Range<u64>; 3] {
    let tables = &settings.offsets.tables;
    let from = |base: u64, offset: u32| base.wrapping_add(member::<u32>(memory, blob.0, offset).into());
    if settings.vm.version < 25 {
        let (scopes, pcs) = (blob.part(memory, &settings.vm, tables.scopes), from(blob.0, tables.pcs));
        return [pcs..from(blob.0, tables.dependencies), scopes..pcs, from(blob.0, tables.metadata)..scopes];
    }
    let (immutable, mutable) = (memory.word(blob.0, tables.immutable), memory.word(blob.0, tables.mutable));
    let scopes = from(immutable, tables.scopes);
    [
        from(immutable, tables.pcs)..scopes,
        scopes..from(immutable, tables.immutable_size),
        from(mutable, tables.relocation_size)..from(mutable, tables.mutable_size),
    ]
}

fn read_table<T: Pod>(memory: &dyn Memory, addresses: Range<u64>) -> Option<Vec<T>> {
    let bytes = addresses.end.checked_sub(addresses.start).filter(|&bytes| bytes <= MAX_TABLE_BYTES)?;
    let mut table = vec![T::zeroed(); bytes as usize / size_of::<T>()];
    memory.read(addresses.start, bytemuck::cast_slice_mut(&mut table)).then_some(table)
}
