//! The tables that all threads share. Each is written as columns.

use std::io::{self, Write};
use std::iter::repeat_n;

use foldhash::fast::RandomState;
use indexmap::IndexSet;
use serde::{Serialize, Serializer};

use crate::formats::spans::Title;
use crate::profile::{CodeKind, waits};

/// Names and colours, in the order of [`Category`]. The viewer takes the grey one for its default.
pub const CATEGORIES: [(&str, &str); 6] = [
    ("Other", "grey"),
    ("Native", "yellow"),
    ("Kernel", "orange"),
    ("JIT", "green"),
    ("Runtime", "blue"),
    ("Waiting", "purple"),
];

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum Category {
    Other,
    Native,
    Kernel,
    Jit,
    Runtime,
    Waiting,
}

/// The type of a resource that is neither a web page nor a library whose symbols the viewer could fetch.
const UNKNOWN_RESOURCE: u32 = 0;

type Set<T> = IndexSet<T, RandomState>;

#[derive(Default)]
pub struct Tables {
    strings: Set<String>,
    /// The names of binaries.
    resources: Set<usize>,
    /// Each is also the function with its index.
    frames: Set<Frame>,
    /// A caller's stack, and a frame.
    stacks: Set<(Option<u32>, u32)>,
}

#[derive(PartialEq, Eq, Hash)]
struct Frame {
    name: usize,
    resource: Option<usize>,
    category: Category,
}

impl Tables {
    pub fn frame(&mut self, Title { name, binary, .. }: Title) -> u32 {
        let category = match CodeKind::of_path(&binary) {
            _ if waits::is_kind(&name) => Category::Waiting,
            _ if binary.is_empty() => Category::Other,
            CodeKind::Native => Category::Native,
            CodeKind::Kernel => Category::Kernel,
            CodeKind::Jit => Category::Jit,
            CodeKind::Runtime => Category::Runtime,
        };
        let binary = (!binary.is_empty()).then(|| self.strings.insert_full(binary).0);
        let resource = binary.map(|binary| self.resources.insert_full(binary).0);
        self.frames.insert_full(Frame { name: self.strings.insert_full(name).0, resource, category }).0 as u32
    }

    pub fn stack(&mut self, caller: Option<u32>, frame: u32) -> u32 {
        self.stacks.insert_full((caller, frame)).0 as u32
    }

    pub fn stacks(&self) -> usize {
        self.stacks.len()
    }

    pub fn caller_of(&self, stack: u32) -> Option<u32> {
        self.stacks[stack as usize].0
    }

    pub fn is_wait(&self, stack: u32) -> bool {
        self.frames[self.stacks[stack as usize].1 as usize].category == Category::Waiting
    }

    pub fn write(&self, out: &mut impl Write) -> io::Result<()> {
        let Self { strings, resources, frames, stacks } = self;
        out.write_all(
            br#"{"sources":{"length":0,"id":[],"filename":[],"startLine":[],"startColumn":[],"sourceMapURL":[]},
"nativeSymbols":{"length":0,"libIndex":[],"address":[],"name":[],"functionSize":[]}"#,
        )?;
        column(out, "stringArray", strings)?;

        write!(out, ",\n\"resourceTable\":{{\"length\":{}", resources.len())?;
        column(out, "name", resources)?;
        constants(out, &["type"], UNKNOWN_RESOURCE, resources.len())?;
        constants(out, &["lib", "host"], (), resources.len())?;

        write!(out, "}},\n\"funcTable\":{{\"length\":{}", frames.len())?;
        column(out, "name", frames.iter().map(|frame| frame.name))?;
        column(out, "resource", frames.iter().map(|frame| frame.resource.map_or(-1, |index| index as i64)))?;
        constants(out, &["isJS", "relevantForJS"], false, frames.len())?;
        constants(out, &["source", "lineNumber", "columnNumber"], (), frames.len())?;

        write!(out, "}},\n\"frameTable\":{{\"length\":{}", frames.len())?;
        column(out, "func", 0..frames.len())?;
        column(out, "category", frames.iter().map(|frame| frame.category as u8))?;
        constants(out, &["address"], -1, frames.len())?;
        constants(out, &["subcategory", "inlineDepth", "innerWindowID"], 0, frames.len())?;
        constants(out, &["nativeSymbol", "line", "column"], (), frames.len())?;

        write!(out, "}},\n\"stackTable\":{{\"length\":{}", stacks.len())?;
        column(out, "prefix", stacks.iter().map(|(caller, _)| caller))?;
        column(out, "frame", stacks.iter().map(|(_, frame)| frame))?;
        out.write_all(b"}}")
    }
}

/// Writes one more field of an object, without holding its values in memory.
pub fn column(
    out: &mut impl Write,
    name: &str,
    values: impl IntoIterator<Item: Serialize>,
) -> io::Result<()> {
    write!(out, ",\n\"{name}\":")?;
    Ok(serde_json::Serializer::new(out).collect_seq(values)?)
}

/// Columns that the format requires, and for which we have nothing to say. `()` is written as null.
fn constants(out: &mut impl Write, names: &[&str], value: impl Serialize, rows: usize) -> io::Result<()> {
    names.iter().try_for_each(|name| column(out, name, repeat_n(&value, rows)))
}
