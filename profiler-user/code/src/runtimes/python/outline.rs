//! Qualified names for Python 3.10 and older, whose code objects have only the last part. They come from the source.

use std::io::Read;

use foldhash::HashMap;
use profiler_support::cache::Cache;

use crate::binary::Stamp;
use crate::runtimes::source_file;

const MAX_SOURCE_BYTES: u64 = 4 << 20;
const MAX_KEPT_NAMES: usize = 1 << 15;
const MAX_NAME_BYTES: usize = 512;

/// The nested definitions of one file, by their first line, which is that of the first decorator.
type Outline = HashMap<u32, String>;

pub struct Outlines(Cache<Stamp, Outline>);

impl Default for Outlines {
    fn default() -> Self {
        Self(Cache::weighted(MAX_KEPT_NAMES, |_, outline| 1 + outline.len()))
    }
}

impl Outlines {
    /// `None` unless the file, as the process sees it, still defines that name on that line.
    pub fn qualify(&mut self, pid: u32, path: &str, line: u32, name: &str) -> Option<&str> {
        if !path.ends_with(".py") || name.starts_with('<') {
            return None;
        }
        let file = source_file::open(pid, path.as_ref())?;
        let stamp = file.facts.stamp;
        if self.0.peek(&stamp).is_none() {
            let mut source = Vec::new();
            file.reader(0).take(MAX_SOURCE_BYTES).read_to_end(&mut source).ok()?;
            self.0.insert(stamp, outline(&source));
        }
        self.0.get(&stamp)?.get(&line).map(String::as_str).filter(|it| it.rsplit('.').next() == Some(name))
    }
}

fn outline(source: &[u8]) -> Outline {
    let source = String::from_utf8_lossy(source);
    let mut outline = Outline::default();
    // Each open scope's indentation, and what its members' names begin with.
    let mut scopes: Vec<(usize, String)> = Vec::new();
    let mut decorated_from = None;
    for (number, line) in statement_lines(source.trim_start_matches('\u{feff}')) {
        let text = line.trim_start();
        let indent = line.len() - text.len();
        scopes.truncate(scopes.partition_point(|&(outer, _)| outer < indent));
        let first = *decorated_from.get_or_insert(number);
        if text.starts_with('@') {
            continue;
        }
        decorated_from = None;
        let mut words = text.split([' ', '\t', '(', ':', '\r']).filter(|word| !matches!(*word, "" | "async"));
        let (Some(keyword @ ("def" | "class")), Some(name)) = (words.next(), words.next()) else { continue };
        let qualified = format!("{}{name}", scopes.last().map_or("", |(_, prefix)| prefix));
        if qualified.len() > MAX_NAME_BYTES || outline.len() > MAX_KEPT_NAMES {
            break;
        }
        outline.extend((!scopes.is_empty()).then(|| (first, qualified.clone())));
        scopes.push((indent, qualified + if keyword == "def" { ".<locals>." } else { "." }));
    }
    outline
}

/// The numbered lines that begin a statement, and so are inside no string and no brackets.
fn statement_lines(source: &str) -> impl Iterator<Item = (u32, &str)> {
    let (mut quote, mut depth, mut is_continued): (&[u8], u32, bool) = (b"", 0, false);
    (1..).zip(source.lines()).filter(move |(_, line)| {
        let begins = quote.is_empty() && depth == 0 && !std::mem::take(&mut is_continued);
        let mut rest = line.as_bytes();
        while let Some(&byte) = rest.first() {
            let mut length = 1;
            match byte {
                b'\\' => (length, is_continued) = (2, rest.len() == 1 && quote.is_empty() && depth == 0),
                _ if !quote.is_empty() && rest.starts_with(quote) => (length, quote) = (quote.len(), b""),
                _ if !quote.is_empty() => {}
                b'\'' | b'"' => {
                    length = if rest.starts_with(&[byte; 3]) { 3 } else { 1 };
                    quote = &rest[..length];
                }
                b'#' => break,
                b'(' | b'[' | b'{' => depth += 1,
                b')' | b']' | b'}' => depth = depth.saturating_sub(1),
                _ => {}
            }
            rest = rest.get(length..).unwrap_or_default();
        }
        begins && !matches!(line.trim_start().bytes().next(), None | Some(b'#'))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const SOURCE: &str = r#"class Shop(Base):
    """Not code: \"""
def nor_this():
    """
    @route('(',
'#')
    @cached

    async def pay(self):  # (
# a comment
        total = 1 + \
2
        def inner(): pass
    class Till:
        def open(self): pass
def alone():
    if ready:
        def late(): pass
"#;

    #[test]
    fn definitions_are_found_by_their_first_line_however_the_file_was_saved() {
        let expected = [
            (5, "Shop.pay"),
            (13, "Shop.pay.<locals>.inner"),
            (14, "Shop.Till"),
            (15, "Shop.Till.open"),
            (18, "alone.<locals>.late"),
        ];
        let expected: Outline = expected.into_iter().map(|(line, name)| (line, name.into())).collect();
        for source in
            [SOURCE, &format!("\u{feff}{}", SOURCE.replace('\n', "\r\n")), &SOURCE.replace("    ", "\t")]
        {
            assert_eq!(outline(source.as_bytes()), expected);
        }
    }

    #[test]
    fn a_file_that_has_changed_gives_no_name() {
        let file = tempfile::Builder::new().suffix(".py").tempfile().unwrap();
        std::fs::write(&file, SOURCE).unwrap();
        let mut outlines = Outlines::default();
        let mut qualify = |line, name| {
            outlines.qualify(std::process::id(), file.path().to_str()?, line, name).map(str::to_owned)
        };
        assert_eq!(
            (qualify(5, "pay"), qualify(5, "open"), qualify(6, "pay")),
            (Some("Shop.pay".into()), None, None)
        );
    }
}
