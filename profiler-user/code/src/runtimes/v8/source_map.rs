//! Source maps, as ECMA-426 defines them. Index maps, which have sections, are not read.

use std::borrow::Cow;
use std::path::{Component, Path, PathBuf};

use serde::Deserialize;
use serde::de::IgnoredAny;

const MAX_SEGMENTS: usize = 1 << 21;
const MAX_SOURCES: usize = 1 << 15;
const MAX_NAMES: usize = 1 << 18;
const MAX_TEXT_BYTES: usize = 1024;
/// Each file's path repeats the root and the folder, and all those repeats may take this much.
const MAX_PREFIX_BYTES: usize = 4 << 20;
const NONE: u32 = u32::MAX;

/// Both count from 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Place {
    pub line: u32,
    pub column: u32,
}

#[derive(Debug, PartialEq, Eq)]
pub struct Origin<'a> {
    pub file: &'a str,
    /// From 1.
    pub line: u32,
    /// What an identifier that starts exactly there was called.
    pub name: Option<&'a str>,
}

pub struct SourceMap {
    files: Vec<String>,
    names: Vec<String>,
    /// In the order of their places.
    segments: Vec<Segment>,
}

struct Segment {
    generated: Place,
    file: u32,
    line: u32,
    name: u32,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Json<'a> {
    source_root: Option<String>,
    sources: Vec<Option<String>>,
    #[serde(default)]
    names: Vec<String>,
    #[serde(borrow)]
    mappings: Cow<'a, str>,
}

/// These lists take no memory, whereas a short text takes many times its size in the file.
#[derive(Deserialize)]
struct Counts {
    sources: Vec<IgnoredAny>,
    #[serde(default)]
    names: Vec<IgnoredAny>,
}

impl SourceMap {
    /// The sources' paths are relative to `folder`.
    pub fn parse(json: &[u8], folder: &Path) -> Option<Self> {
        let json = json.strip_prefix(b"\xef\xbb\xbf").unwrap_or(json);
        let counts: Counts = serde_json::from_slice(json).ok()?;
        if counts.sources.len() > MAX_SOURCES || counts.names.len() > MAX_NAMES {
            return None;
        }
        let json: Json = serde_json::from_slice(json).ok()?;
        let root = Path::new(json.source_root.as_deref().unwrap_or_default());
        let texts = json.sources.iter().flatten().chain(&json.names).chain(&json.source_root);
        let prefix_bytes = json.sources.len() * (folder.as_os_str().len() + root.as_os_str().len());
        if prefix_bytes > MAX_PREFIX_BYTES || texts.into_iter().any(|text| text.len() > MAX_TEXT_BYTES) {
            return None;
        }
        let file = |source: &Option<String>| source.as_ref().map(|source| resolve(folder, root, source));
        let files = json.sources.iter().map(|source| file(source).unwrap_or_default()).collect();
        Some(Self { files, names: json.names, segments: segments(&json.mappings)? })
    }

    pub fn origin(&self, place: Place) -> Option<Origin<'_>> {
        let segment = self.segments[..self.segments.partition_point(|it| it.generated <= place)].last()?;
        let file = self.files.get(segment.file as usize).filter(|file| !file.is_empty())?;
        let name = self.names.get(segment.name as usize).filter(|_| segment.generated == place);
        let origin = Origin { file, line: segment.line.saturating_add(1), name: name.map(String::as_str) };
        (segment.generated.line == place.line).then_some(origin)
    }

    pub fn bytes(&self) -> usize {
        let texts = self.files.iter().chain(&self.names).map(|text| size_of::<String>() + text.len());
        size_of_val(&*self.segments) + texts.sum::<usize>()
    }
}

/// A URL such as `webpack://app/main.js` stays as it is.
fn resolve(folder: &Path, root: &Path, source: &str) -> String {
    let joined =
        if source.contains("://") { source.into() } else { root.join(source).to_string_lossy().into_owned() };
    let joined = joined.trim_start_matches("file://");
    if joined.contains("://") {
        return joined.into();
    }
    let mut path = PathBuf::new();
    for part in folder.join(joined).components() {
        if part != Component::ParentDir || !path.pop() {
            path.push(part);
        }
    }
    path.to_string_lossy().into()
}

fn segments(mappings: &str) -> Option<Vec<Segment>> {
    let mut segments = Vec::new();
    // Each number is a step from the last of its kind: the column, the file, its line and column, and the name.
    let mut fields = [0u32; 5];
    for (line, text) in mappings.split(';').enumerate() {
        fields[0] = 0;
        for text in text.split(',').filter(|text| !text.is_empty()) {
            let (mut digits, mut count) = (text.as_bytes(), 0);
            while !digits.is_empty() {
                let field = fields.get_mut(count)?;
                *field = field.checked_add_signed(take_number(&mut digits)?)?;
                count += 1;
            }
            if segments.len() == MAX_SEGMENTS {
                return None;
            }
            segments.push(Segment {
                generated: Place { line: line as u32, column: fields[0] },
                file: if count < 4 { NONE } else { fields[1] },
                line: fields[2],
                name: if count < 5 { NONE } else { fields[4] },
            });
        }
    }
    segments.sort_by_key(|segment| segment.generated);
    segments.shrink_to_fit();
    Some(segments)
}

/// Each base64 digit has five bits, and one that says whether more follow. The lowest bit of all is the sign.
fn take_number(digits: &mut &[u8]) -> Option<i32> {
    let mut bits = 0u64;
    for shift in (0..35).step_by(5) {
        let value = match *digits.split_off_first()? {
            digit @ b'A'..=b'Z' => digit - b'A',
            digit @ b'a'..=b'z' => digit - b'a' + 26,
            digit @ b'0'..=b'9' => digit - b'0' + 52,
            b'+' => 62,
            b'/' => 63,
            _ => return None,
        };
        bits |= u64::from(value & 31) << shift;
        if value & 32 == 0 {
            let size = i32::try_from(bits >> 1).ok()?;
            return Some(if bits & 1 == 0 { size } else { -size });
        }
    }
    None
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(mappings: &str) -> Option<SourceMap> {
        let sources = r#""sources": ["../src/a.ts", "webpack://app/b.ts", null], "names": ["total"]"#;
        let json = format!("\u{feff}{{\"version\": 3, {sources},\r\n\"mappings\": \"{mappings}\"}}\n");
        SourceMap::parse(json.as_bytes(), Path::new("/app/dist"))
    }

    #[test]
    fn a_place_has_the_origin_of_the_segment_before_it_on_its_line() {
        let map = parse("EAAA,OAgBAA,K;;ACDA,ECAA").unwrap();
        let origin = |line, column| map.origin(Place { line, column }).map(|it| (it.file, it.line, it.name));
        assert_eq!(origin(0, 2), Some(("/app/src/a.ts", 1, None)));
        assert_eq!(origin(0, 9), Some(("/app/src/a.ts", 17, Some("total"))));
        assert_eq!(origin(0, 10), Some(("/app/src/a.ts", 17, None)));
        assert_eq!(origin(2, 1), Some(("webpack://app/b.ts", 16, None)));
        assert_eq!(
            [origin(0, 1), origin(0, 14), origin(1, 0), origin(2, 2), origin(3, 0)],
            [const { None }; 5]
        );
    }

    #[test]
    fn a_small_map_that_would_take_much_memory_is_not_used() {
        let is_used = |sources, names, root_bytes| {
            let (sources, names, root) = (vec!["a"; sources], vec!["a"; names], "r".repeat(root_bytes));
            let json =
                format!(r#"{{"sources":{sources:?},"names":{names:?},"sourceRoot":"{root}","mappings":""}}"#);
            SourceMap::parse(json.as_bytes(), Path::new("/app")).is_some()
        };
        assert!(is_used(1000, 1000, 1000));
        assert!(!is_used(MAX_SOURCES + 1, 0, 0));
        assert!(!is_used(1, MAX_NAMES + 1, 0));
        assert!(!is_used(5000, 0, 1000));
    }

    #[test]
    fn a_damaged_map_is_not_used() {
        for mappings in ["AAA!", "AAAg", "AAAAAA", "D", "gggggggggA"] {
            assert!(parse(mappings).is_none(), "{mappings}");
        }
    }
}
