//! What DTrace prints for an aggregation of stacks: indented frames, leaf first, then a count.

use std::io::{self, Write};

use anyhow::{Result, bail};
use foldhash::HashMap;

use super::options::ReadOptions;
use super::stacks::{Element, Stacks, count_for_text};
use super::text::{Count, Counted, Lines, TextLine, looks_like_count, quoted};
use crate::profile::{Builder, Function, Profile, demangle, printable};

const INDENT: &str = "              ";

pub fn fits(line: &[u8]) -> bool {
    let is_address = line.strip_prefix(b"0x").is_some_and(|digits| digits.iter().all(u8::is_ascii_hexdigit));
    looks_like_count(line) || is_address || line.contains(&b'`') && !super::folded::fits(line)
}

pub fn read(mut lines: Lines, options: &ReadOptions, warnings: &mut Vec<String>) -> Result<Profile> {
    let mut counted = Counted::default();
    // For leaves and for callers, since a leaf never keeps its offset.
    let mut known: [HashMap<Box<[u8]>, u32>; 2] = Default::default();
    let (mut stack, mut first_line) = (Vec::new(), 0);
    // Until a line has a module or is a count, what a blank line follows is a header.
    let mut has_data = false;
    while let Some(line) = lines.next()? {
        if line.text.is_empty() && !has_data {
            stack.clear();
        }
        if line.text.is_empty() || line.is_comment() && !line.is_indented || is_banner(line) {
            continue;
        }
        if !has_data && fits(line.text) && !looks_like_count(line.text) {
            stack.truncate(if line.is_indented { usize::MAX } else { 0 });
        }
        has_data |= fits(line.text);
        if looks_like_count(line.text) {
            Count::parse(line.text)
                .and_then(|count| counted.add(&mut stack, count))
                .map_err(|cause| line.fault(cause))?;
            stack.clear();
        } else if has_data || line.is_indented {
            if stack.is_empty() {
                first_line = line.number;
            }
            let keeps_offset = options.keeps_offsets && !stack.is_empty();
            let known = &mut known[usize::from(keeps_offset)];
            let location = known.get(line.text).copied().unwrap_or_else(|| {
                let location = frame(&String::from_utf8_lossy(line.text), keeps_offset, &mut counted.builder);
                *known.entry(line.text.into()).or_insert(location)
            });
            stack.push(location);
            counted.builder.check(stack.len()).map_err(|cause| line.fault(cause))?;
        }
        if !line.is_whole && !stack.is_empty() {
            return Err(line.fault(format!("the file ends within a stack, at {}", quoted(line.text))));
        }
    }
    if !stack.is_empty() {
        bail!("line {first_line}: the stack that starts here has no count; the file is cut short");
    }
    let mut profile = counted.finish(options, warnings)?;
    profile.compact();
    Ok(profile)
}

/// What DTrace prints about itself and its probes, also between two aggregations.
fn is_banner(line: TextLine) -> bool {
    let words = || line.text.split(u8::is_ascii_whitespace).filter(|word| !word.is_empty());
    let is_number = |word: &[u8]| word.iter().all(u8::is_ascii_digit);
    line.text.starts_with(b"dtrace: ")
        || line.text == b"^C"
        || line.text.starts_with(b"CPU") && line.text.ends_with(b"FUNCTION:NAME")
        || words().take(2).all(is_number) && words().nth(2).is_some_and(|probe| probe.contains(&b':'))
}

/// From ``module`function+0xoffset``, of which any part may be missing.
fn frame(text: &str, keeps_offset: bool, builder: &mut Builder) -> u32 {
    let (module, symbol) = text.split_once('`').unwrap_or(("", text));
    let is_offset = |digits: &str| !digits.is_empty() && digits.bytes().all(|byte| byte.is_ascii_hexdigit());
    let name =
        symbol.rsplit_once("+0x").filter(|(_, digits)| is_offset(digits)).map_or(symbol, |(name, _)| name);
    let mut function = match name {
        // How we write a function without a name.
        _ if name == module => Function::named(symbol),
        _ => demangle::printed(name),
    };
    if keeps_offset && name != module {
        function.name += &symbol[name.len()..];
    }
    let function = builder.function(function);
    let mapping = (!module.is_empty()).then(|| builder.binary(module));
    builder.frame(function, mapping, 0)
}

/// The process is the root frame. Stacks come by rising count, as DTrace sorts them.
pub fn write(profile: &Profile, out: &mut impl Write) -> io::Result<()> {
    let Stacks { items, mut stacks, paths } = Stacks::new(profile, |element, _| match element {
        Element::Process(name) => line("", name),
        Element::Frame(frame, _) => line(frame.binary, &frame.name),
    });
    count_for_text(&mut stacks, &profile.metadata);
    stacks.iter_mut().for_each(|stack| stack.count = stack.count.saturating_sub(stack.base[0]));
    stacks.sort_by_key(|stack| stack.count);
    for stack in stacks.iter().filter(|stack| stack.count != 0) {
        // Readers take all before the first blank line for a header.
        writeln!(out)?;
        for item in paths.of(stack).into_iter().rev() {
            writeln!(out, "{INDENT}{}", items[item as usize])?;
        }
        writeln!(out, "{INDENT}  {}", stack.count)?;
    }
    Ok(())
}

fn line(module: &str, name: &str) -> String {
    let harmless = |text: &str| printable(text.trim()).replace('`', "'");
    let name = Some(harmless(name)).filter(|name| !name.is_empty()).unwrap_or_else(|| "[unnamed]".into());
    let line = if module.trim().is_empty() { name } else { format!("{}`{name}", harmless(module)) };
    let as_read = TextLine { text: line.as_bytes(), is_indented: true, is_whole: true, number: 0 };
    if looks_like_count(as_read.text) || is_banner(as_read) { format!("_{line}") } else { line }
}
