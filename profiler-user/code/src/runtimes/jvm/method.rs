//! Java methods: their names and their line tables.

use std::sync::Arc;

use foldhash::HashSet;
use profiler_common::record::ImageKey;
use profiler_common::runtime::jvm::Method;
use profiler_common::runtime::{Memory, member};
use profiler_support::cache::Cache;
use profiler_support::prehashed::Prehashed;

use super::names;
use super::settings::Settings;
use super::stream::Stream;
use crate::runtimes::runtime::{Instance, SharedFunction};

const MAX_CACHED_BYTES: usize = 16 << 20;
/// A method has at most 65,535 bytecodes, and few have more than one line for two of them.
const MAX_LINE_TABLE_BYTES: u64 = 1 << 16;
const HAS_LINE_TABLE: u8 = 1;

pub struct NamedMethod {
    pub function: SharedFunction,
    /// The first bytecode of each run, in order, and its line.
    lines: Vec<(u16, u16)>,
}

impl NamedMethod {
    /// 0 if the class was compiled without lines.
    pub fn line_at(&self, bytecode: u32) -> u32 {
        let after = self.lines.partition_point(|&(start, _)| u32::from(start) <= bytecode);
        self.lines[..after].last().map_or(0, |&(_, line)| line.into())
    }

    fn bytes(&self) -> usize {
        let function = &self.function;
        250 + function.name.len() + function.system_name.len() + function.file.len() + 4 * self.lines.len()
    }
}

/// By the method's address and its check.
pub struct Methods(Cache<(ImageKey, u64, u32), Arc<NamedMethod>>);

impl Default for Methods {
    fn default() -> Self {
        Self(Cache::weighted(MAX_CACHED_BYTES, |_, method| method.bytes()))
    }
}

impl Methods {
    pub fn forget(&mut self, ended: &HashSet<ImageKey>) {
        self.0.remove_if(|key| ended.contains(&key.0));
    }

    /// The method that was at an address when it had this check.
    pub fn get(&mut self, instance: &Instance, address: u64, check: u32) -> Option<Arc<NamedMethod>> {
        let key = (instance.image, address, check);
        if let Some(method) = self.0.get(&key) {
            return Some(method.clone());
        }
        let settings: &Settings = instance.settings();
        let same =
            || Method::read(instance.memory, &settings.vm, address).filter(|method| method.had_check(check));
        let named = read(instance.memory, settings, &same()?)?;
        same()?;
        Some(self.0.insert(key, Arc::new(named)).clone())
    }

    /// The method that is at an address now.
    pub fn current(&mut self, instance: &Instance, address: u64) -> Option<Arc<NamedMethod>> {
        let method = Method::read(instance.memory, &instance.settings::<Settings>().vm, address)?;
        self.get(instance, address, method.check())
    }
}

fn read(memory: &dyn Memory, settings: &Settings, method: &Method) -> Option<NamedMethod> {
    let Settings { vm, offsets, .. } = settings;
    let text = |symbol: u64| {
        let mut bytes = vec![0; member::<u16>(memory, symbol, vm.offsets.symbol_length).into()];
        let is_read =
            !bytes.is_empty() && memory.read(symbol.wrapping_add(vm.offsets.symbol_body.into()), &mut bytes);
        is_read.then(|| String::from_utf8_lossy(&bytes).into_owned())
    };
    let constant = |pool: u64, index: u16| text(Method::constant(memory, vm, pool, index));
    let descriptor =
        constant(method.pool, member(memory, method.const_method, offsets.const_method_signature))?;
    // A method that the JVM has made up has a small pool of its own.
    let class_pool = memory.word(method.class, offsets.class_pool);
    let source_file =
        match member(memory, if vm.version < 15 { method.class } else { class_pool }, offsets.source_file) {
            0 => String::new(),
            index => constant(class_pool, index)?,
        };
    let mut function =
        names::function(&text(method.class_name)?, &text(method.name)?, &descriptor, &source_file);
    let lines = read_lines(memory, settings, method)?;
    function.start_line = lines.iter().map(|&(_, line)| line.into()).min().unwrap_or(0);
    Some(NamedMethod { function: Prehashed::new(function).into(), lines })
}

/// The table follows the bytecodes.
fn read_lines(memory: &dyn Memory, settings: &Settings, method: &Method) -> Option<Vec<(u16, u16)>> {
    let Settings { vm, offsets, .. } = settings;
    if member::<u8>(memory, method.const_method, offsets.const_method_flags) & HAS_LINE_TABLE == 0 {
        return Some(Vec::new());
    }
    let (bytecodes, length) = method.bytecodes(memory, vm);
    let start = bytecodes.wrapping_add(length.into());
    let words: u32 = member(memory, method.const_method, offsets.const_method_words);
    let end = method.const_method.wrapping_add(8 * u64::from(words));
    let mut table = vec![0; end.checked_sub(start)?.min(MAX_LINE_TABLE_BYTES) as usize];
    memory.read(start, &mut table).then(|| parse_lines(Stream::new(&table, vm.version)))
}

/// Each entry adds to the bytecode index and to the line. Small steps share one byte.
fn parse_lines(mut stream: Stream) -> Vec<(u16, u16)> {
    let mut step = || match stream.byte()? {
        0 => None,
        0xff => Some((stream.signed()?, stream.signed()?)),
        both => Some(((both >> 3).into(), (both & 7).into())),
    };
    let (mut lines, mut bytecode, mut line) = (Vec::new(), 0u16, 0u16);
    while let Some((more_bytecodes, more_lines)) = step() {
        (bytecode, line) =
            (bytecode.wrapping_add(more_bytecodes as u16), line.wrapping_add(more_lines as u16));
        lines.push((bytecode, line));
    }
    lines.sort_by_key(|&(start, _)| start);
    lines
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::runtimes::unknown_function;

    #[test]
    fn a_bytecode_has_the_line_of_the_last_entry_before_it() {
        // Line 40 from 0, line 42 from 5, and line 41 from 25.
        let lines = parse_lines(Stream::new(&[0xff, 0, 80, 5 << 3 | 2, 0xff, 40, 1, 0, 9], 17));
        let method = NamedMethod { function: unknown_function(), lines };
        assert_eq!([0, 4, 5, 24, 25, 999].map(|bytecode| method.line_at(bytecode)), [40, 40, 42, 42, 41, 41]);
    }
}
