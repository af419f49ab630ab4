//! Assemblies that a program has built with `System.Reflection.Emit`, such as those of proxies.
//!
//! They have no image. For debuggers, the runtime saves a new copy of their metadata whenever a type is added.

use profiler_common::runtime::{Memory, try_member};
use profiler_profiles::Function;

use super::metadata::Metadata;
use super::names;
use super::reader::{MAX_TEXT_BYTES, read_at_most, text};
use super::schema::ASSEMBLY_NAME;
use super::settings::{MAX_SEARCHED_BYTES, Settings};

/// A method, by its type's row and its own.
pub fn function(
    memory: &dyn Memory,
    settings: &Settings,
    module: u64,
    in_type: u32,
    method: u32,
) -> Option<Function> {
    let copy @ (root, _) = saved_copy(memory, settings, module)?;
    let function = names::function(Metadata::open(memory, root)?.in_memory(memory), in_type, method)?;
    // It may have been replaced meanwhile, by a larger one.
    (saved_copy(memory, settings, module)? == copy).then_some(function)
}

/// Its address and its size.
fn saved_copy(
    memory: &dyn Memory,
    Settings { layout, offsets }: &Settings,
    module: u64,
) -> Option<(u64, u32)> {
    if offsets.module_dynamic_metadata != 0 {
        let saved: u64 = try_member(memory, module, offsets.module_dynamic_metadata)?;
        return Some((saved.wrapping_add(4), try_member(memory, saved, 0)?));
    }
    // .NET 8 has it in an `SBuffer`. The search may pass the module's end, so the assembly's name must match.
    const BUFFER: u32 = 16;
    let name = try_member(memory, module, layout.module_assembly.checked_sub(8)?)?;
    let name = text(&read_at_most(memory, name, MAX_TEXT_BYTES)?);
    (layout.module_assembly..MAX_SEARCHED_BYTES).step_by(8).find_map(|offset| {
        let saved = try_member(memory, module, offset).filter(|&saved| saved != 0)?;
        let root = try_member(memory, saved, BUFFER)?;
        let is_own = Metadata::open(memory, root)?.in_memory(memory).text(ASSEMBLY_NAME, 1)? == name;
        is_own.then_some((root, try_member(memory, saved, 0)?))
    })
}
