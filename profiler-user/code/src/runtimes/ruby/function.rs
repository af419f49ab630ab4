//! A method or a block, as the kernel has described it.

use profiler_common::runtime::ruby::{Layout, Literal, numbers, texts};
use profiler_common::runtime::{CodeId, Facts, Memory};
use profiler_profiles::Function;
use profiler_support::prehashed::Prehashed;

use super::lines::Lines;
use crate::binary::Binary;
use crate::runtimes::announced::Announced;
use crate::runtimes::file_memory::FileMemory;
use crate::runtimes::runtime::SharedFunction;

pub type Functions = Announced<Known>;

#[derive(Debug, PartialEq, Eq, Hash)]
pub struct Known {
    pub function: SharedFunction,
    pub lines: Lines,
}

/// `binary` holds the interpreter. If a part of its name could not be read, the function stays unknown.
pub fn learn(functions: &mut Functions, code: CodeId, description: &[u8], binary: &Binary, layout: &Layout) {
    let Some((facts, copied)) = Facts::parse(description) else { return };
    let [label, class, file] = [texts::LABEL, texts::CLASS, texts::FILE].map(|index| match copied[index] {
        Some(bytes) => String::from_utf8_lossy(bytes).into_owned(),
        None => read_literal(binary, Literal(facts.numbers[numbers::LITERALS + index])).unwrap_or_default(),
    });
    if label.is_empty() || class.is_empty() && facts.numbers[numbers::HAS_CLASS] != 0 {
        return;
    }
    let name = qualify(&label, &class, facts.numbers[numbers::IS_SINGLETON] != 0);
    let start_line = (facts.numbers[numbers::FIRST_LINE] as i64).max(0);
    let function = Function { file, start_line: start_line as _, ..Function::named(name) };
    let lines = Lines::new(&facts, &copied, layout);
    let bytes = 200 + function.name.len() + function.file.len() + lines.bytes();
    functions.insert(code, Known { function: Prehashed::new(function).into(), lines }, bytes);
}

fn read_literal(binary: &Binary, literal: Literal) -> Option<String> {
    let text = literal.text()?;
    let mut bytes = vec![0; text.bytes as usize];
    let is_read = binary.file.read(|file| FileMemory(&binary.layout, file).read(text.address, &mut bytes))?;
    is_read.then(|| String::from_utf8_lossy(&bytes).into())
}

/// As a backtrace has it from Ruby 3.4 on: `Cart#total`, `Cart.build` or `block (2 levels) in Cart#total`.
fn qualify(label: &str, class: &str, is_singleton: bool) -> String {
    // A class within an anonymous one has an address in its name.
    if class.is_empty() || class.starts_with("#<") {
        return label.into();
    }
    let (nesting, method) = label.split_at(label.rfind(" in ").map_or(0, |at| at + " in ".len()));
    format!("{nesting}{class}{}{method}", if is_singleton { '.' } else { '#' })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_is_written_as_a_backtrace_has_it() {
        assert_eq!(qualify("total", "Shop::Cart", false), "Shop::Cart#total");
        assert_eq!(qualify("rescue in block in <<", "Cart", true), "rescue in block in Cart.<<");
        assert_eq!(qualify("block in <main>", "", false), "block in <main>");
        assert_eq!(qualify("total", "#<Module:0x00007f31>::Cart", false), "total");
    }
}
