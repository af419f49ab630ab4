//! A script's file, and the lines of its positions. V8 counts lines only on demand, so they come from the source.

use std::io::Read;
use std::path::Path;
use std::sync::Arc;

use base64::prelude::{BASE64_STANDARD, Engine};
use foldhash::HashSet;
use percent_encoding::percent_decode_str;
use profiler_common::record::ImageKey;
use profiler_common::runtime::v8::smi;
use profiler_support::cache::Cache;

use super::heap::Heap;
use super::source_map::{Place, SourceMap};
use super::strings;
use crate::runtimes::runtime::Instance;
use crate::runtimes::source_file;

const SOURCE: u32 = 8;
const NAME: u32 = 16;
const LINE_OFFSET: u32 = 24;

const MAX_PATH_LENGTH: u32 = 1024;
/// A longer script has no lines.
const MAX_SOURCE_LENGTH: u32 = 24 << 20;
const MAX_LINES: usize = 1 << 21;
const MAX_MAP_BYTES: u32 = 24 << 20;
const MAX_KEPT_BYTES: usize = 48 << 20;
const CHUNK_LENGTH: u32 = 64 << 10;

pub struct Script {
    /// Empty for code that `eval` or `new Function` has made.
    pub file: String,
    /// Where each line after the first starts. `None` if the source is too long, or cannot be found.
    line_starts: Option<Vec<u32>>,
    /// How many lines of its file come before it.
    line_offset: i32,
    pub map: Option<SourceMap>,
}

/// The process, and the script's id, source length and file. Workers may give the same id to different scripts.
type Key = (ImageKey, i32, u32, String);

pub struct Scripts(Cache<Key, Arc<Script>>);

impl Default for Scripts {
    fn default() -> Self {
        Self(Cache::weighted(MAX_KEPT_BYTES, |_, script| script.bytes()))
    }
}

impl Scripts {
    pub fn forget(&mut self, ended: &HashSet<ImageKey>) {
        self.0.remove_if(|key| ended.contains(&key.0));
    }

    pub fn get(&mut self, heap: &Heap, instance: &Instance, object: u64) -> Option<Arc<Script>> {
        let (source, id) = (source_of(heap, object), heap.script_id(object));
        let key = (instance.image, id, strings::length(heap, source).unwrap_or(0), file_of(heap, object));
        if let Some(script) = self.0.get(&key) {
            return Some(script.clone());
        }
        // A large new string has no type while it survives its first collection, and a result without lines would last.
        let line_starts = line_starts(heap, source).or_else(|| line_starts(heap, source));
        if line_starts.is_none() && !is_readable(heap, source) {
            return None;
        }
        let map =
            line_starts.as_ref().and_then(|starts| load_map(heap, instance.pid, object, &key.3, starts));
        let line_offset = smi(heap.field(object, LINE_OFFSET));
        // The source may have moved while it was read.
        if (source, id) != (source_of(heap, object), heap.script_id(object)) {
            return None;
        }
        let script = Script { file: key.3.clone(), line_starts, line_offset, map };
        Some(self.0.insert(key, script.into()).clone())
    }
}

impl Script {
    pub fn place(&self, position: u32) -> Option<Place> {
        let starts = self.line_starts.as_ref()?;
        let line = starts.partition_point(|&start| start <= position);
        Some(Place { line: line as u32, column: position - starts[..line].last().unwrap_or(&0) })
    }

    /// In its own file, and from 1.
    pub fn line(&self, place: Place) -> u32 {
        (place.line + 1).saturating_add_signed(self.line_offset)
    }

    pub fn bytes(&self) -> usize {
        let lines = self.line_starts.as_ref().map_or(0, Vec::len);
        256 + 2 * self.file.len() + 4 * lines + self.map.as_ref().map_or(0, SourceMap::bytes)
    }
}

pub fn source_of(heap: &Heap, script: u64) -> u64 {
    heap.field(script, SOURCE)
}

fn is_readable(heap: &Heap, object: u64) -> bool {
    u16::try_from(heap.type_of(object)).is_ok()
}

/// A `sourceURL` comment takes the place of the name, as in V8's own stack traces.
fn file_of(heap: &Heap, script: u64) -> String {
    let name = |offset| strings::text(heap, heap.field(script, offset), MAX_PATH_LENGTH);
    let name = name(heap.layout.offsets.script_source_url).or_else(|| name(NAME)).unwrap_or_default();
    match name.strip_prefix("file://") {
        Some(path) => percent_decode_str(path).decode_utf8_lossy().into(),
        // Such a module's URL is its whole source.
        None if name.starts_with("data:") => "data:".into(),
        None => name,
    }
}

fn line_starts(heap: &Heap, source: u64) -> Option<Vec<u32>> {
    let length = strings::length(heap, source).filter(|&length| length <= MAX_SOURCE_LENGTH)?;
    let mut lines = LineCounter::default();
    for start in (0..length).step_by(CHUNK_LENGTH as usize) {
        lines.add(&strings::units(heap, source, start..length.min(start + CHUNK_LENGTH))?);
        if lines.starts.len() > MAX_LINES {
            return None;
        }
    }
    lines.starts.shrink_to_fit();
    Some(lines.starts)
}

#[derive(Default)]
struct LineCounter {
    starts: Vec<u32>,
    position: u32,
    previous: u16,
}

impl LineCounter {
    fn add(&mut self, units: &[u16]) {
        const LINE_FEED: u16 = b'\n' as u16;
        const RETURN: u16 = b'\r' as u16;
        for &unit in units {
            self.position += 1;
            if unit == LINE_FEED && self.previous == RETURN {
                self.starts.pop();
            }
            if matches!(unit, LINE_FEED | RETURN | 0x2028 | 0x2029) {
                self.starts.push(self.position);
            }
            self.previous = unit;
        }
    }
}

fn load_map(heap: &Heap, pid: u32, script: u64, file: &str, line_starts: &[u32]) -> Option<SourceMap> {
    let url = heap.field(script, heap.layout.offsets.script_source_url + 8);
    let url = strings::text(heap, url, MAX_MAP_BYTES)?;
    let folder = Path::new(file).parent().unwrap_or(Path::new(""));
    if url.starts_with("data:") {
        return SourceMap::parse(&BASE64_STANDARD.decode(url.split_once(";base64,")?.1).ok()?, folder);
    }
    let path = folder.join(&*percent_decode_str(url.trim_start_matches("file://")).decode_utf8_lossy());
    if !folder.is_absolute() {
        return None;
    }
    let json = read_file(pid, &path)?;
    // After a new build, the files no longer describe the script that runs.
    let on_disk = read_file(pid, file.as_ref())?;
    let length = strings::length(heap, source_of(heap, script))?;
    let is_same = has_lines(&String::from_utf8_lossy(&on_disk), line_starts, length);
    is_same.then(|| SourceMap::parse(&json, path.parent()?))?
}

/// The length counts too, since a minified script may be a single line.
fn has_lines(text: &str, line_starts: &[u32], length: u32) -> bool {
    let mut lines = LineCounter::default();
    lines.add(&text.encode_utf16().collect::<Vec<_>>());
    // Node's loaders differ in whether they drop a byte order mark.
    let shift = u32::from(text.starts_with('\u{feff}') && lines.position != length);
    lines.position - shift == length
        && lines.starts.iter().map(|start| start - shift).eq(line_starts.iter().copied())
}

fn read_file(pid: u32, path: &Path) -> Option<Vec<u8>> {
    let file = source_file::open(pid, path).filter(|file| file.facts.stamp.size <= MAX_MAP_BYTES.into())?;
    let mut bytes = Vec::new();
    file.reader(0).take(MAX_MAP_BYTES.into()).read_to_end(&mut bytes).ok()?;
    Some(bytes)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_line_ending_ends_one_line_also_across_chunks() {
        let mut lines = LineCounter::default();
        for chunk in ["a\nb\r", "\nc\rd\u{2028}\n"] {
            lines.add(&chunk.encode_utf16().collect::<Vec<_>>());
        }
        assert_eq!(lines.starts, [2, 5, 7, 9, 10]);
    }

    #[test]
    fn a_file_whose_last_line_has_changed_is_another_script() {
        assert!(has_lines("a()", &[], 3) && !has_lines("a();b()", &[], 3));
        assert!(has_lines("a\nb", &[2], 3) && !has_lines("a\nbc", &[2], 3) && !has_lines("ab\n", &[2], 3));
        assert!(has_lines("\u{feff}a\nb", &[2], 3) && has_lines("\u{feff}a\nb", &[3], 4));
    }
}
