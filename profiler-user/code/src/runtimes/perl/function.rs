//! A function's name and file, from what the kernel has said about it.

use profiler_common::runtime::perl::{FILE, FIRST_LINE, HAS_PACKAGE, KIND, Kind, NAME, PACKAGE};
use profiler_common::runtime::{CodeId, Facts};
use profiler_profiles::Function;
use profiler_support::prehashed::Prehashed;

use crate::runtimes::announced::Announced;
use crate::runtimes::runtime::SharedFunction;

const EVAL: &str = "(eval)";

pub type Functions = Announced<SharedFunction>;

/// A function whose description is damaged stays unknown.
pub fn learn(functions: &mut Functions, code: CodeId, description: &[u8]) {
    if let Some(function) = parse(description) {
        let bytes = 200 + function.name.len() + function.file.len();
        functions.insert(code, Prehashed::new(function).into(), bytes);
    }
}

fn parse(description: &[u8]) -> Option<Function> {
    let (Facts { numbers, .. }, texts) = Facts::parse(description)?;
    let text = |index: usize| texts[index].map(String::from_utf8_lossy);
    let name = match Kind::from_number(numbers[KIND]) {
        Kind::None => return None,
        Kind::Eval => return Some(Function { file: EVAL.into(), ..Function::named(EVAL) }),
        Kind::Main => "(main)".into(),
        Kind::Require => format!("require {}", text(NAME)?),
        Kind::Do => format!("do {}", text(NAME)?),
        Kind::Sub if numbers[HAS_PACKAGE] == 0 => hash_key(texts[NAME]?)?,
        Kind::Sub => format!("{}::{}", hash_key(texts[PACKAGE]?)?, hash_key(texts[NAME]?)?),
    };
    let path = text(FILE)?;
    // The serial number in `(eval 12)` would keep two runs from lining up.
    let file = if path.starts_with("(eval ") { EVAL.into() } else { path.into_owned() };
    Some(Function { file, start_line: numbers[FIRST_LINE] as i64, ..Function::named(name) })
}

/// Perl keeps a key in Latin-1 if it can. The last byte says whether it could not.
fn hash_key(key: &[u8]) -> Option<String> {
    const IS_UTF8: u8 = 1;
    match key {
        [text @ .., 0, flags] if flags & IS_UTF8 != 0 => Some(String::from_utf8_lossy(text).into_owned()),
        [text @ .., 0, _] => Some(text.iter().copied().map(char::from).collect()),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_latin_1_or_utf_8_or_no_key() {
        assert_eq!(hash_key(b"caf\xe9\0\x02").as_deref(), Some("café"));
        assert_eq!(hash_key("算\0\x01".as_bytes()).as_deref(), Some("算"));
        assert_eq!([hash_key(b"cut sho"), hash_key(b"\0")], [None, None]);
    }
}
