//! Finding the layout of a running CoreCLR.
//!
//! The runtime ships no headers. .NET 10 describes nearly all that is read here, .NET 9 a part of it, and .NET 8
//! nothing. The other offsets are given below, or searched for where they depend on the size of the C library's locks.
//! They count only if they lead from the process's code to the metadata of an assembly.

use bytemuck::Zeroable;
use profiler_common::runtime::dotnet::{Image, Layout, Method, RangeMap, Section};
use profiler_common::runtime::{Memory, try_member};

use super::descriptor::Descriptor;
use super::metadata::Metadata;
use super::methods::find_code;
use super::recognize::Build;
use super::settings::{NameOffsets, Settings};
use crate::runtimes::runtime::{Instance, Unsupported, settings_of};

/// A `Module` has the pointer to its `PEAssembly` within so many bytes.
const MAX_ASSEMBLY_OFFSET: u32 = 512;
/// So many entries of the range map are looked at.
const MAX_ENTRIES: usize = 64;

/// `None` until the process has some managed code.
pub fn attach(instance: &Instance) -> Result<Option<Settings>, Unsupported> {
    let (memory, build): (_, &Build) = (instance.memory, settings_of(instance.binary));
    let descriptor = match build.descriptor {
        0 => Some(Descriptor::default()),
        address => Descriptor::read(memory, instance.load_bias.wrapping_add(address)),
    };
    let Some(descriptor) = descriptor else { return Ok(None) };
    let mut settings = offsets(&descriptor, build.version as u32);
    // The first of the variables that the table lists for debuggers is the range map.
    let listed = || memory.word(instance.load_bias.wrapping_add(build.dac_table), 0);
    settings.layout.range_map =
        descriptor.address_of(memory, "ExecutionManagerCodeRangeMapAddress").unwrap_or_else(listed);
    let modules = modules_with_code(memory, &settings.layout);
    if modules.is_empty() {
        return Ok(None);
    }
    let candidates = match descriptor.offset("Module", "PEAssembly") {
        Some(offset) => vec![offset],
        None => (0..MAX_ASSEMBLY_OFFSET).step_by(8).collect(),
    };
    for module in modules {
        for &offset in &candidates {
            settings.layout.module_assembly = offset;
            if has_metadata(memory, &settings.layout, module) {
                return Ok(Some(settings));
            }
        }
    }
    // A process that has ended meanwhile says nothing about its runtime.
    match try_member::<u64>(memory, settings.layout.range_map, 0) {
        Some(_) => Err(Unsupported(format!("a build of .NET {} with an unknown layout", build.version))),
        None => Ok(None),
    }
}

pub fn offsets(descriptor: &Descriptor, version: u32) -> Settings {
    let offset = |in_type, member, otherwise| descriptor.offset(in_type, member).unwrap_or(otherwise);
    let layout = Layout {
        range_map: 0,
        version,
        fragment_next: offset("RangeSectionFragment", "Next", 0),
        fragment_section: offset("RangeSectionFragment", "RangeSection", 24),
        section_start: offset("RangeSection", "RangeBegin", 0),
        section_end: offset("RangeSection", "RangeEndOpen", 8),
        section_flags: offset("RangeSection", "Flags", 16),
        section_module: offset("RangeSection", "R2RModule", 32),
        section_heap: offset("RangeSection", "HeapList", 40),
        heap_map_base: offset("CodeHeapListNode", "MapBase", 32),
        heap_map: offset("CodeHeapListNode", "HeaderMap", 40),
        header_method: offset("RealCodeHeader", "MethodDesc", 24),
        header_function_count: offset("RealCodeHeader", "NumUnwindInfos", 32),
        header_functions: offset("RealCodeHeader", "UnwindInfos", 36),
        method_token: offset("MethodDesc", "Flags3AndTokenRemainder", 0),
        method_chunk_index: offset("MethodDesc", "ChunkIndex", 2),
        method_flags: offset("MethodDesc", "Flags", 6),
        method_name: offset("DynamicMethodDesc", "MethodName", 24),
        chunk_size: offset("MethodDescChunk", "!", 24).min(u16::MAX.into()),
        chunk_type: offset("MethodDescChunk", "MethodTable", 0),
        chunk_token: offset("MethodDescChunk", "FlagsAndTokenRange", 18),
        type_flags: offset("MethodTable", "MTFlags2", 8),
        type_virtuals: offset("MethodTable", "NumVirtuals", 12),
        type_module: offset("MethodTable", "Module", 24),
        module_assembly: 0,
        assembly_image: offset("PEAssembly", "PEImage", 8),
        image_layout: offset("PEImage", "LoadedImageLayout", 120),
        layout_base: offset("PEImageLayout", "Base", 8),
        layout_flags: offset("PEImageLayout", "Flags", 20),
    };
    let map = descriptor.offset("ReadyToRunInfo", "EntryPointToMethodDescMap");
    let offsets = NameOffsets {
        header_debug_info: offset("RealCodeHeader", "DebugInfo", 0),
        module_path: offset("Module", "Path", 0),
        module_ready_to_run: offset("Module", "ReadyToRunInfo", 0),
        module_dynamic_metadata: offset("Module", "DynamicMetadata", 0),
        info_header: offset("ReadyToRunInfo", "ReadyToRunHeader", 16),
        info_composite: offset("ReadyToRunInfo", "CompositeInfo", 40),
        info_buckets: map.map_or(0, |map| map.wrapping_add(offset("HashMap", "Buckets", 16))),
        unused: 0,
    };
    Settings { layout, offsets }
}

fn has_metadata(memory: &dyn Memory, layout: &Layout, module: u64) -> bool {
    let root = Image::of_module(memory, layout, module).and_then(|image| image.metadata(memory));
    root.is_some_and(|root| Metadata::open(memory, root).is_some())
}

/// Some modules that have ReadyToRun code, or code in one of the heaps.
fn modules_with_code(memory: &dyn Memory, layout: &Layout) -> Vec<u64> {
    let module_in = |fragment: u64| {
        let mut section = Section::zeroed();
        section.read(memory, layout, try_member(memory, fragment, layout.fragment_section)?)?;
        if !section.is_code_heap() {
            return Some(section.module).filter(|&module| module != 0);
        }
        (section.start..section.end).step_by(64).take(64).find_map(|address| {
            match Method::read(memory, layout, find_code(memory, layout, address)?.code.method)? {
                Method::Defined { in_type, .. } => Method::module_of(memory, layout, in_type),
                Method::Dynamic { .. } => None,
            }
        })
    };
    let mut entries = vec![layout.range_map];
    for _ in 0..RangeMap::LEVELS {
        let tables =
            entries.into_iter().filter_map(|at| try_member::<[u64; RangeMap::ENTRIES]>(memory, at, 0));
        entries = tables.flatten().map(RangeMap::target).filter(|&at| at != 0).take(MAX_ENTRIES).collect();
    }
    let mut modules: Vec<_> = entries.into_iter().filter_map(module_in).collect();
    modules.dedup();
    modules
}
