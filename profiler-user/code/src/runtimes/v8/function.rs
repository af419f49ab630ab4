//! A function's name, file and lines.

use std::sync::Arc;

use profiler_common::runtime::v8::smi;
use profiler_profiles::Function;
use profiler_support::prehashed::Prehashed;

use super::heap::Heap;
use super::positions::Position;
use super::script::{Script, source_of};
use super::source_map::Origin;
use super::strings;
use crate::runtimes::runtime::SharedFunction;

const MAX_NAME_LENGTH: u32 = 512;
/// How much source before a function's parameters is looked at for its name.
const LEAD_LENGTH: u32 = 128;
/// A name is looked for in all of a script that is no longer than this.
const SHORT_SCRIPT_LENGTH: u32 = 64 << 10;

const SCOPE_FLAGS: u32 = 8;
const SCOPE_VARIABLE_COUNT: u32 = 24;
/// From V8 13 on. Before, it follows the names.
const SCOPE_START: u32 = 32;
/// A scope with this many variables has their names in a hash table.
const MAX_INLINED_NAMES: u32 = 75;
const HAS_CLASS_VARIABLE: u32 = 1 << 10;
const HAS_NAME: u32 = 3 << 12;
const HAS_INFERRED_NAME: u32 = 1 << 14;

pub struct ScriptFunction {
    pub function: SharedFunction,
    /// A builtin has none.
    script: Option<Arc<Script>>,
    /// Whether its file is one that the source map names.
    is_mapped: bool,
}

/// What a function's `ScopeInfo` says.
#[derive(Default)]
struct Scope {
    name: String,
    /// The position of its parameters.
    start: u32,
}

impl ScriptFunction {
    pub fn builtin(heap: &Heap, shared: u64) -> Self {
        let name = strings::text(heap, heap.field(shared, heap.layout.offsets.shared_name), MAX_NAME_LENGTH);
        // A closure that V8 makes itself, such as a promise's `resolve`, has no name.
        let name = name.filter(|name| !name.is_empty()).unwrap_or("<builtin>".into());
        Self { function: Prehashed::new(Function::named(name)).into(), script: None, is_mapped: false }
    }

    /// `script` is what the heap's `script_object` holds.
    pub fn read(heap: &Heap, shared: u64, script_object: u64, script: Arc<Script>) -> Option<Self> {
        let is_top_level = heap.literal_id(shared) == 0;
        let Scope { mut name, start } =
            if is_top_level { Scope::default() } else { read_scope(heap, shared)? };
        let source = source_of(heap, script_object);
        let lead = strings::part(heap, source, start.saturating_sub(LEAD_LENGTH)..start);
        if lead.as_ref().is_some_and(|lead| !is_in_source(heap, &name, lead, source)) {
            return None;
        }
        let place = script.place(start);
        let origin = origin(&script, start).filter(|_| start != 0);
        let (file, line) = match &origin {
            Some(origin) => (origin.file, origin.line),
            None => (script.file.as_str(), place.map_or(0, |place| script.line(place))),
        };
        if let Some(original) = lead.and_then(|lead| original_name(&script, &name, &lead, start)) {
            name = original;
        }
        if name.is_empty() {
            name = nameless(file, line, start == 0);
        }
        let function = Function { file: file.into(), start_line: line.into(), ..Function::named(name) };
        let is_mapped = origin.is_some();
        Some(Self { function: Prehashed::new(function).into(), script: Some(script), is_mapped })
    }

    /// 0 if it is not known, or is not in the function's file.
    pub fn line(&self, position: Position) -> u32 {
        let (Some(script), Some(position)) = (&self.script, position.in_script()) else { return 0 };
        if !self.is_mapped {
            return script.place(position).map_or(0, |place| script.line(place));
        }
        origin(script, position).filter(|origin| origin.file == self.function.file).map_or(0, |it| it.line)
    }

    pub fn is_from_eval(&self) -> bool {
        self.script.as_ref().is_some_and(|script| script.file.is_empty())
    }
}

fn origin(script: &Script, position: u32) -> Option<Origin<'_>> {
    script.map.as_ref()?.origin(script.place(position)?)
}

fn read_scope(heap: &Heap, shared: u64) -> Option<Scope> {
    let layout = heap.layout;
    let scope = heap.typed_field(shared, layout.offsets.shared_name, layout.types.scope_info);
    let flags = heap.field(scope, SCOPE_FLAGS);
    let flags = if layout.major < 13 { smi(flags) as u32 } else { flags as u32 };
    let variables = smi(heap.field(scope, SCOPE_VARIABLE_COUNT)) as u32;
    if scope == 0 || variables > 1 << 24 {
        return None;
    }
    // Each part is there only if a flag says so.
    let names = if variables < MAX_INLINED_NAMES { variables } else { 1 };
    let mut at = layout.offsets.scope_variables + 8 * (names + variables);
    let mut take = |flag: u32, words: u32| {
        let value = (flags & flag != 0).then(|| heap.field(scope, at));
        at += value.map_or(0, |_| 8 * words);
        value.unwrap_or(0)
    };
    take(HAS_CLASS_VARIABLE, 1);
    let own = take(HAS_NAME, 2);
    // V8 infers one from an assignment such as `Cart.prototype.total = function`.
    let inferred = take(HAS_INFERRED_NAME, 1);
    let text = |string| strings::text(heap, string, MAX_NAME_LENGTH).filter(|text| !text.is_empty());
    let start = smi(heap.field(scope, if layout.major < 13 { at } else { SCOPE_START }));
    Some(Scope { name: text(own).or_else(|| text(inferred)).unwrap_or_default(), start: start.max(0) as u32 })
}

/// A function may have died since the sample, and another string may lie where its name was. That happens to the
/// short scripts that programs make and drop.
fn is_in_source(heap: &Heap, name: &str, lead: &str, source: u64) -> bool {
    let word = name.rsplit(['.', ' ']).next().unwrap_or_default();
    let is_made_up = name.contains('<');
    is_made_up
        || lead.contains(word)
        || strings::length(heap, source).is_some_and(|length| length > SHORT_SCRIPT_LENGTH)
        || strings::text(heap, source, SHORT_SCRIPT_LENGTH).is_some_and(|source| source.contains(word))
}

/// What the source map calls the identifier that gives a function its name. `lead` is the source up to `start`.
fn original_name(script: &Script, name: &str, lead: &str, start: u32) -> Option<String> {
    let word = name.rsplit(['.', ' ']).next().filter(|word| !word.is_empty())?;
    let mut head = lead;
    // The name may be that of a variable or a property to which the function is assigned.
    for between in ["", "*", "function", "async", "=", ":"] {
        head = head.strip_suffix(between).unwrap_or(head).trim_end();
    }
    let distance = lead[head.strip_suffix(word)?.len()..].encode_utf16().count() as u32;
    let original = origin(script, start.checked_sub(distance)?)?.name?;
    Some(format!("{}{original}", &name[..name.len() - word.len()]))
}

/// Formats that have only names would otherwise merge all such functions.
fn nameless(file: &str, line: u32, is_whole_script: bool) -> String {
    let file = file.rsplit('/').next().unwrap_or_default();
    match (file, is_whole_script) {
        ("", true) => "<eval>".into(),
        ("", false) => "<anonymous>".into(),
        (_, true) => format!("<module {file}>"),
        (_, false) => format!("<anonymous {file}:{line}>"),
    }
}
