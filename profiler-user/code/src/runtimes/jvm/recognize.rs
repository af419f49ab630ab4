//! Whether a binary is HotSpot, and where it keeps the variables that lead to all the rest.

use bytemuck::{Pod, Zeroable};
use object::read::elf::ElfFile64;
use object::{LittleEndian, Object, ObjectSymbol};
use profiler_common::runtime::RuntimeBinary;

use crate::binary::Binary;
use crate::runtimes::runtime::runtime_binary;

/// ELF addresses. Each is 0 if the binary has no such symbol.
#[repr(C)]
#[derive(Clone, Copy, Pod, Zeroable)]
pub struct Symbols {
    pub code_start: u32,
    pub code_end: u32,
    /// The exported table of members, and the layout of its rows.
    pub structs: u32,
    pub struct_stride: u32,
    pub struct_type: u32,
    pub struct_field: u32,
    pub struct_is_static: u32,
    pub struct_offset: u32,
    pub struct_address: u32,
    /// Likewise for types.
    pub types: u32,
    pub type_stride: u32,
    pub type_name: u32,
    pub type_size: u32,
    /// The rest are in no table, and a stripped library lacks them.
    pub next_collection: u32,
    pub safepoint_count: u32,
    pub sweep_count: u32,
    pub stub_list: u32,
    pub return_barrier: u32,
    pub entry_return: u32,
    pub tail: u32,
    pub parent: u32,
    pub sp: u32,
    pub bottom: u32,
    pub stack: u32,
    pub uses_compressed_oops: u32,
}

const TABLE: &[u8] = b"gHotSpotVMStructs";

pub fn recognize(binary: &Binary) -> Option<RuntimeBinary> {
    // Other binaries must cost next to nothing.
    let exports = binary.layout.section(".dynstr").filter(|_| binary.layout.arch.is_some())?;
    let mut symbols = binary.file.read(|bytes| {
        memchr::memmem::find(exports.extent.bytes(bytes), TABLE)?;
        Symbols::find(bytes)
    })??;
    let code = binary.layout.code().next()?.addresses();
    (symbols.code_start, symbols.code_end) = (code.start.0.try_into().ok()?, code.end.0.try_into().ok()?);
    runtime_binary(&binary.layout, &symbols)
}

impl Symbols {
    fn find(bytes: &[u8]) -> Option<Self> {
        let file = ElfFile64::<LittleEndian>::parse(bytes).ok()?;
        let mut found = Self::zeroed();
        let variables = file.dynamic_symbols().chain(file.symbols());
        for symbol in variables.filter(|it| it.is_definition() && it.kind() == object::SymbolKind::Data) {
            let place = match symbol.name_bytes().unwrap_or_default() {
                TABLE => &mut found.structs,
                b"gHotSpotVMStructEntryArrayStride" => &mut found.struct_stride,
                b"gHotSpotVMStructEntryTypeNameOffset" => &mut found.struct_type,
                b"gHotSpotVMStructEntryFieldNameOffset" => &mut found.struct_field,
                b"gHotSpotVMStructEntryIsStaticOffset" => &mut found.struct_is_static,
                b"gHotSpotVMStructEntryOffsetOffset" => &mut found.struct_offset,
                b"gHotSpotVMStructEntryAddressOffset" => &mut found.struct_address,
                b"gHotSpotVMTypes" => &mut found.types,
                b"gHotSpotVMTypeEntryArrayStride" => &mut found.type_stride,
                b"gHotSpotVMTypeEntryTypeNameOffset" => &mut found.type_name,
                b"gHotSpotVMTypeEntrySizeOffset" => &mut found.type_size,
                b"_ZN4GCId8_next_idE" => &mut found.next_collection,
                b"_ZN20SafepointSynchronize18_safepoint_counterE" => &mut found.safepoint_count,
                b"_ZN14NMethodSweeper11_traversalsE" => &mut found.sweep_count,
                b"_ZN12StubCodeDesc5_listE" => &mut found.stub_list,
                b"_ZN12StubRoutines19_cont_returnBarrierE" => &mut found.return_barrier,
                b"_ZN17ContinuationEntry10_return_pcE" => &mut found.entry_return,
                b"_ZN28jdk_internal_vm_Continuation12_tail_offsetE" => &mut found.tail,
                b"_ZN26jdk_internal_vm_StackChunk14_parent_offsetE" => &mut found.parent,
                b"_ZN26jdk_internal_vm_StackChunk10_sp_offsetE" => &mut found.sp,
                b"_ZN26jdk_internal_vm_StackChunk14_bottom_offsetE" => &mut found.bottom,
                b"_ZN23InstanceStackChunkKlass16_offset_of_stackE" => &mut found.stack,
                b"UseCompressedOops" => &mut found.uses_compressed_oops,
                _ => continue,
            };
            *place = symbol.address().try_into().ok()?;
        }
        (found.structs != 0).then_some(found)
    }
}
