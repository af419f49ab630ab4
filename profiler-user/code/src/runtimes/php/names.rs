//! A function's name, as PHP writes it, from what the kernel has copied.

use bytemuck::Zeroable;
use profiler_common::runtime::php::{self, Layout, NAMES, ZendString};
use profiler_common::runtime::{Block, CodeId, Facts, Memory};
use profiler_profiles::Function;
use profiler_support::prehashed::Prehashed;

use crate::binary::file_name;
use crate::runtimes::announced::Announced;
use crate::runtimes::runtime::SharedFunction;

pub type Functions = Announced<SharedFunction>;

/// `memory` is for the names that were not in memory at the sample. If one cannot be read, the function stays unknown.
pub fn learn(known: &mut Functions, code: CodeId, description: &[u8], layout: &Layout, memory: &dyn Memory) {
    if let Some(function) = parse(description, layout, memory) {
        let bytes = 200 + function.name.len() + function.file.len();
        known.insert(code, Prehashed::new(function).into(), bytes);
    }
}

fn parse(description: &[u8], layout: &Layout, memory: &dyn Memory) -> Option<Function> {
    let (facts, texts) = Facts::parse(description)?;
    let function = php::Function::in_facts(&facts);
    let mut names = [const { String::new() }; NAMES];
    for ((name, text), string) in names.iter_mut().zip(texts).zip(function.strings) {
        match text {
            Some(text) => *name = String::from_utf8_lossy(text).into(),
            None if string != 0 => *name = read_permanent(memory, layout, string)?,
            None => {}
        }
    }
    let [name, class, file] = names;
    let name = match function.kind {
        php::Function::EVAL => "{eval}".into(),
        _ if name.is_empty() => format!("{{main:{}}}", file_name(&file)),
        _ => qualified(&class, &name, &file),
    };
    Some(Function { file, start_line: function.first_line as i64, ..Function::named(name) })
}

/// The process has run on, so any other string may have given its place to a new one.
fn read_permanent(memory: &dyn Memory, layout: &Layout, at: u64) -> Option<String> {
    let string = ZendString::read(&memory, layout, &mut Block::zeroed(), at).filter(|it| it.is_permanent)?;
    let mut bytes = vec![0; string.text.bytes as usize];
    memory.read(string.text.address, &mut bytes).then(|| String::from_utf8_lossy(&bytes).into())
}

fn qualified(class: &str, name: &str, file: &str) -> String {
    // An anonymous class's name goes on after a zero, with a path and a serial number.
    let class = class.split('\0').next().unwrap_or_default();
    if name.starts_with("{closure:") {
        // From 8.4 on, a closure's name says where it is. The folder often differs between two releases.
        without_serials(name).replace(file, file_name(file))
    } else if class.is_empty() {
        name.into()
    } else if name.ends_with("\\{closure}") {
        format!("{class}::{{closure}}")
    } else {
        format!("{class}::{name}")
    }
}

fn without_serials(closure: &str) -> String {
    match closure.split_once('\0') {
        Some((start, rest)) => [start, rest.rfind("::").map_or("", |method| &rest[method..])].concat(),
        None => closure.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_written_as_in_php_without_serial_numbers() {
        for (class, name, expected) in [
            ("", r"App\total", r"App\total"),
            (r"App\Cart", "total", r"App\Cart::total"),
            (r"App\Cart", r"App\{closure}", r"App\Cart::{closure}"),
            ("Cart", "{closure:Cart::total():12}", "{closure:Cart::total():12}"),
            ("", "{closure:/app/a.php:9}", "{closure:a.php:9}"),
            ("Cart@anonymous\0/app/a.php:3$1f", "total", "Cart@anonymous::total"),
            ("", "{closure:class@anonymous\0/a.php:3$0::run():4}", "{closure:class@anonymous::run():4}"),
        ] {
            assert_eq!(qualified(class, name, "/app/a.php"), expected);
        }
    }
}
