//! Reading a running JVM's settings.

use bytemuck::Zeroable;
use profiler_common::runtime::jvm::{CodeHeap, Continuations, Offsets, Span, Vm};
use profiler_common::runtime::{Memory, member};

use super::recognize::Symbols;
use super::settings::{NameOffsets, Settings, TableOffsets};
use super::structs::Structs;
use crate::runtimes::runtime::{Instance, Unsupported, settings_of};

/// The tables do not describe frames and encodings, so each version is checked by the tests before it is listed.
const VERSIONS: [u32; 5] = [8, 11, 17, 21, 25];

/// `None` while the JVM is starting, and once its process has ended.
pub fn attach(instance: &Instance) -> Result<Option<Settings>, Unsupported> {
    let (memory, bias, symbols) =
        (instance.memory, instance.load_bias, settings_of::<Symbols>(instance.binary));
    let tables = || Structs::read(memory, symbols, bias);
    let Some(structs) = tables() else { return Ok(None) };
    // The tables are filled in as the library is loaded, and the interpreter has its final size before a second thread starts.
    let threads = structs.optional(&["Threads::_number_of_threads"]);
    let has_started = || threads.is_some_and(|at| member::<u32>(memory, at, 0) > 1);
    if !has_started() {
        return Ok(None);
    }
    // It may have started only after the tables were read.
    let settings =
        read_settings(instance, &structs).or_else(|error| read_settings(instance, &tables().ok_or(error)?));
    // A process that has ended meanwhile has given zeros.
    has_started().then_some(settings).transpose()
}

fn read_settings(instance: &Instance, structs: &Structs) -> Result<Settings, Unsupported> {
    let (memory, bias, symbols) =
        (instance.memory, instance.load_bias, settings_of::<Symbols>(instance.binary));
    let word = |name: &str| structs.address(&[name]).map(|at| memory.word(at, 0));
    let version = version(memory, structs)?;
    let (heaps, log2_segment_bytes) = code_heaps(memory, structs, version)?;
    let used = || heaps.iter().map(|heap| heap.memory).filter(|span| span.bytes != 0);
    let start = used().map(|span| span.start).min().unwrap_or(0);
    let end = used().map(|span| span.start.saturating_add(span.bytes)).max().unwrap_or(0);
    let queue = word("AbstractInterpreter::_code")?;
    let vm = Vm {
        code_cache: Span { start, bytes: end - start },
        heaps,
        interpreter: Span {
            start: memory.word(queue, structs.offset(&["StubQueue::_stub_buffer"])?),
            bytes: member::<u32>(memory, queue, structs.offset(&["StubQueue::_buffer_limit"])?).into(),
        },
        library: Span {
            start: bias.wrapping_add(symbols.code_start.into()),
            bytes: symbols.code_end.saturating_sub(symbols.code_start).into(),
        },
        call_stub_return: word("StubRoutines::_call_stub_return_address")?,
        safepoint_count: loaded(bias, symbols.safepoint_count),
        sweep_count: loaded(bias, symbols.sweep_count),
        continuations: continuations(memory, structs, symbols, bias),
        offsets: offsets(structs, version)?,
        version,
        log2_segment_bytes,
    };
    Ok(Settings {
        vm,
        next_collection: loaded(bias, symbols.next_collection),
        stub_list: loaded(bias, symbols.stub_list),
        offsets: name_offsets(structs, version)?,
    })
}

fn loaded(bias: u64, symbol: u32) -> u64 {
    if symbol == 0 { 0 } else { bias.wrapping_add(symbol.into()) }
}

fn version(memory: &dyn Memory, structs: &Structs) -> Result<u32, Unsupported> {
    let major: u32 = member(memory, structs.address(&["Abstract_VM_Version::_vm_major_version"])?, 0);
    // Up to Java 8, which had one code heap, HotSpot's own numbers were higher by 17.
    let version =
        if structs.optional(&["CodeCache::_heap"]).is_some() { major.saturating_sub(17) } else { major };
    if VERSIONS.contains(&version) { Ok(version) } else { Err(Unsupported(format!("Java {version}"))) }
}

/// With the logarithm of their segments' size.
fn code_heaps(
    memory: &dyn Memory,
    structs: &Structs,
    version: u32,
) -> Result<([CodeHeap; 3], u32), Unsupported> {
    let mut heaps = [CodeHeap::zeroed(); 3];
    let (mut list, mut count) = (structs.address(&["CodeCache::_heaps", "CodeCache::_heap"])?, 1);
    if version > 8 {
        let array = memory.word(list, 0);
        count = member(
            memory,
            array,
            structs.offset(&["GrowableArrayBase::_len", "GenericGrowableArray::_len"])?,
        );
        list = memory.word(array, structs.offset(&["GrowableArray<int>::_data"])?);
    }
    if count as usize > heaps.len() {
        return Err(Unsupported(format!("a JVM with {count} code heaps")));
    }
    let low = structs.offset(&["VirtualSpace::_low_boundary"])?;
    let high = structs.offset(&["VirtualSpace::_high_boundary"])?;
    for (index, into) in (0u32..count).zip(&mut heaps) {
        let heap = memory.word(list, 8 * index);
        let space = |name| structs.address(&[name]).map(|offset| heap.wrapping_add(offset));
        let (code, segments) = (space("CodeHeap::_memory")?, space("CodeHeap::_segmap")?);
        let start = memory.word(code, low);
        let span = Span { start, bytes: memory.word(code, high).saturating_sub(start) };
        *into = CodeHeap { memory: span, segment_map: memory.word(segments, low) };
    }
    Ok((heaps, member(memory, memory.word(list, 0), structs.offset(&["CodeHeap::_log2_segment_size"])?)))
}

fn continuations(memory: &dyn Memory, structs: &Structs, symbols: &Symbols, bias: u64) -> Continuations {
    let variable = |names: &[&str]| structs.optional(names).unwrap_or(0);
    let z_globals = memory.word(variable(&["ZGlobalsForVMStructs::_instance_p"]), 0);
    let z_variable =
        |name| structs.optional(&[name]).map_or(0, |offset| memory.word(z_globals, offset as u32));
    let needed =
        [symbols.tail, symbols.parent, symbols.sp, symbols.bottom, symbols.stack, symbols.entry_return];
    // With any of them missing, a stack ends at the barrier.
    let is_described = !needed.contains(&0) && symbols.uses_compressed_oops != 0;
    let [tail, parent, sp, bottom, stack, entry_return] =
        needed.map(|symbol| if is_described { loaded(bias, symbol) } else { 0 });
    Continuations {
        return_barrier: loaded(bias, symbols.return_barrier),
        entry_return,
        tail,
        parent,
        sp,
        bottom,
        stack,
        uses_compressed_oops: loaded(bias, symbols.uses_compressed_oops),
        oop_base: variable(&["CompressedOops::_base", "CompressedOops::_narrow_oop._base"]),
        oop_shift: variable(&["CompressedOops::_shift", "CompressedOops::_narrow_oop._shift"]),
        z_bad_mask: z_variable("ZGlobalsForVMStructs::_ZPointerLoadBadMask"),
        z_shift: z_variable("ZGlobalsForVMStructs::_ZPointerLoadShift"),
    }
}

fn offsets(structs: &Structs, version: u32) -> Result<Offsets, Unsupported> {
    let offset = |name| structs.offset(&[name]);
    let bytecode_slot = match version {
        8 => 7,
        _ if cfg!(target_arch = "aarch64") => 9,
        _ => 8,
    };
    Ok(Offsets {
        heap_block_size: offset("HeapBlock")?,
        blob_name: offset("CodeBlob::_name")?,
        blob_header_size: offset("CodeBlob::_header_size")?,
        blob_frame_size: offset("CodeBlob::_frame_size")?,
        blob_frame_complete: offset("CodeBlob::_frame_complete_offset")?,
        blob_code: structs.offset(&["CodeBlob::_code_offset", "CodeBlob::_code_begin"])?,
        nmethod_size: offset("nmethod")?,
        nmethod_compile_id: offset("nmethod::_compile_id")?,
        nmethod_verified_entry: structs
            .offset(&["nmethod::_verified_entry_offset", "nmethod::_verified_entry_point"])?,
        nmethod_deopt_handler: structs.offset(&[
            "nmethod::_deopt_handler_offset",
            "CompiledMethod::_deopt_handler_begin",
            "nmethod::_deoptimize_offset",
        ])?,
        nmethod_deopt_mh_handler: structs.offset(&[
            "nmethod::_deopt_mh_handler_offset",
            "CompiledMethod::_deopt_mh_handler_begin",
            "nmethod::_deoptimize_mh_offset",
        ])?,
        nmethod_original_pc: offset("nmethod::_orig_pc_offset")?,
        method_const: offset("Method::_constMethod")?,
        const_method_size: offset("ConstMethod")?,
        const_method_pool: offset("ConstMethod::_constants")?,
        const_method_code_size: offset("ConstMethod::_code_size")?,
        const_method_name: offset("ConstMethod::_name_index")?,
        pool_size: offset("ConstantPool")?,
        pool_holder: offset("ConstantPool::_pool_holder")?,
        class_name: offset("Klass::_name")?,
        // The low half of the second is a count that changes.
        symbol_hash: offset("Symbol::_identity_hash")
            .or_else(|_| offset("Symbol::_hash_and_refcount").map(|it| it.wrapping_add(2)))?,
        symbol_length: offset("Symbol::_length")?,
        symbol_body: offset("Symbol::_body")?,
        frame_bytecode: 8 * bytecode_slot,
    })
}

fn name_offsets(structs: &Structs, version: u32) -> Result<NameOffsets, Unsupported> {
    let offset = |name| structs.offset(&[name]);
    let mut tables = TableOffsets {
        scopes: structs.offset(&["nmethod::_scopes_data_offset", "CompiledMethod::_scopes_data_begin"])?,
        pcs: offset("nmethod::_scopes_pcs_offset")?,
        ..Zeroable::zeroed()
    };
    if version < 25 {
        tables.metadata = offset("nmethod::_metadata_offset")?;
        tables.dependencies = offset("nmethod::_dependencies_offset")?;
    } else {
        tables.immutable = offset("nmethod::_immutable_data")?;
        tables.immutable_size = offset("nmethod::_immutable_data_size")?;
        tables.mutable = offset("CodeBlob::_mutable_data")?;
        tables.mutable_size = offset("CodeBlob::_mutable_data_size")?;
        tables.relocation_size = offset("CodeBlob::_relocation_size")?;
    }
    Ok(NameOffsets {
        block_used: offset("HeapBlock::Header::_used")?,
        nmethod_method: structs.offset(&["nmethod::_method", "CompiledMethod::_method"])?,
        tables,
        const_method_words: offset("ConstMethod::_constMethod_size")?,
        const_method_flags: structs.offset(&["ConstMethod::_flags._flags", "ConstMethod::_flags"])?,
        const_method_signature: offset("ConstMethod::_signature_index")?,
        source_file: structs
            .offset(&["ConstantPool::_source_file_name_index", "InstanceKlass::_source_file_name_index"])?,
        class_pool: offset("InstanceKlass::_constants")?,
    })
}
