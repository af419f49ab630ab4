//! From the start of some code to its method's name and lines.

use std::sync::Arc;

use foldhash::HashSet;
use profiler_common::record::ImageKey;
use profiler_common::runtime::dotnet::{
    Frame, Image, Layout, MAX_NAME_BYTES, Method, Native, Outcome, Token,
};
use profiler_common::runtime::{Memory, SampledThread, try_member};
use profiler_common::unwind::Cursor;
use profiler_profiles::Function;
use profiler_support::cache::Cache;
use profiler_support::prehashed::Prehashed;

use super::boundaries::{self, Boundaries};
use super::module::Modules;
use super::pdb::SourceLines;
use super::reader::{read_at_most, text};
use super::ready_to_run::ReadyToRun;
use super::settings::Settings;
use super::{emitted, names};
use crate::runtimes::runtime::{Instance, SharedFunction};

const MAX_CACHED_BYTES: usize = 16 << 20;
const MAX_CACHED_IMAGES: usize = 1 << 14;

pub struct NamedMethod {
    pub function: SharedFunction,
    /// From the method's start to that of this code, which may be one of its exception handlers.
    skipped: u32,
    /// The offsets in the machine code at which lines begin, in order.
    lines: Vec<(u32, u32)>,
}

impl NamedMethod {
    /// 0 without a PDB.
    pub fn line_at(&self, offset: u32) -> u32 {
        if offset == Token::MAX_OFFSET || self.lines.is_empty() {
            return 0;
        }
        value_at(&self.lines, offset.saturating_add(self.skipped)).unwrap_or(self.function.start_line as u32)
    }

    fn bytes(&self) -> usize {
        let function = &self.function;
        250 + function.name.len() + function.system_name.len() + function.file.len() + 8 * self.lines.len()
    }
}

pub struct Methods {
    /// By the start of the code and its check.
    named: Cache<(ImageKey, u64, u32), Arc<NamedMethod>>,
    modules: Modules,
    /// By their bases. They are never unloaded.
    images: Cache<(ImageKey, u64), ReadyToRun>,
}

impl Default for Methods {
    fn default() -> Self {
        let named = Cache::weighted(MAX_CACHED_BYTES, |_, method: &Arc<NamedMethod>| method.bytes());
        Self { named, modules: Modules::default(), images: Cache::new(MAX_CACHED_IMAGES) }
    }
}

impl Methods {
    pub fn forget(&mut self, ended: &HashSet<ImageKey>) {
        self.named.remove_if(|key| ended.contains(&key.0));
        self.images.remove_if(|key| ended.contains(&key.0));
        self.modules.forget(ended);
    }

    /// The method whose code started at an address when it had this check.
    pub fn get(&mut self, instance: &Instance, start: u64, check: u32) -> Option<Arc<NamedMethod>> {
        let key = (instance.image, start, check);
        if let Some(method) = self.named.get(&key) {
            return Some(method.clone());
        }
        let same = || {
            let frame = find_code(instance.memory, &instance.settings::<Settings>().layout, start)?;
            ((frame.code.start, frame.code.check) == (start, check)).then_some(frame)
        };
        let named = self.read(instance, &same()?)?;
        same()?;
        Some(self.named.insert(key, Arc::new(named)).clone())
    }

    fn read(&mut self, instance: &Instance, frame: &Frame<Native>) -> Option<NamedMethod> {
        let (memory, Settings { layout, offsets }, code) = (instance.memory, instance.settings(), frame.code);
        if frame.section.is_code_heap() {
            let debug_info = memory.word(code.header, offsets.header_debug_info);
            return self.name(instance, code.method, code.check, || {
                boundaries::of_compiled(memory, layout.version, debug_info)
            });
        }
        let key = (instance.image, frame.section.start);
        let image = match self.images.get(&key) {
            Some(&image) => image,
            None => *self.images.insert(key, ReadyToRun::open(memory, offsets, &frame.section)?),
        };
        let entry = image.entry(memory, &code)?;
        let named = self.name(instance, entry.method, 0, || image.boundaries(memory, entry.index))?;
        Some(NamedMethod { skipped: code.start.wrapping_sub(entry.start) as u32, ..named })
    }

    /// `method` is the address of a `MethodDesc`.
    fn name(
        &mut self,
        instance: &Instance,
        method: u64,
        check: u32,
        boundaries: impl FnOnce() -> Option<Boundaries>,
    ) -> Option<NamedMethod> {
        let (memory, layout) = (instance.memory, &instance.settings::<Settings>().layout);
        let named = |function: Function, lines| NamedMethod {
            function: Prehashed::new(function).into(),
            skipped: 0,
            lines,
        };
        let (row, in_type) = match Method::read(memory, layout, method)? {
            Method::Defined { row, in_type } => (row, in_type),
            Method::Dynamic { name } => {
                let name = text(&read_at_most(memory, name, MAX_NAME_BYTES as u32)?);
                return Some(named(names::dynamic_function(&name), Vec::new()));
            }
        };
        let (module, type_row) =
            (Method::module_of(memory, layout, in_type)?, row_of(memory, layout, in_type)?);
        let image = Image::of_module(memory, layout, module)?;
        if image.base == 0 {
            // Without an image, a check does not cover what the name is made from.
            let function = emitted::function(memory, instance.settings(), module, type_row, row);
            return function.filter(|_| check == 0).map(|function| named(function, Vec::new()));
        }
        let module = self.modules.get(instance, module, image)?;
        let tables = module.metadata.in_memory(memory);
        // The type knows its own row, so a wrong offset or a wrong module shows here.
        if names::type_of(tables, row)? != type_row {
            return None;
        }
        let mut function = names::function(tables, type_row, row)?;
        let Some(SourceLines { file, points }) = module.pdb.as_ref().and_then(|pdb| pdb.lines(row)) else {
            return Some(named(function, Vec::new()));
        };
        function.file = file;
        function.start_line =
            points.iter().map(|&(_, line)| line.into()).filter(|&line| line != 0).min().unwrap_or(0);
        let mut lines = boundaries().unwrap_or_default();
        for (_, il_then_line) in &mut lines {
            *il_then_line = value_at(&points, *il_then_line).unwrap_or(function.start_line as u32);
        }
        lines.dedup_by_key(|&mut (_, line)| line);
        Some(named(function, lines))
    }
}

/// The value of the last entry whose offset is at most this.
fn value_at(entries: &[(u32, u32)], offset: u32) -> Option<u32> {
    entries[..entries.partition_point(|&(start, _)| start <= offset)].last().map(|&(_, value)| value)
}

/// A `MethodTable` has its row in the high bits of its second word of flags.
fn row_of(memory: &dyn Memory, layout: &Layout, of_type: u64) -> Option<u32> {
    let flags: u32 = try_member(memory, of_type, layout.type_flags)?;
    Some(if layout.version == 8 { flags >> 16 } else { flags >> 8 })
}

/// The method's code that holds an address now.
pub fn find_code(memory: &dyn Memory, layout: &Layout, address: u64) -> Option<Frame<Native>> {
    let frame = Frame::find(memory, layout, &NoThread, &Cursor::caller(address.wrapping_add(1), 0, 0));
    (frame.outcome == Outcome::Method).then_some(frame)
}

/// Only stubs need a stack to be recognised.
struct NoThread;

impl Memory for NoThread {
    fn read(&self, _: u64, _: &mut [u8]) -> bool {
        false
    }
}

impl SampledThread for NoThread {
    fn register(&self, _: u8) -> u64 {
        0
    }

    fn plain_address(&self, return_address: u64) -> u64 {
        return_address
    }
}
